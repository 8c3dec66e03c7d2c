"""Running the Beam transform that a generator returns, in the worker that has the run.

Runs are what is spread over workers, so the steps for one run need no pipeline of their own.
"""

import inspect
from collections.abc import Iterable, Iterator
from typing import Any

from runsets.errors import DataError


def items_of(generated: Any) -> Iterable[Any]:
    """Returns the items of what `_generate_examples` returned: an iterable or a transform."""
    if isinstance(generated, Iterable):
        return generated
    if not any(each.__name__ == "PTransform" for each in type(generated).__mro__):
        raise DataError(f"_generate_examples returned {generated!r:.60}, expected examples")
    import apache_beam as beam

    first, *rest = _steps(generated)
    if not isinstance(first, beam.Create):
        raise _refusal(first)
    items: Iterable[Any] = first.values
    for step in rest:
        if isinstance(step, beam.Reshuffle):
            continue
        if not isinstance(step, beam.ParDo) or step.side_inputs or _takes_context(step.fn):
            raise _refusal(step)
        items = _processed(step, items)
    return items


def _steps(transform: Any) -> Iterator[Any]:
    """Yields the steps of a chain, without the labels that `>>` gave them."""
    kind = type(transform).__name__
    if kind == "_ChainedPTransform":
        for part in transform._parts:
            yield from _steps(part)
    elif kind == "_NamedPTransform":
        yield from _steps(transform.transform)
    else:
        yield transform


def _takes_context(function: Any) -> bool:
    """Returns whether a DoFn asks for a window, a timestamp or state."""
    defaults = [each.default for each in inspect.signature(function.process).parameters.values()]
    return any(type(each).__module__.startswith("apache_beam") for each in defaults)


def _processed(step: Any, items: Iterable[Any]) -> Iterator[Any]:
    function = step.fn
    function.setup()
    try:
        function.start_bundle()
        for item in items:
            yield from function.process(item, *step.args, **step.kwargs) or ()
        yield from (each.value for each in function.finish_bundle() or ())
    finally:
        function.teardown()


def _refusal(step: Any) -> DataError:
    return DataError(
        f"_generate_examples returns the Beam step {step.label}, which cannot be run for one run "
        "alone. Use beam.Create, then Map, FlatMap, Filter or ParDo; or yield the examples, and "
        "pass --runner to spread the runs over Beam's workers"
    )
