"""A build's settings from a TOML file, whose keys are the keywords of `runsets.build`."""

import dataclasses
import os
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

from runsets import limits
from runsets.arguments import strings
from runsets.edits.code import names
from runsets.errors import DataError, NotFoundError, UsageError, suggestion
from runsets.fs import files
from runsets.pipeline.finding import sources
from runsets.pipeline.settings import SETTINGS, Takes
from runsets.store.manifest import Edits, Settings, Source

# The keywords of `runsets.build` that are not settings, and the types of their values.
_ARGUMENTS: dict[str, tuple[type, ...]] = {
    "name": (str,),
    "data_dir": (str,),
    "workers": (int,),
    "runner": (str,),
    "beam_options": (dict, list, str),
    "dry_run": (bool,),
    "yes": (bool,),
    "progress": (bool,),
}
_TYPES: dict[Takes, tuple[type, ...]] = {
    Takes.NOTHING: (bool,),
    Takes.TEXT: (str,),
    Takes.INTEGER: (int,),
    Takes.TEXT_EACH_TIME: (dict, list, str),
}
_OWN_TYPES: dict[str, tuple[type, ...]] = {
    "split": (dict, str),
    "supervised_keys": (list, str),
    "code_version": (str, int),
}
_LISTS = ("table", "map", "depends", "drop", "exclude", "exclude_where")
_TYPE_WORDS = {str: "text", int: "a whole number", bool: "true or false", dict: "a table"}
# These hold for one build, and a file holds for all.
_NOT_IN_A_FILE = ("add", "file", "reset", "reset_features", "rehash", "reshuffle")
_OF_A_SOURCE = ("kind", "options", *(field.name for field in dataclasses.fields(Edits)))


@dataclasses.dataclass(frozen=True)
class SettingsFile:
    """What a file says, with its paths made absolute.

    Attributes:
      settings: With the sources, and defaults for all that the file leaves out.
      arguments: The other keywords of `runsets.build`, such as `name`.
    """

    settings: Settings
    arguments: Mapping[str, Any]


def read(file: files.PathLike) -> SettingsFile:
    """Returns a file's content, or raises UsageError for anything wrong in it."""
    path = files.normalize(file)
    if not files.is_file(path):
        raise NotFoundError(f"The settings file {path} does not exist.")
    try:
        with files.system(path).open(path) as opened:
            data = opened.read(limits.SETTINGS_BYTES + 1)
        limits.check("bytes", len(data), limits.SETTINGS_BYTES)
        return _parse(tomllib.loads(data.decode("utf-8-sig")), files.parent(path))
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text, as TOML must be. Save it so.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from error
    except (UsageError, DataError) as error:
        raise UsageError(f"{path}: {error}") from error


def _parse(table: dict[str, Any], folder: str) -> SettingsFile:
    in_file = [name for name in SETTINGS if name not in _NOT_IN_A_FILE]
    _check_keys(table, ["source", "sources", *_ARGUMENTS, *in_file], "")
    arguments = {name: table[name] for name in _ARGUMENTS if name in table}
    for name, value in arguments.items():
        _check_type(name, value, _ARGUMENTS[name])
    if "data_dir" in arguments:
        arguments["data_dir"] = _beside(folder, arguments["data_dir"])
    entries = [*_entries(table.get("source", [])), *_entries(table.get("sources", []))]
    if not entries:
        raise UsageError('it names no source. Add one as source = "FOLDER", or under [[sources]].')
    given = tuple(_source(entry, folder) for entry in entries)
    return SettingsFile(Settings(given, **_stored(table, in_file, folder)), arguments)


def _entries(given: object) -> list[dict[str, Any]]:
    """Returns a table for each source, given a path, tables, or paths by label."""
    if isinstance(given, dict):
        if "path" in given:
            return [given]
        return [{"path": path, "label": label} for label, path in given.items()]
    items = given if isinstance(given, list) else [given]
    return [item if isinstance(item, dict) else {"path": item} for item in items]


def _source(entry: dict[str, Any], folder: str) -> Source:
    _check_keys(entry, ["path", "label", *_OF_A_SOURCE], " of a source")
    if "path" not in entry:
        raise UsageError("a source has no path.")
    label = entry.get("label", "")
    _check_type("path", entry["path"], (str,))
    _check_type("label", label, (str,))
    [source] = sources.parse({label: entry["path"] and _beside(folder, entry["path"])})
    return dataclasses.replace(source, **_stored(entry, _OF_A_SOURCE, folder))


def _stored(table: Mapping[str, Any], keys: Iterable[str], folder: str) -> dict[str, Any]:
    """Returns those of the settings that a table has, in the form in which they are stored."""
    stored = {}
    for name in keys:
        setting = SETTINGS[name]
        if name not in table or not setting.merge:
            continue
        value = table[name]
        kinds = _OWN_TYPES.get(name, _TYPES[setting.takes])
        _check_type(name, value, (list, str) if name in _LISTS else kinds)
        if name in ("table", "depends"):
            value = [_beside(folder, path) for path in strings(value) if path]
        elif name == "kind":
            value = names.absolute(value, folder)
        elif name == "map":
            value = [names.absolute(text, folder) for text in strings(value)]
        stored[name] = setting.merge(value, getattr(Settings(), name))
    return stored


def _beside(folder: str, path: str) -> str:
    is_whole = files.is_url(path) or os.path.isabs(os.path.expanduser(path))
    return files.normalize(path if is_whole else f"{folder}/{path}")


def _check_keys(table: Mapping[str, object], known: list[str], where: str) -> None:
    for key in table:
        if key in known:
            continue
        hint = suggestion(key, known)
        if where and (key in SETTINGS or key in _ARGUMENTS):
            hint = "It holds for the whole dataset, so put it above the first [[sources]]."
        raise UsageError(f"{key!r} is no key{where}. {hint}")


def _check_type(name: str, value: object, kinds: tuple[type, ...]) -> None:
    if type(value) not in kinds:
        expected = " or ".join(_TYPE_WORDS.get(kind, "a list") for kind in kinds)
        raise UsageError(f"{name}: found {value!r:.60}, expected {expected}.")
