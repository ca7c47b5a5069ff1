"""One module for each learning rule. Its name is the `method`, and its `RULE` is the class."""

from __future__ import annotations

import importlib
import pkgutil

from ledger.runners.crossover.rule import Rule


def bundled() -> dict[str, type[Rule]]:
    return {
        module.name: importlib.import_module(f"{__name__}.{module.name}").RULE
        for module in pkgutil.iter_modules(__path__)
    }
