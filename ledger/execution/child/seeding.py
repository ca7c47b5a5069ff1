"""Seeds Python's, NumPy's and torch's global generators, also those imported mid-cell."""

from __future__ import annotations

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from typing import Any


def _seed_numpy(module: Any, seed: int) -> None:
    words = [seed >> shift & 0xFFFFFFFF for shift in range(0, max(seed.bit_length(), 1), 32)]
    module.seed(words[0] if len(words) == 1 else words)


def _seed_torch(module: Any, seed: int) -> None:
    module.manual_seed(seed % 2**64)


def _seed_python(module: Any, seed: int) -> None:
    module.seed(seed)


_SEEDERS = {"random": _seed_python, "numpy.random": _seed_numpy, "torch": _seed_torch}


class _SeedOnImport:
    seed: int | None = None
    _searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _SEEDERS or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_seed(module: Any) -> None:
                execute(module)
                if self.seed is not None:
                    _SEEDERS[name](module, self.seed)

            spec.loader.exec_module = execute_and_seed  # type: ignore[method-assign]
        return spec


_on_import = _SeedOnImport()


def watch_imports() -> None:
    _on_import.seed = None
    sys.meta_path.insert(0, _on_import)


def seed_all(seed: Any) -> None:
    """Without a seed they get a fresh one: forks would otherwise all draw the same numbers."""
    if seed is None:
        number = int.from_bytes(os.urandom(8), "big")
    elif isinstance(seed, int):
        number = seed if seed >= 0 else seed % 2**64
    else:
        import hashlib

        number = int.from_bytes(hashlib.sha256(repr(seed).encode()).digest()[:8], "big")
    _on_import.seed = number
    for name, seeder in _SEEDERS.items():
        if name in sys.modules:
            seeder(sys.modules[name], number)
