"""Joining views: end to end, or mixed by weight."""

import fractions
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from runsets import schema
from runsets.errors import DataError, UsageError, count
from runsets.features import rewriting
from runsets.views import selections
from runsets.views.examples import Examples, Part
from runsets.views.selections import Chain, Mixture, Selection, Span
from runsets.views.view import View


def concat(views: Iterable[View]) -> View:
    """Returns the views laid end to end. They may overlap, be empty, or be of several datasets.

    Raises:
      DataError: Their features differ. The message has a line for each field.
    """
    parts, chosen = _joined(_listed(views))
    flat = [link for each in chosen for link in (each.parts if isinstance(each, Chain) else [each])]
    return View(Examples(parts, flat[0] if len(flat) == 1 else Chain(tuple(flat))))


def mix(
    views: Iterable[View],
    weights: Iterable[float] | None = None,
    *,
    seed: int = 0,
    length: int | None = None,
) -> View:
    """Returns examples drawn from the views in proportion to their weights, in a seeded order.

    Each view gets exactly its share, rounded to whole examples, and over the whole mix its
    examples appear equally often, give or take one. By default the weights are equal, and `length`
    is the sum of the views' lengths. Features must agree as for `concat`.
    """
    given = _listed(views)
    parts, chosen = _joined(given)
    shares = _shares([1] * len(given) if weights is None else list(weights), given)
    length = sum(map(len, given)) if length is None else length
    for name, value in (("length", length), ("seed", seed)):
        if not isinstance(value, numbers.Integral) or not 0 <= int(value) < 2**62:
            raise UsageError(f"{name}: found {value!r}, expected a whole number of 0 or more.")
    exact = [share * int(length) for share in shares]
    draws = [math.floor(each) for each in exact]
    for number in sorted(range(len(draws)), key=lambda i: -(exact[i] % 1))[: length - sum(draws)]:
        draws[number] += 1
    return View(Examples(parts, Mixture(tuple(chosen), tuple(draws), int(seed))))


def _listed(views: Iterable[View]) -> list[View]:
    given = [] if isinstance(views, View | str) else list(views)
    if not given or not all(isinstance(view, View) for view in given):
        raise UsageError(f"Found {views!r:.80}, expected a list of one or more views.")
    return given


def _joined(views: Sequence[View]) -> tuple[tuple[Part, ...], list[Selection]]:
    """Returns the views' distinct parts, and each view's selection from those."""
    _check_features(views)
    places: dict[str, tuple[Part, Span]] = {}
    chosen, total = [], 0
    for view in views:
        examples, spans = view._examples, []
        for part in examples.parts:
            if (key := str(part)) not in places:
                span = range(total, total + len(part.root.positions))
                places[key], total = (part, Span(span)), span.stop
            spans.append(places[key][1])
        if [span.positions.start for span in spans] == examples.starts[:-1].tolist():
            chosen.append(examples.selection)
        else:
            moved = spans[0] if len(spans) == 1 else Chain(tuple(spans))
            chosen.append(selections.through(moved, examples.selection))
    return tuple(part for part, _ in places.values()), chosen


def _check_features(views: Sequence[View]) -> None:
    first = views[0].features
    for number, view in enumerate(views):
        if view.features is first:
            continue
        found = rewriting.without_encodings(_as_dict(view.features))
        expected = rewriting.without_encodings(_as_dict(first))
        if lines := schema.differences(found, expected):
            names = [each._examples.parts[0].root.address.dataset for each in (view, views[0])]
            raise DataError(
                f"View {number} ({names[0]}) does not match the features of view 0 ({names[1]}):\n"
                + "".join(f"  {line}\n" for line in lines)
                + "Narrow the views to the fields they share with `select`, or reshape one with "
                "`runsets.derive`."
            )


def _as_dict(features: Any) -> schema.Features:
    return features if isinstance(features, Mapping) else {"the column": features}


def _shares(weights: Sequence[Any], views: Sequence[View]) -> list[fractions.Fraction]:
    valid = all(isinstance(w, numbers.Real) and 0 <= float(w) < math.inf for w in weights)
    if len(weights) != len(views) or not valid or not any(weights):
        raise UsageError(
            f"weights: found {weights!r:.80}, expected {count(len(views), 'number')} of 0 or "
            "more, not all 0."
        )
    if empty := [i for i, view in enumerate(views) if weights[i] and not len(view)]:
        raise UsageError(f"View {empty[0]} is empty, so its weight must be 0.")
    exact = [fractions.Fraction(float(weight)) for weight in weights]
    return [weight / sum(exact) for weight in exact]
