"""Following published runs into the next snapshot, to see which of them change split."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from runsets.fs import files
from runsets.pipeline.convert_job import parts_of
from runsets.pipeline.outcomes import Draft
from runsets.pipeline.recipe import Parts
from runsets.pipeline.transaction import Context
from runsets.store import held_out, renames, run_names
from runsets.store.held_out import Former, is_held_out
from runsets.store.manifest import RunEntry

# A run with this share of another's own files is that run, edited.
_ALIKE = 0.9


class Move(NamedTuple):
    """Examples that go from one split to another. `what` names them, as they were and are."""

    what: str
    before: str
    after: str

    def __str__(self) -> str:
        return f"{self.what} ({self.before} to {self.after})"


@dataclasses.dataclass(frozen=True)
class Moves:
    """What becomes of the runs that were published.

    Attributes:
      possible: Held-out runs of files that are divided anew, whose examples cannot be followed.
      lost: The names of published runs that are gone.
      untraced: Those of them that were held out, if new runs go to train meanwhile.
      remembered, to_remember: The held-out runs that have left: so far, and after this snapshot.
    """

    certain: Sequence[Move] = ()
    possible: Sequence[Move] = ()
    lost: Sequence[str] = ()
    untraced: Sequence[str] = ()
    remembered: Sequence[Former] = ()
    to_remember: Sequence[Former] = ()


def follow(context: Context, new: Mapping[str, RunEntry], draft: Draft) -> Moves:
    """Compares the runs with all that were ever held out."""
    old = context.published
    if not old:  # What is remembered of a dataset that was removed no longer holds.
        return Moves(remembered=held_out.load(context.dataset))
    certain = [
        Move(name, run.split, new[name].split)
        for name, run in old.items()
        if name in new and new[name].split != run.split
    ]
    renamed = renames.find(old, new)
    certain += [
        Move(f"{name}, now {run.name}", old[name].split, run.split)
        for name, run in renamed.items()
        if run.split != old[name].split
    ]
    lost = [name for name in old if name not in new and name not in renamed]
    arrived = _Arrivals(renames.absent_from(old, new), draft, context)
    left = [
        run
        for run in renames.absent_from(new, old)
        if run.examples and is_held_out(run.split) and run.name not in renamed
    ]
    if not left and not arrived.runs:
        return Moves(certain, lost=lost)

    remembered = held_out.load(context.dataset)
    possible: list[Move] = []
    to_remember: list[Former] = []
    leaving = [former for run in left for former in _as_formers(context, run)]
    for number, former in enumerate([*remembered, *leaving]):
        heirs = arrived.heirs(former)
        certain += [
            Move(what, former.split, run.split) for what, run in heirs if run.split != former.split
        ]
        # An episode that left earlier is simply not there, however its file is divided now.
        has_own_name = former.was_bundled or (number < len(remembered) and _is_episode(former))
        unknown = [] if has_own_name else arrived.divided_anew(former)
        if not all(is_held_out(run.split) for run in unknown):
            possible.append(Move(former.name, former.split, "train"))
        is_replaced = former.name in new or bool(heirs or unknown)
        if not arrived.has_content_of(former):
            to_remember.append(Former("", former.split, former.digest) if is_replaced else former)
    strangers = [run for run in arrived.runs if run.name not in old and not is_held_out(run.split)]
    edited = [run for run in arrived.runs if run.name in old]
    certain += _renamed_and_edited(context, left, [*strangers, *edited])
    certain += _renumbered(context, left, arrived.runs, draft.known_by)
    certain += _surviving_copies(left, old, new)
    certain += _into_held_out_bundles(context, new, arrived)
    certain.sort(key=lambda move: is_held_out(move.after))
    untraced = [run.name for run in to_remember if run.name in old] if strangers else []
    return Moves(
        certain=list(dict.fromkeys(certain)),
        possible=possible,
        lost=lost,
        untraced=untraced,
        remembered=remembered,
        to_remember=list(dict.fromkeys(to_remember)),
    )


class _Arrivals:
    """The runs whose name or content is new, by content and by where they lie."""

    def __init__(self, runs: Sequence[RunEntry], draft: Draft, context: Context) -> None:
        members = draft.members
        self.runs = runs
        self._outcomes = draft.outcomes
        self._published = context.published
        self._data_dir = context.dataset.data_dir
        self._by_name = {run.name: run for run in runs}
        # A file or folder is known by its path, and by its name in the dataset.
        self._in_whole: dict[str, dict[str, RunEntry]] = collections.defaultdict(dict)
        self._bundled = {run.name for run in runs if run.name in members}
        for run in runs:
            whole, part = whole_and_part(run.name, run.source)
            for key in filter(None, (run.source, whole)):
                self._in_whole[key].update(dict.fromkeys(members.get(run.name, [part]), run))

    def heirs(self, former: Former) -> list[tuple[str, RunEntry]]:
        """Returns the runs that hold a former run's examples, each with words for the change."""
        same = self._by_digest.get(former.digest)
        if not same and former.name not in self._published:
            same = self._by_name.get(former.name)
        _, part = whole_and_part(former.name, former.source)
        found = [same, self._inside(former).get(part)]
        return [(self._change(former.name, run), run) for run in found if run]

    def divided_anew(self, former: Former) -> list[RunEntry]:
        """Returns the runs that other options make of a former run's file, if they are others."""
        inside = self._inside(former)
        _, part = whole_and_part(former.name, former.source)
        if part in inside and inside[part].name in self._bundled:
            return []
        runs = [run for run in inside.values() if Parts.parse(run.recipe).reader != former.reader]
        # Where every run keeps its name, the options have changed the runs and not their bounds.
        keeps_names = part in inside and all(run.name in self._published for run in runs)
        return [] if keeps_names and not self._has_lost_runs(former, inside) else runs

    def is_bundle(self, run: RunEntry) -> bool:
        return run.name in self._bundled

    def has_content_of(self, former: Former) -> bool:
        return former.digest in self._by_digest

    @functools.cached_property
    def _by_digest(self) -> Mapping[str, RunEntry]:
        """The runs by the digest of their content, and by that of each episode they bundle."""
        found = {run.digest: run for run in self.runs}
        told = {each.name: each.member_digests for each in self._outcomes if each.member_digests}
        for run in self.runs:
            if run.name in self._bundled:
                digests = told.get(run.name) or parts_of(run, self._data_dir).values()
                found.update(dict.fromkeys(digests, run))
        return found

    def _inside(self, former: Former) -> Mapping[str, RunEntry]:
        if not former.source:
            return {}
        whole, _ = whole_and_part(former.name, former.source)
        return self._in_whole.get(former.source) or self._in_whole.get(whole, {})

    def _has_lost_runs(self, former: Former, inside: Mapping[str, RunEntry]) -> bool:
        return self._runs_by_source[former.source] > len(inside)

    @functools.cached_property
    def _runs_by_source(self) -> Mapping[str | None, int]:
        return collections.Counter(run.source for run in self._published.values())

    def _change(self, name: str, run: RunEntry) -> str:
        if not name:
            return f"{run.name}, which has the content of an earlier run"
        if run.name == name:
            return name
        if self.is_bundle(run):
            return f"{name}, now in {run.name}"
        return f"{name}, now {run.name}"


def whole_and_part(name: str, source: str | None) -> tuple[str, str]:
    """Returns the name of the file or store that a run lies in, and the run's name inside it."""
    last = files.base_name(source) if source else None
    wholes = [each for each in run_names.containers(name) if each.rpartition("/")[2] == last]
    whole = wholes[0] if wholes else name
    return whole, name[len(whole) + 1 :]


def is_block(part: str) -> bool:
    """Returns whether a run's name inside its file says that it is cut out by position."""
    return files.base_name(part).isdigit() or run_names.is_bundle(part)


def _as_formers(context: Context, run: RunEntry) -> list[Former]:
    """Returns a run as it will be remembered or, if it is a bundle, each of its episodes."""
    whole, part = whole_and_part(run.name, run.source)
    former = Former(run.name, run.split, run.digest, run.source, Parts.parse(run.recipe).reader)
    # A bundle's fingerprint has a digest under each member's name.
    members = parts_of(run, context.dataset.data_dir) if run_names.is_bundle(part) else {}
    episodes = [
        dataclasses.replace(former, name=f"{whole}/{name}", digest=digest, was_bundled=True)
        for name, digest in members.items()
    ]
    return episodes or [former]


def _is_episode(former: Former) -> bool:
    """Returns whether a run is named as a part of a file that other options leave whole."""
    _, part = whole_and_part(former.name, former.source)
    return bool(part) and not is_block(part)


def _surviving_copies(
    left: Sequence[RunEntry], old: Mapping[str, RunEntry], new: Mapping[str, RunEntry]
) -> Iterable[Move]:
    """Yields a move for each held-out run, gone or edited, of which only a copy in train stays."""
    if not left:
        return
    staying = [run for run in new.values() if run.name in old and run.source]
    held = {run.digest for run in staying if is_held_out(run.split)}
    copies = {run.digest: run for run in staying if run.digest not in held}
    for run in left:
        copy = copies.get(run.digest)
        if copy and old[copy.name].digest == run.digest:
            yield Move(f"{run.name}, whose copy {copy.name} stays", run.split, copy.split)


def _into_held_out_bundles(
    context: Context, new: Mapping[str, RunEntry], arrived: _Arrivals
) -> Iterable[Move]:
    """Yields a move for each episode that was trained on, and joins a held-out bundle."""
    if not any(is_held_out(run.split) and arrived.is_bundle(run) for run in arrived.runs):
        return
    for run in renames.absent_from(new, context.published):
        if is_held_out(run.split):
            continue
        for former in _as_formers(context, run):
            for what, heir in arrived.heirs(former):
                if is_held_out(heir.split):
                    yield Move(what, former.split, heir.split)


def _renamed_and_edited(
    context: Context, left: Sequence[RunEntry], arrived: Sequence[RunEntry]
) -> Iterable[Move]:
    """Yields a move for each run in train that now has nearly all the files of one that left."""
    if not left or all(is_held_out(run.split) for run in arrived):
        return
    data_dir = context.dataset.data_dir
    owners = collections.defaultdict(list)
    for run in arrived:
        for digest in set(parts_of(run, data_dir).values()):
            owners[digest].append(run)
    # What an unrelated run has too, such as a camera's calibration, tells nothing.
    first_two = itertools.islice(context.published.values(), 2)
    samples = [(other, parts_of(other, data_dir).values()) for other in first_two]
    for run in left:
        common = next((parts for other, parts in samples if other is not run), ())
        own = set(parts_of(run, data_dir).values()).difference(common)
        shared = collections.Counter(
            heir for digest in own if len(owners[digest]) == 1 for heir in owners[digest]
        )
        for heir, count in shared.most_common(1):
            if count >= _ALIKE * len(own) and not is_held_out(heir.split):
                yield Move(f"{run.name}, now {heir.name}", run.split, heir.split)


def _renumbered(
    context: Context,
    left: Sequence[RunEntry],
    arrived: Sequence[RunEntry],
    known_by: Mapping[str, Sequence[str]],
) -> Iterable[Move]:
    """Yields a move for each held-out recording that is in train now, under another number."""

    def mark(run: RunEntry) -> tuple[str, ...]:
        names = known_by.get(run.builder, ())
        parts = parts_of(run, context.dataset.data_dir) if names else {}
        return tuple(parts[name] for name in names if name in parts)

    marks = {mark(run): run for run in left}
    marks.pop((), None)
    if not marks:
        return
    heirs = collections.defaultdict(list)
    for run in arrived:
        heirs[mark(run)].append(run)
    for each, run in marks.items():
        if heirs[each] and not any(is_held_out(heir.split) for heir in heirs[each]):
            heir = heirs[each][0]
            yield Move(f"{run.name}, now {heir.name}", run.split, heir.split)
