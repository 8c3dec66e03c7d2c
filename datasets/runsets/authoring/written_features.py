"""The features of a run that is written: the dataset's, those declared, or inferred ones."""

import dataclasses
from typing import NamedTuple

from runsets import schema
from runsets.authoring import written_steps
from runsets.authoring.written_steps import Steps
from runsets.edits.mapping.nested_datasets import UnevenError
from runsets.edits.mapping.spool import Spool
from runsets.errors import DataError
from runsets.features import exactness, inference
from runsets.store.snapshot import Snapshot


class Chosen(NamedTuple):
    """Features, and the warnings about their choice."""

    features: schema.Features
    warnings: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Given:
    """What `write` was given.

    Attributes:
      examples: Each with its key.
      of_view: The features of the view that they came from; empty if there was none.
    """

    examples: Spool
    declared: schema.Features
    of_view: schema.Features

    def published(self, previous: Snapshot) -> Chosen:
        """Returns the dataset's features, or raises DataError if others were declared."""
        published = schema.without_origin(previous.features)
        lines = self._differences(previous) if self.declared else []
        if lines:
            raise DataError(
                f"The declared features do not match those of {previous.manifest.name}:\n"
                + "".join(f"  {line}\n" for line in lines)
                + "Leave `features` out to use the dataset's, or write to another dataset."
            )
        return Chosen(published)

    def own(self, previous: Snapshot | None) -> Chosen:
        """Returns the features of a run that will be the dataset's only one."""
        steps = self._steps(previous)
        warnings: tuple[str, ...] = ()
        if steps:
            try:
                return Chosen(exactness.exact(steps.features(self.examples)))
            except DataError as error:
                if self.declared or not isinstance(error.__cause__, UnevenError):
                    raise
                warnings = (f"{error}, so it is a plain dict, and no nested dataset.",)
        return Chosen(exactness.exact(self.declared or inference.infer(self.examples)), warnings)

    def _differences(self, previous: Snapshot) -> list[str]:
        published = schema.without_origin(previous.features)
        steps = self._steps(previous)
        if not steps:
            return schema.differences(exactness.exact(self.declared), published)
        found = exactness.exact(steps.features([next(iter(self.examples))]))
        declared = schema.fields(self.declared)
        return [str(each) for each in schema.compare(found, published) if each.path in declared]

    def _steps(self, previous: Snapshot | None) -> Steps | None:
        """Returns the nested datasets, unless there are none or every field is declared.

        A dataset that has steps as a plain dict keeps them so.
        """
        _, first = next(iter(self.examples))
        declared = schema.fields(self.declared).keys()
        if declared and written_steps.leaf_paths(first) <= declared:
            return None
        paths = written_steps.paths_in(self.of_view)
        with_steps = (example for _, example in self.examples if not _is_empty(example))
        if written_steps.has_rlds_flags(next(with_steps, first)):
            paths |= {"steps"}
        if previous:
            nested = written_steps.paths_in(previous.features)
            paths = nested | {path for path in paths if path not in _groups(previous.features)}
        paths |= written_steps.paths_in(self.declared)
        members = written_steps.members_of(self.of_view)
        return Steps(paths, self.declared, members) if paths else None


def _is_empty(example: dict[str, object]) -> bool:
    steps = example.get("steps")
    return isinstance(steps, list | tuple) and not steps


def _groups(features: schema.Features) -> set[str]:
    """Returns the paths of all dicts and sequences of dicts."""
    keys = [field.keys for field in schema.fields(features).values()]
    return {"/".join(each[:end]) for each in keys for end in range(1, len(each))}
