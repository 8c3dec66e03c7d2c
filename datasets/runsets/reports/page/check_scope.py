"""What a report has looked for in a dataset, and what it could not look for."""

import dataclasses
from collections.abc import Mapping

from runsets import schema
from runsets.reports.episodes import measuring
from runsets.reports.statistics import checks, outliers
from runsets.reports.statistics.survey import Survey


@dataclasses.dataclass(frozen=True)
class Scope:
    """`faults` are those that could have been found, and `limits` sentences on the others."""

    faults: list[str]
    limits: list[str]


def of(survey: Survey, fields: Mapping[str, schema.Field], runs: int) -> Scope:
    faults, limits = [], []
    if survey.checked_episodes:
        faults += ["a frozen camera", "an arm that never moves", "a spike in an action"]
    elif survey.dimensions:
        limits.append(
            "Frozen cameras, still arms and spikes were not looked for: that takes episodes of "
            f"{measuring.FEWEST_STEPS} steps."
        )
    if any(map(checks.shows_objects, fields.values())):
        faults.append("a lack of objects")
    if any(len(field.shape) >= 3 and field.leaf.dtype == "uint8" for field in fields.values()):
        faults.append("black frames")
    faults.append("NaNs")
    if runs >= outliers.FEWEST_RUNS:
        faults.append("far outliers")
    else:
        limits.append(f"Outliers were not looked for: that takes {outliers.FEWEST_RUNS} runs.")
    return Scope([*faults, "damage"], limits)
