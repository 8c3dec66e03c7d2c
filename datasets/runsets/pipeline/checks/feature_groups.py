"""Grouping a build's runs by their features."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

from runsets import schema
from runsets.features import features_json
from runsets.pipeline.outcomes import Outcome
from runsets.pipeline.transaction import Context
from runsets.store import tfds_files


@dataclasses.dataclass(frozen=True, eq=False)
class FeatureGroup:
    """One set of features, and the runs that have it.

    Attributes:
      digest: As the runs' receipts record it; None for runs carried from the latest snapshot.
      stored: The features as a manifest stores them.
    """

    digest: str | None
    stored: dict[str, Any]
    runs: list[Outcome]

    @functools.cached_property
    def features(self) -> schema.Features:
        return features_json.from_json(self.stored)


def group(context: Context, outcomes: Iterable[Outcome]) -> list[FeatureGroup]:
    """Groups the runs that have examples and are converted, in order of first appearance."""
    members: dict[str | None, list[Outcome]] = {}
    for outcome in outcomes:
        if outcome.entry and outcome.entry.examples and not outcome.awaits_conversion:
            digest = outcome.receipt.features if outcome.receipt else None
            members.setdefault(digest, []).append(outcome)
    return [
        FeatureGroup(digest, _stored_features(context, runs[0]), runs)
        for digest, runs in members.items()
    ]


def _stored_features(context: Context, outcome: Outcome) -> dict[str, Any]:
    if outcome.receipt:
        return tfds_files.read_features(outcome.receipt.run.folder(context.dataset.data_dir))
    assert context.previous
    return context.previous.manifest.features
