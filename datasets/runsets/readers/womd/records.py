"""Checking one shard's records against its first, and passing their values on undecoded."""

import fnmatch
import math

import numpy as np
from numpy.typing import NDArray

from runsets import schema
from runsets.codecs import example_parsing, example_writing, tf_example
from runsets.errors import DataError, abridged, suggestion
from runsets.readers.womd import shapes

_CAR = "state/is_sdc"
_TARGETS = "state/tracks_to_predict"
_FUTURE = "state/future/valid"
# Wire types by field number. An Example has only field 1.
_SCENARIO = {1: 1, 2: 2, 5: 2}  # Timestamps as doubles, tracks and the id.
_PERCEPTION_FRAME = {1: 2, 2: 0, 3: 2}  # The context, one timestamp and the pose.
_REMEDY = "All records of a dataset must agree; `--option features=GLOB,...` keeps those that do"


class Converter:
    """Turns a shard's records into records of the features that its first record implies."""

    def __init__(self, first: bytes, *, patterns: tuple[str, ...], max_agents: int | None) -> None:
        spans = _scan(first)
        if not spans.keys() & shapes.KNOWN.keys():
            present = f"the features {abridged(spans)}" if spans else "no features"
            raise DataError(
                f"found {present}, expected "
                "some of Waymo's, such as state/id. Is this a Waymo Open Motion shard?"
            )
        if max_agents is not None and _CAR not in spans:
            raise DataError(
                f"{_CAR} is missing, so `max_agents` cannot find the recording car. "
                "Unset the option with `--option max_agents=`"
            )
        found = {name: _undecoded(first, name, span) for name, span in spans.items()}
        self._patterns = patterns
        self._max_agents = max_agents
        self._shapes = shapes.derive({name: count for name, (_, count, _) in found.items()})
        self._dtypes = {name: found[name][0] for name in _chosen(spans, patterns, strict=True)}
        self._has_future = False
        self._lost_targets = 0
        self._records_without_car = 0

    def features(self) -> schema.Features:
        """Returns a feature for each of Waymo's names, slashes and all."""
        return {name: self._feature(name, dtype) for name, dtype in self._dtypes.items()}

    def __call__(self, record: bytes) -> bytes:
        spans = _scan(record)
        self._check_names(set(_chosen(spans, self._patterns)))
        stored = {name: self._checked(record, name, spans[name]) for name in self._dtypes}
        if self._max_agents is not None:
            stored.update(self._capped(record, spans, self._max_agents))
        if not self._has_future:
            self._has_future = _has_future(record, spans)
        return example_writing.serialize(stored)

    def warnings(self) -> list[str]:
        """Returns what the user should know about the records so far."""
        found = self._shapes.warnings(list(self._dtypes))
        if not self._has_future:
            found.append(
                "No agent has a valid future step, as in Waymo's testing split: "
                "there are no labels to train or evaluate on."
            )
        if self._lost_targets:
            found.append(
                f"max_agents={self._max_agents} left out {self._lost_targets} tracks to predict."
            )
        if self._records_without_car:
            found.append(
                "No agent is marked as the recording car in "
                f"{self._records_without_car} of the records."
            )
        return found

    def _check_names(self, names: set[str]) -> None:
        differing = names ^ self._dtypes.keys()
        if not differing:
            return
        if min(differing) in names:
            raise DataError(f"record 0 lacks {abridged(sorted(differing & names))}. {_REMEDY}")
        raise DataError(f"only record 0 has {abridged(sorted(differing - names))}. {_REMEDY}")

    def _feature(self, name: str, dtype: str) -> schema.Feature:
        if name not in self._shapes.axes:
            return schema.Tensor((None,), dtype)
        shape = self._shapes.of(name)
        if self._max_agents is not None and self._is_per_agent(name):
            shape = (min(shape[0], self._max_agents), *shape[1:])
        if 0 in shape:
            # TensorFlow cannot parse a list into an empty axis. A list of no type counts as text.
            return schema.Tensor(shape, "float32" if dtype == "string" else dtype, "bytes")
        return schema.Text() if dtype == "string" and not shape else schema.Tensor(shape, dtype)

    def _is_per_agent(self, name: str) -> bool:
        return shapes.AGENTS in self._shapes.axes.get(name, ())

    def _checked(
        self, record: bytes, name: str, span: tf_example.Span
    ) -> tf_example.Values | memoryview:
        dtype, count, content = _undecoded(record, name, span)
        expected = self._dtypes[name]
        if count and dtype != expected:
            raise DataError(f"{name}: found {dtype}, expected {expected} as in record 0. {_REMEDY}")
        self._check_count(name, count)
        if count:
            return content
        if name in self._shapes.axes:
            return [b""]
        # An empty list need not say what it is a list of, but TFDS needs to know.
        return [] if expected == "string" else np.empty(0, expected)

    def _check_count(self, name: str, count: int) -> None:
        if name not in self._shapes.axes:
            return
        size = math.prod(self._shapes.of(name))
        if count != size:
            raise DataError(
                f"{name}: found {count:,} values, expected {size:,} "
                f"({self._shapes.describe(name)}, going by the features of record 0). {_REMEDY}"
            )

    def _capped(
        self, record: bytes, spans: dict[str, tf_example.Span], most: int
    ) -> dict[str, tf_example.Values]:
        agents = self._shapes.sizes[shapes.AGENTS]
        if agents <= most:
            return {}
        car = self._flags(record, spans, _CAR)
        # Waymo's order is one of importance, so the car displaces the last who would stay.
        kept = np.sort(np.argsort(~car, kind="stable")[:most])
        if not car.any():
            self._records_without_car += 1
        if _TARGETS in spans:
            targets = self._flags(record, spans, _TARGETS)
            self._lost_targets += int(targets.sum() - targets[kept].sum())
        capped: dict[str, tf_example.Values] = {}
        for name in filter(self._is_per_agent, self._dtypes):
            values = example_parsing.values(record, spans[name])
            if not len(values):
                continue
            if isinstance(values, list):
                rows = np.array(values, object).reshape(agents, -1)
                capped[name] = rows[kept].reshape(-1).tolist()
            else:
                capped[name] = values.reshape(agents, -1)[kept].reshape(-1)
        return capped

    def _flags(
        self, record: bytes, spans: dict[str, tf_example.Span], name: str
    ) -> NDArray[np.bool_]:
        flags = _equal_to_one(record, spans.get(name, (0, 0)))
        self._check_count(name, len(flags))
        return flags


def _scan(record: bytes) -> dict[str, tf_example.Span]:
    try:
        return example_parsing.scan(record)
    except DataError as error:
        wire_types = example_parsing.wire_types(record)
        if _has(wire_types, _SCENARIO):
            raise DataError(
                "found a Scenario protocol buffer, expected a tf.Example. Waymo publishes each "
                "split in both forms: download it from uncompressed/tf_example/, not from "
                "uncompressed/scenario/"
            ) from error
        if wire_types.keys() <= {1}:
            raise
        guess = "It looks like a Frame of Waymo's Perception dataset, which is not read. "
        raise DataError(
            "found a protocol buffer that is no tf.Example. "
            f"{guess if _has(wire_types, _PERCEPTION_FRAME) else ''}"
            "A TFDS builder of your own can read it: `--kind FILE.py`"
        ) from error


def _has(wire_types: dict[int, int], expected: dict[int, int]) -> bool:
    return expected.items() <= wire_types.items()


def _undecoded(
    record: bytes, name: str, span: tf_example.Span
) -> tuple[str, int, tf_example.Values | memoryview]:
    try:
        return example_parsing.undecoded(record, span)
    except DataError as error:
        raise DataError(f"{name}: {error}") from error


def _chosen(
    spans: dict[str, tf_example.Span], patterns: tuple[str, ...], *, strict: bool = False
) -> list[str]:
    chosen = set() if patterns else set(spans)
    for pattern in patterns:
        matches = [name for name in spans if fnmatch.fnmatchcase(name, pattern)]
        if strict and not matches:
            raise DataError(
                f"option features: {pattern} matches no feature. {suggestion(pattern, spans)}"
            )
        chosen.update(matches)
    return sorted(chosen)


def _has_future(record: bytes, spans: dict[str, tf_example.Span]) -> bool:
    if _FUTURE in spans:
        return bool(_equal_to_one(record, spans[_FUTURE]).any())
    return any(name.startswith("state/future/") for name in spans)


def _equal_to_one(record: bytes, span: tf_example.Span) -> NDArray[np.bool_]:
    # Flags of padded slots are -1, so any other test of truth would count them.
    values = example_parsing.values(record, span)
    return np.zeros(len(values), bool) if isinstance(values, list) else np.equal(values, 1)
