"""Imports one module once another has been imported.

wrapt has such a hook, but importing wrapt brings in asyncio and takes longer than all of
`runsets --help`. Every command and every worker process would pay that.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


def import_after(trigger: str, module: str) -> None:
    """Imports `module` as soon as `trigger` has been imported, which may be now."""
    if trigger in sys.modules:
        importlib.import_module(module)
    else:
        sys.meta_path.insert(0, _TriggerFinder(trigger, module))


class _TriggerFinder:
    """A finder that leaves the finding to the others, and adds one import to the loading."""

    def __init__(self, trigger: str, module: str) -> None:
        self._trigger = trigger
        self._module = module

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._trigger:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                self._extend_loader(spec)
                return spec
        return None

    def _extend_loader(self, spec: ModuleSpec) -> None:
        if spec.loader is None:
            return
        execute = spec.loader.exec_module

        def execute_both(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == self._trigger:  # One loader may serve many modules.
                importlib.import_module(self._module)

        spec.loader.exec_module = execute_both  # type: ignore[method-assign]
