"""Any JSONL file, joined by line number to the groups of HDF5 files."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from runsets import digests, schema
from runsets.errors import DataError
from runsets.readers import last_loaded
from runsets.readers.hdf5 import file, join, jsonl
from runsets.readers.hdf5.examples import Episode
from runsets.readers.hdf5.settings import Settings, matches
from runsets.readers.hdf5.tree import Loader, Tree
from runsets.readers.reader import Contents
from runsets.readers.runs import Run

_DTYPES = {bool: "bool", int: "int64", float: "float64", str: "string"}
_JSON, _EMPTY, _LIST = "json", "[]", "[]"
_BLOCK_BYTES = 2**26

_Block = tuple[list[jsonl.Line], dict[str, list[Tree]]]


def divide(run: Run, settings: Settings) -> list[Run]:
    """Checks the join and returns its blocks. Each field's type is taken from the whole file."""
    checker = join.Checker(run, run.detail["arrays"], settings)
    seen: dict[str, set[str]] = {}
    for line in checker.lines():
        for key in seen.keys() | line.value.keys():
            types = seen.setdefault(key, {_JSON} if line.position.index else set())
            types.add(_type(line.value.get(key)))
        for name in run.detail["arrays"]:
            checker.check(name, line)
    wanted = [key for key in sorted(seen) if not matches(f"line/{key}", settings.drop)]
    return checker.runs({"types": {key: _common_type(seen[key]) for key in wanted}})


def fingerprint(run: Run, settings: Settings) -> Mapping[str, str]:
    lines, trees = last_loaded.keep(_load, run, settings)
    found = {name: digests.of_json([t.digests() for t in each]) for name, each in trees.items()}
    content = [run.part, run.detail["types"], [line.value for line in lines]]
    return {run.detail["lines"]: digests.of_json(content), **found}


def read(run: Run, settings: Settings) -> Contents:
    """Returns an example for each line: its fields under `line`, beside each file's group."""
    lines, trees = last_loaded.take(_load, run, settings)
    types: dict[str, str] = run.detail["types"]
    keys = _keys(run)
    groups = {name: Episode.of(each[0], settings).features() for name, each in trees.items()}

    def examples() -> Iterator[tuple[int, Mapping[str, Any]]]:
        for place, line in enumerate(lines):
            values = {key: _value(line.value, key, kind) for key, kind in types.items()}
            example = {"line": values} if types else {}
            for name, each in trees.items():
                episode = Episode.of(each[place], settings)
                if faults := schema.differences(episode.features(), groups[name]):
                    raise DataError(
                        f"{name}: the group for {line.where} differs from group {run.part}: "
                        + "; ".join(faults)
                    )
                example[keys[name]] = episode.example()
            yield line.position.index, example

    features = {keys[name]: found for name, found in groups.items()}
    if types:
        features["line"] = {key: _feature(kind) for key, kind in types.items()}
    warnings = [text for each in trees.values() for tree in each for text in tree.warnings]
    return Contents(examples(), features, warnings)


def _load(run: Run, settings: Settings) -> _Block:
    lines = join.block_lines(run)
    budget = _BLOCK_BYTES // len(lines)
    trees = {}
    for name in run.detail["arrays"]:
        with file.opened(run, name) as root:
            groups = (str(line.position.index) for line in lines)
            trees[name] = [Loader(run, name, g, settings, budget=budget).load(root) for g in groups]
    return lines, trees


def _keys(run: Run) -> dict[str, str]:
    """Returns each file's feature name: its stem without the JSONL's, so that splits agree."""
    stem = run.detail["lines"].rpartition(".")[0]
    keys: dict[str, str] = {}
    for name in run.detail["arrays"]:
        key = f"_{name.rpartition('.')[0]}".removesuffix(f"_{stem}")[1:] or "arrays"
        if key in ("line", "origin", *keys.values()):
            raise DataError(f"{name}: the feature name {key} is taken. Rename the file.")
        keys[name] = key
    return keys


def _type(value: Any) -> str:
    if not isinstance(value, list):
        # A larger integer would not survive beside a float in the same field.
        large = type(value) is int and abs(value) > 2**53
        if large:
            return "large" if abs(value) < 2**63 else _JSON
        return _DTYPES.get(type(value), _JSON)
    if not value:
        return _EMPTY
    inner = _scalar_type(set(map(_type, value)))
    return inner if inner == _JSON else inner + _LIST


def _scalar_type(types: set[str]) -> str:
    for together, common in (({"int64", "large"}, "large"), ({"int64", "float64"}, "float64")):
        if types == together:
            return common
    only = min(types)
    return only if len(types) == 1 and not only.endswith(_LIST) else _JSON


def _common_type(types: set[str]) -> str:
    if not all(kind.endswith(_LIST) for kind in types):
        return _scalar_type(types).replace("large", "int64")
    inner = _scalar_type({kind.removesuffix(_LIST) for kind in types - {_EMPTY}} or {_JSON})
    return inner if inner == _JSON else inner.replace("large", "int64") + _LIST


def _feature(kind: str) -> schema.Feature:
    dtype = kind.removesuffix(_LIST)
    if dtype in ("string", _JSON):
        return schema.Text() if dtype == kind else schema.Sequence(schema.Text())
    return schema.Tensor(() if dtype == kind else (None,), dtype)


def _value(line: dict[str, Any], key: str, kind: str) -> Any:
    if kind != _JSON:
        return line[key]
    return json.dumps(line[key], sort_keys=True) if key in line else ""
