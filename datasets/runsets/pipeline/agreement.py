"""Checking that all runs have the same features, and failing the odd ones."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from runsets import digests, schema
from runsets.errors import DataError, abridged
from runsets.features import features_json
from runsets.pipeline.draft import Context, Outcome
from runsets.store import layout, receipts, tfds_files

_MOST_LINES = 8


@dataclasses.dataclass
class _Form:
    """One set of features, and the runs that have it."""

    stored: dict[str, Any]
    features: schema.Features
    runs: list[Outcome]


class Disagreement(Exception):
    """The features cannot be settled by leaving runs out."""


def settle(context: Context, outcomes: Sequence[Outcome], recipe: str | None) -> dict[str, Any]:
    """Returns the dataset's features, after failing each run that has others.

    The reference is the published features while runs are read as before, else the commonest.
    """
    forms = _forms(context, outcomes)
    recipes = {run.recipe for run in context.published.values()}
    if context.previous and (recipe is None or recipe in recipes or forms[0].runs):
        # Under --reset the published features bind only if no others are commoner.
        binding = not context.reset or len(forms[0].runs) >= max(len(f.runs) for f in forms)
        if binding:
            hint = "If the change is meant, build with --reset."
            return _enforce(context, forms[0], forms, "the published features", hint)
    ranked = sorted((form for form in forms if form.runs), key=lambda form: -len(form.runs))
    if len(ranked) > 1 and len(ranked[0].runs) == len(ranked[1].runs):
        raise Disagreement(_tie(ranked[0], ranked[1]))
    return _enforce(context, ranked[0], ranked, "the features of most runs", "") if ranked else {}


def _forms(context: Context, outcomes: Sequence[Outcome]) -> list[_Form]:
    """Groups the runs by features. The published features come first, if there are any."""
    forms: list[_Form] = []
    by_digest: dict[str, _Form] = {}
    if previous := context.previous:
        forms.append(_Form(previous.manifest.features, previous.features, []))
        by_digest[""] = by_digest[digests.of_json(previous.manifest.features)] = forms[0]
    for outcome in outcomes:
        entry, receipt = outcome.entry, outcome.receipt
        if not entry or not entry.examples or (not receipt and outcome.status == "built"):
            continue
        digest = receipt.features if receipt else ""
        if receipt and digest not in by_digest:
            stored = tfds_files.read_features(receipt.run.folder(context.dataset.data_dir))
            features = features_json.from_json(stored)
            # Features that differ only in their descriptions are one form.
            same = (form for form in forms if not schema.differences(features, form.features))
            by_digest[digest] = next(same, None) or _Form(stored, features, [])
            if not any(form is by_digest[digest] for form in forms):
                forms.append(by_digest[digest])
        by_digest[digest].runs.append(outcome)
    return forms


def _enforce(
    context: Context, reference: _Form, forms: Sequence[_Form], what: str, hint: str
) -> dict[str, Any]:
    for form in forms:
        if form is reference:
            continue
        lines = _lines(form, reference)
        if owned := [run.name for run in form.runs if run.source is None and not run.receipt]:
            raise Disagreement(
                f"The runs {abridged(owned)} were written from Python and cannot be converted "
                f"again, but do not match {what}:\n{lines}\nKeep the settings, or --exclude them."
            )
        # With nothing left of the published form, the change is likelier meant than not.
        advice = f"\n{hint}" if hint and not reference.runs else ""
        lacking = _only_lacks(form, reference)
        usual = _parts(context, reference.runs[0]) if lacking and reference.runs else set()
        for outcome in form.runs:
            # Files that are absent are the cause of features that are, and what a user can mend.
            if usual and (own := _parts(context, outcome)) and own < usual:
                outcome.fail(
                    f"failed: {abridged(sorted(usual - own), 3)}: missing, unlike in run "
                    f"{reference.runs[0].name}, so it lacks {abridged(lacking)}. "
                    "Let the run finish, or make it again."
                )
            else:
                outcome.fail(f"does not match {what}:\n{lines}{advice}")
    return reference.stored


def _only_lacks(found: _Form, expected: _Form) -> list[str]:
    """Returns the top-level features that a form lacks; none if what it has differs too."""
    ours, theirs = schema.fields(found.features), schema.fields(expected.features)
    if len(schema.differences(found.features, expected.features)) > len(theirs.keys() - ours):
        return []
    return sorted(expected.features.keys() - found.features.keys())


def _parts(context: Context, outcome: Outcome) -> set[str]:
    """Returns the names of the files or parts that a run was made from, if the cache has them."""
    if not (entry := outcome.entry):
        return set()
    folder = layout.run_folder(context.dataset.data_dir, entry.builder, entry.uuid)
    try:
        receipt = receipts.find(folder)
    except DataError:
        return set()
    return set(receipt.parts if receipt else ())


def _tie(a: _Form, b: _Form) -> str:
    first, second = (abridged(run.name for run in form.runs) for form in (a, b))
    return (
        f"The runs have differing features, and neither side is commoner. Found in {first}, "
        f"against expected from {second}:\n{_lines(a, b)}\n"
        "Leave one side out with `--exclude GLOB`, or build two datasets."
    )


def _lines(found: _Form, expected: _Form) -> str:
    ours, theirs = dict(found.features), dict(expected.features)
    lines = []
    # A group of fields that one side lacks altogether takes one line.
    for key in sorted(ours.keys() ^ theirs.keys()):
        side = ours if key in ours else theirs
        if (size := len(schema.fields({key: side[key]}))) > 1:
            pair = (f"{size} fields", "nothing") if side is ours else ("nothing", f"{size} fields")
            lines.append("{}: found {}, expected {}".format(key, *pair))
            del side[key]
    lines += schema.differences(ours, theirs)
    if len(lines) > _MOST_LINES:
        # Layers and sizes tell more than the many small fields that follow from them.
        lines.sort(key=lambda line: "/" in line.partition(":")[0])
        rest = abridged((line.partition(":")[0] for line in lines[_MOST_LINES:]), 6)
        lines[_MOST_LINES:] = [f"and also {rest}"]
    return "\n".join(f"  {line}" for line in lines)
