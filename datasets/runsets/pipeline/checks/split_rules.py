"""Applying `--exclude-where`, `--assign-where` and `--hold` to a draft's runs."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from runsets.errors import abridged, count
from runsets.features import features_json
from runsets.pipeline.checks import holding, splits
from runsets.pipeline.outcomes import Outcome
from runsets.pipeline.transaction import Context
from runsets.store.held_out import is_held_out
from runsets.store.manifest import RuledOut, RunEntry, Settings


@dataclasses.dataclass(frozen=True)
class Ruling:
    """What the rules make of a draft.

    Attributes:
      settings: With the groups that are held and the runs that are ruled out now.
      outcomes: Without the runs that are left out.
      removals: Why each of those is left out, by name.
      groups: The split of each group that a rule places.
      is_provisional: Whether some runs could not be read yet, so that it may come out otherwise.
    """

    settings: Settings
    outcomes: Sequence[Outcome]
    removals: Mapping[str, str] = dataclasses.field(default_factory=dict)
    groups: Mapping[str, str] = dataclasses.field(default_factory=dict)
    warnings: Sequence[str] = ()
    is_provisional: bool = False


def apply(
    context: Context, settings: Settings, outcomes: Sequence[Outcome], features: dict[str, Any]
) -> Ruling:
    """Returns the ruling, or raises UsageError for SQL that does not fit the runs."""
    answers = _Answers(context, settings, outcomes, features)
    excluded = {
        name: text for text in settings.exclude_where for name in answers.excluded.get(text, ())
    }
    kept = [_without_entry(each) if each.name in excluded else each for each in outcomes]
    kept = [each for each in kept if each.entry or each.status in ("failed", "waiting")]
    runs = [each.entry for each in kept if each.entry]
    assigned = _assigned_groups(context, settings, answers, excluded)
    held, hold_warnings = _held_groups(context, settings, runs, assigned, answers)
    ruled_out = _ruled_out(settings, outcomes, excluded)
    return Ruling(
        settings=dataclasses.replace(settings, held=held, ruled_out=ruled_out),
        outcomes=kept,
        removals={name: f"excluded where {text}" for name, text in excluded.items()},
        groups=held | assigned,
        warnings=[*_rule_warnings(context, settings, answers), *hold_warnings],
        is_provisional=bool(answers.unknown),
    )


class _Answers:
    """What the settings' SQL says of the runs. Without any SQL, nothing is imported or read.

    Attributes:
      excluded, assigned: The names of the runs that match each rule, by its text.
      unknown: The names of the runs that cannot be asked, as before they are converted.
    """

    def __init__(
        self,
        context: Context,
        settings: Settings,
        outcomes: Sequence[Outcome],
        features: dict[str, Any],
    ) -> None:
        self.excluded: dict[str, set[str]] = {}
        self.assigned: dict[str, set[str]] = {}
        self.unknown: list[str] = []
        self._balance_by = None
        if not (settings.exclude_where or settings.assign_where or settings.balance_by):
            return
        from runsets.pipeline.checks import draft_columns
        from runsets.views.columns import by_run, sql

        self._runs = draft_columns.readable(context, outcomes, features) if features else []
        known = {run.entry.name for run in self._runs}
        filled = [each.name for each in outcomes if each.entry and each.entry.examples]
        self.unknown = [name for name in filled if name not in known]
        if not self._runs:
            return
        self._features = features_json.from_json(features)
        rules = [sql.expression(text, "--exclude-where") for text in settings.exclude_where]
        rules += [sql.expression(text, "--assign-where") for text in settings.assign_where]
        matches = iter(by_run.matching(rules, self._features, self._runs))
        self.excluded = {text: next(matches) for text in settings.exclude_where}
        self.assigned = {text: next(matches) for text in settings.assign_where}
        if settings.balance_by:
            self._balance_by = sql.expression(settings.balance_by, "--balance-by")
            by_run.value_counts(self._balance_by, self._features, [])  # Raises for a wrong field.

    def commonest_values(self, group_of: Mapping[str, str]) -> dict[str, str]:
        """Returns the value of `--balance-by` in most examples of each of these runs' groups."""
        if not self._balance_by:
            return {}
        from runsets.views.columns import by_run

        runs = [run for run in self._runs if run.entry.name in group_of]
        totals: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        for name, counts in by_run.value_counts(self._balance_by, self._features, runs).items():
            totals[group_of[name]].update(counts)
        return {group: max(sorted(each), key=each.__getitem__) for group, each in totals.items()}


def _without_entry(outcome: Outcome) -> Outcome:
    return dataclasses.replace(outcome, entry=None, receipt=None)


def _ruled_out(
    settings: Settings, outcomes: Sequence[Outcome], excluded: Mapping[str, str]
) -> dict[str, RuledOut]:
    """Returns the runs that later builds find in the sources again, and need not read."""
    found = dict(settings.ruled_out)
    for outcome in outcomes:
        found.pop(outcome.name, None)
        entry = outcome.entry
        if entry and entry.source and entry.name in excluded:
            found[entry.name] = RuledOut(entry.builder, entry.uuid, excluded[entry.name])
    return dict(sorted(found.items()))


def _assigned_groups(
    context: Context, settings: Settings, answers: _Answers, excluded: Mapping[str, str]
) -> dict[str, str]:
    # A run that cannot be asked is likeliest to answer as it did when it was published.
    targets = set(settings.assign_where.values())
    before = [context.published[name] for name in answers.unknown if name in context.published]
    placed = [(run.name, run.split) for run in before if run.split in targets]
    for text, split in settings.assign_where.items():
        placed += [(name, split) for name in answers.assigned.get(text, ()) if name not in excluded]
    return {splits.group_of(name, settings.group_by): split for name, split in placed}


def _held_groups(
    context: Context,
    settings: Settings,
    runs: Sequence[RunEntry],
    assigned: Mapping[str, str],
    answers: _Answers,
) -> tuple[dict[str, str], list[str]]:
    """Returns the held groups, also those that are absent for now, and warnings."""
    if not settings.hold:
        return {}, []
    held = holding.still_held(settings.held, settings.hold, context.state.settings.hold)
    by_name = splits.assigned_by_name(runs, settings)
    group_of = {run.name: splits.group_of(run.name, settings.group_by) for run in runs}
    free = {group_of[run.name] for run in runs if run.examples}
    free -= {*assigned, *(group_of[name] for name in by_name)}
    present = {group: split for group, split in held.items() if group in free}
    sizes = collections.Counter(present.values())
    if all(sizes[split] >= number for split, number in settings.hold.items()):
        return held, []
    candidates = free - held.keys() - _spoken_for(context, settings, runs)
    asked = candidates | present.keys() if candidates else set()
    values = answers.commonest_values({n: group for n, group in group_of.items() if group in asked})
    chosen = holding.choose(settings.hold, present, candidates, values)
    return held | chosen, _hold_warnings(settings, present | chosen, values)


def _spoken_for(context: Context, settings: Settings, runs: Sequence[RunEntry]) -> set[str]:
    """Returns the groups that were published, also under other names, or came with a split."""
    digests = {run.digest for run in context.published.values()}
    names = list(context.published)
    for run in runs:
        own = splits.own_split(run, settings)
        if run.digest in digests or (own and (run.source is None or is_held_out(own))):
            names.append(run.name)
    return {splits.group_of(name, settings.group_by) for name in names}


def _hold_warnings(
    settings: Settings, held: Mapping[str, str], values: Mapping[str, str]
) -> list[str]:
    warnings = []
    for split, number in settings.hold.items():
        groups = [group for group, place in held.items() if place == split]
        counts = collections.Counter(dict.fromkeys(sorted(values.values()), 0))
        counts.update(values[group] for group in groups if group in values)
        if len(groups) < number:
            warnings.append(
                f"--hold {split}={number} has only {count(len(groups), 'group')}, since it takes "
                "none that is published. Later builds add new ones."
            )
        elif counts and max(counts.values()) > min(counts.values()) + 1:
            listed = abridged((f"{n} of {value}" for value, n in counts.most_common()[::-1]), 10)
            warnings.append(f"--hold {split}={number} is uneven, for lack of new groups: {listed}.")
    return warnings


def _rule_warnings(context: Context, settings: Settings, answers: _Answers) -> list[str]:
    old = context.state.settings
    warnings = []
    if answers.unknown:
        warnings.append(
            f"The rules cannot be applied to {count(len(answers.unknown), 'run')} before "
            "conversion, so the build may choose other splits or leave runs out."
        )
    new_rules = {
        f"--assign-where {text!r}": names
        for text, names in answers.assigned.items()
        if text not in old.assign_where
    }
    for text, names in answers.excluded.items():
        flag = f"--exclude-where {text!r}"
        if text not in old.exclude_where:
            new_rules[flag] = names
        newly = sorted(names - old.ruled_out.keys())
        if newly:
            warnings.append(f"{flag} leaves out {count(len(newly), 'run')}: {abridged(newly)}.")
    if not answers.unknown:
        warnings += [f"{flag} matches no run." for flag, names in new_rules.items() if not names]
    if settings.balance_by and settings.balance_by != old.balance_by:
        if not settings.hold:
            warnings.append("--balance-by does nothing without --hold.")
        elif settings.held:
            warnings.append("--balance-by applies to groups held from now on. Earlier ones stay.")
    return warnings
