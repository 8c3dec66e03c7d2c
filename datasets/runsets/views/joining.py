"""Joining views: end to end, or mixed by weight."""

import fractions
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence

from runsets import schema
from runsets.errors import DataError, UsageError, count
from runsets.features import rewriting
from runsets.views import selections
from runsets.views.examples import Examples, Part
from runsets.views.selections import Chain, Mixture, Selection, Span
from runsets.views.view import View


def concat(views: Iterable[View]) -> View:
    """Returns the views laid end to end. They may overlap, be empty, or be of several datasets.

    Example:
        both = runsets.concat([runsets.open("scenes"), runsets.open("night_scenes")])

    Args:
      views: One or more views with the same features.

    Raises:
      DataError: Their features differ. The message has a line for each field.
    """
    parts, chosen = _joined(_listed(views))
    flat: list[Selection] = []
    for selection in chosen:
        if isinstance(selection, Chain):
            flat += selection.parts
        else:
            flat.append(selection)
    whole = flat[0] if len(flat) == 1 else Chain(tuple(flat))
    return View(Examples(parts, whole))


def mix(
    views: Iterable[View],
    weights: Iterable[float] | None = None,
    *,
    seed: int = 0,
    length: int | None = None,
) -> View:
    """Returns examples drawn from the views in proportion to their weights, in a seeded order.

    Each view gets exactly its share, rounded to whole examples, and over the whole mix its
    examples appear equally often, give or take one.

    Example:
        mixed = runsets.mix([simulated, recorded], weights=[3, 1], length=100_000)

    Args:
      views: One or more views, whose features must agree as for `concat`.
      weights: A number for each view. By default they are equal.
      seed: Decides the order, and which examples are drawn once more than the others.
      length: The number of examples. By default the sum of the views' lengths.
    """
    given = _listed(views)
    parts, chosen = _joined(given)
    if weights is None:
        weights = [1] * len(given)
    if length is None:
        length = sum(len(view) for view in given)
    shares = _shares(list(weights), given)
    draws = _apportioned(_whole_number("length", length), shares)
    mixture = Mixture(tuple(chosen), draws, _whole_number("seed", seed))
    return View(Examples(parts, mixture))


def _whole_number(name: str, value: object) -> int:
    if not isinstance(value, numbers.Integral) or not 0 <= int(value) < 2**62:
        raise UsageError(f"{name}: found {value!r}, expected a whole number of 0 or more.")
    return int(value)


def _apportioned(total: int, shares: Sequence[fractions.Fraction]) -> tuple[int, ...]:
    """Returns whole shares of a total. Those with the largest remainders are rounded up."""
    exact = [share * total for share in shares]
    whole = [math.floor(amount) for amount in exact]
    by_remainder = sorted(range(len(exact)), key=lambda index: exact[index] % 1, reverse=True)
    for index in by_remainder[: total - sum(whole)]:
        whole[index] += 1
    return tuple(whole)


def _listed(views: Iterable[View]) -> list[View]:
    given = [] if isinstance(views, View | str) else list(views)
    if not given or not all(isinstance(view, View) for view in given):
        raise UsageError(f"Found {views!r:.80}, expected a list of one or more views.")
    return given


def _joined(views: Sequence[View]) -> tuple[tuple[Part, ...], list[Selection]]:
    """Returns the views' distinct parts, and each view's selection from those."""
    _check_features(views)
    parts = []
    span_by_part: dict[str, Span] = {}
    total = 0
    chosen = []
    for view in views:
        examples = view._examples
        spans = []
        for part in examples.parts:
            name = str(part)
            if name not in span_by_part:
                size = part.size
                span_by_part[name] = Span(range(total, total + size))
                parts.append(part)
                total += size
            spans.append(span_by_part[name])
        new_starts = [span.positions.start for span in spans]
        if new_starts == examples.starts[:-1].tolist():
            chosen.append(examples.selection)
        else:
            moved = spans[0] if len(spans) == 1 else Chain(tuple(spans))
            chosen.append(selections.through(moved, examples.selection))
    return tuple(parts), chosen


def _check_features(views: Sequence[View]) -> None:
    first = views[0].features
    for number, view in enumerate(views):
        if view.features is first:
            continue
        found = rewriting.without_encodings(_as_dict(view.features))
        expected = rewriting.without_encodings(_as_dict(first))
        lines = schema.differences(found, expected)
        if lines:
            raise DataError(
                f"View {number} ({_dataset(view)}) does not match the features of view 0 "
                f"({_dataset(views[0])}):\n"
                + "".join(f"  {line}\n" for line in lines)
                + "Narrow the views to the fields they share with `select`, or reshape one with "
                "`runsets.derive`."
            )


def _dataset(view: View) -> str:
    return view._examples.parts[0].root.address.dataset


def _as_dict(features: schema.Feature) -> schema.Features:
    return features if isinstance(features, Mapping) else {"the column": features}


def _is_weight(value: object) -> bool:
    return isinstance(value, numbers.Real) and 0 <= float(value) < math.inf


def _shares(weights: Sequence[float], views: Sequence[View]) -> list[fractions.Fraction]:
    valid = all(_is_weight(weight) for weight in weights)
    if len(weights) != len(views) or not valid or not any(weights):
        raise UsageError(
            f"weights: found {weights!r:.80}, expected {count(len(views), 'number')} of 0 or "
            "more, not all 0."
        )
    for number, view in enumerate(views):
        if weights[number] and not len(view):
            raise UsageError(f"View {number} is empty, so its weight must be 0.")
    exact = [fractions.Fraction(float(weight)) for weight in weights]
    return [weight / sum(exact) for weight in exact]
