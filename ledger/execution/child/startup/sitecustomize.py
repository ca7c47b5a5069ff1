"""Runs first in every Python that a cell starts, and sends work-tree imports to the snapshot."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location

TYPE_CHECKING = False  # importing typing would slow every command's start
if TYPE_CHECKING:
    from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
_LEDGER = os.path.dirname(os.path.dirname(os.path.dirname(_HERE)))
_WORK_TREE = os.environ.get("LEDGER_WORK_TREE")
_VIEW = os.environ.get("LEDGER_VIEW", "")
_PREFIXES = [os.path.realpath(prefix) for prefix in (sys.prefix, sys.base_prefix)]


def _inside(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


def _frozen(path: str) -> str:
    """Where a path of the work tree lies in the view. Any other path is returned as it is."""
    if not _WORK_TREE or not os.path.isabs(path) or _inside(path, _VIEW) or "-packages" in path:
        return path
    real = os.path.realpath(path)
    installed = any(_inside(real, each) and not _inside(_WORK_TREE, each) for each in _PREFIXES)
    if installed or real == _HERE or _inside(real, _VIEW) or not _inside(real, _WORK_TREE):
        return path
    return os.path.normpath(os.path.join(_VIEW, os.path.relpath(real, _WORK_TREE)))


class _Redirect:
    """Also supplies `ledger` itself, which the user's environment need not have."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name == "ledger":
            return spec_from_file_location(name, os.path.join(_LEDGER, "__init__.py"))
        if not _WORK_TREE or name.startswith("ledger."):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                return self._in_snapshot(spec)
        return None

    def _in_snapshot(self, spec: ModuleSpec) -> ModuleSpec | None:
        if not spec.has_location or not spec.origin or _frozen(spec.origin) == spec.origin:
            return spec
        if not os.path.exists(_frozen(spec.origin)):
            raise ModuleNotFoundError(
                f"{spec.origin} is in the work tree but not in the frozen snapshot. "
                "Name it under `code` in the protocol.",
                name=spec.name,
            )
        return spec_from_file_location(spec.name, _frozen(spec.origin))


def _install() -> None:
    sys.path[:] = [_frozen(entry) for entry in sys.path if entry != _HERE]
    # setuptools' editable finders would look for a module in the work tree, where it may be gone.
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__") and hasattr(module, "MAPPING"):
            module.MAPPING.update({key: _frozen(path) for key, path in module.MAPPING.items()})
            for paths in getattr(module, "NAMESPACES", {}).values():
                paths[:] = map(_frozen, paths)
    sys.meta_path.insert(0, _Redirect())
    shadowed = PathFinder.find_spec("sitecustomize")
    if shadowed is not None and shadowed.loader is not None:
        shadowed.loader.exec_module(module_from_spec(shadowed))


if __name__ == "sitecustomize":
    _install()
