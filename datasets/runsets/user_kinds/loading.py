"""From the name of a kind to its reader. A kind that names code is loaded once for a build."""

import contextlib
import dataclasses
import inspect
import pathlib
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any

from runsets import digests
from runsets.edits.code import names
from runsets.edits.code.names import Code, Name
from runsets.edits.code.tracebacks import running_user_code
from runsets.edits.vla import rules as vla_rules
from runsets.errors import UsageError, UserCodeError, abridged
from runsets.readers import options, registry
from runsets.readers.reader import Reader
from runsets.store import first_code
from runsets.store.manifest import Settings, names_code
from runsets.user_kinds import user_class
from runsets.user_kinds.user_class import UserClass
from runsets.user_kinds.user_reader import DividingUserReader, StandIn, UserReader

_DIGITS = 16
_TFDS = "tensorflow_datasets"
_EXPECTED = "a subclass of tfds.core.GeneratorBasedBuilder or of runsets.Reader"


def reader(kind: str, given: Mapping[str, Any], settings: Settings, code: Code) -> Reader:
    """Returns a kind's reader with these options, and with those that the preset asks for."""
    if not names_code(kind) and registry.is_built_in(registry.reader_class(kind)):
        return _for_preset(options.configure(registry.reader_class(kind), given), settings)
    loaded = _loaded(kind, settings, code)
    key = repr([sorted(given.items()), settings.preset])
    if key not in loaded.readers:
        try:
            with running_user_code():
                made = _stand_in(loaded, given, settings)
        except UserCodeError as error:
            raise UsageError(f"The kind {kind} cannot be set up:\n{error.trace}") from error
        if _is_plainly_registered(kind, settings) and not _is_edited(made, code):
            made = dataclasses.replace(made, code="")
        loaded.readers[key] = made
    return loaded.readers[key]


def stored_options(kind: str, settings: Settings, code: Code) -> dict[str, Any]:
    """Returns a dataset's options as they are stored: as JSON values, and without defaults."""
    if not names_code(kind):
        return options.chosen(options.configure(registry.reader_class(kind), settings.options))
    stand_in = reader(kind, settings.options, settings, code)
    assert isinstance(stand_in, StandIn)
    return dict(stand_in.options)


def check_class(given: object) -> type:
    """Returns what was given as a kind, if it is a class that can be one."""
    if not _is_kind(given):
        raise UsageError(f"kind: found {given!r:.80}, expected a kind's name, or {_EXPECTED}.")
    assert isinstance(given, type)
    return given


@contextlib.contextmanager
def for_one_build(code: Code) -> Iterator[None]:
    """On exit, lets go of the builders that were made in this process."""
    try:
        yield
    finally:
        for each in code.kinds.values():
            each.finish()


def for_workers(code: Code) -> Code:
    """Returns code that pickles each loaded kind only in the form that workers can load."""
    given = {name: value for name, value in code.given.items() if name not in code.kinds}
    return dataclasses.replace(code, given=given)


def _is_plainly_registered(kind: str, settings: Settings) -> bool:
    return not names_code(kind) and settings.code_version is None and not settings.depends


def _is_edited(made: StandIn, code: Code) -> bool:
    """Returns whether a reader outside installed packages has changed under its one version."""
    if not made.user_class.is_own or not code.data_dir:
        return False
    version = digests.of_json([made.name, made.user_class.get().version])[:_DIGITS]
    return not first_code.is_first(
        code.data_dir, made.cache_name, version, made.code[:_DIGITS], dry_run=code.dry_run
    )


def _loaded(kind: str, settings: Settings, code: Code) -> UserClass:
    if kind not in code.kinds:
        from runsets.edits.code.user_function import UserFunction  # It imports NumPy.

        cls: Any = _named(kind, code) if names_code(kind) else registry.reader_class(kind)
        settle = None
        if issubclass(cls, Reader):
            registry.check(cls)
        else:
            from runsets.user_kinds.builder import making

            settle = making.settle
            settle(cls)
        version = settings.code_version
        if version is None and not names_code(kind):
            version = ""  # A registered reader is never refused: it has `version` for the unseen.
        function = UserFunction(cls, version, settings.depends)
        function.clear_caches()
        is_plain = _is_plainly_registered(kind, settings)
        digest = function.identity.digest if is_plain else function.build_digest
        code.kinds[kind] = UserClass.of(function, cls, digest, settle)
    loaded: UserClass = code.kinds[kind]
    return loaded


def _named(kind: str, code: Code) -> type:
    name = Name.parse(kind)
    may_define_builders = kind not in code.given and code.may_load and _may_repeat_builders(name)
    with user_class.unregistered() if may_define_builders else contextlib.nullcontext():
        found = code.get(kind)
    if not isinstance(found, types.ModuleType):
        return check_class(found)
    defined = [
        value
        for value in dict.fromkeys(filter(_is_kind, vars(found).values()))
        if value.__module__ == found.__name__
    ]
    complete = [cls for cls in defined if _is_complete(cls)] or defined
    if not complete:
        raise UsageError(f"{kind} defines no class that is {_EXPECTED}.")
    if len(complete) > 1:
        choices = [str(names.Name(name.place, cls.__name__)) for cls in complete]
        raise UsageError(f"{kind} defines several kinds. Name one: {abridged(choices, 10)}.")
    chosen: type = complete[0]
    return chosen


def _may_repeat_builders(name: Name) -> bool:
    """Returns whether loading some code could define a builder that TFDS already knows."""
    if name.is_file:
        return _TFDS in sys.modules or _imports_tfds(name.place)
    # A module that has been edited since its import is read again.
    return _TFDS in sys.modules and name.place in sys.modules


def _imports_tfds(path: str) -> bool:
    file = pathlib.Path(path)
    return file.is_file() and _TFDS.encode() in file.read_bytes()


def _is_kind(value: object) -> bool:
    if not isinstance(value, type):
        return False
    tfds = sys.modules.get(_TFDS)
    is_builder = tfds is not None and issubclass(value, tfds.core.GeneratorBasedBuilder)
    return is_builder or issubclass(value, Reader)


def _is_complete(cls: type) -> bool:
    return hasattr(cls, "kind") if issubclass(cls, Reader) else not inspect.isabstract(cls)


def _for_preset(configured: Reader, settings: Settings) -> Reader:
    return vla_rules.with_steps(configured) if settings.preset else configured


def _stand_in(loaded: UserClass, given: Mapping[str, Any], settings: Settings) -> StandIn:
    cls = loaded.get()
    if not issubclass(cls, Reader):
        from runsets.user_kinds.builder import making

        return making.reader(loaded, given, None if settings.code_version else settings.depends)
    configured = options.configure(cls, given)
    theirs: Any = _for_preset(configured, settings)
    fields = [field.name for field in dataclasses.fields(theirs) if field.init]
    stand_in = UserReader if cls.divide is Reader.divide else DividingUserReader
    return stand_in(
        user_class=loaded,
        name=cls.kind,
        cache_name=registry.builder_name(cls),
        identity=[cls.kind, theirs._version_in_use(), options.chosen(theirs)],
        code=loaded.digest,
        options=options.chosen(configured),
        their_version=cls.version,
        values={name: getattr(theirs, name) for name in fields},
    )
