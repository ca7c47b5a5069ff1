"""The gate language: expressions over a stage's cells, and their statistics. Pure."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ledger.gates.rules import LANGUAGE_VERSION, Problem, Rules
from ledger.gates.table import Row, Table

if TYPE_CHECKING:
    from ledger.gates.checking import check as check
    from ledger.gates.judging import judge as judge
    from ledger.gates.levels import same_level as same_level
    from ledger.gates.selection import chosen_for as chosen_for
    from ledger.gates.selection import select as select
    from ledger.gates.syntax import stages_read as stages_read
    from ledger.gates.words import describe as describe
else:
    # Most commands judge nothing, and loading the interpreter would slow their start by a tenth.
    _MODULES = {
        "check": "checking",
        "judge": "judging",
        "same_level": "levels",
        "chosen_for": "selection",
        "select": "selection",
        "stages_read": "syntax",
        "describe": "words",
    }

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(name)
        globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return globals()[name]


__all__ = ["LANGUAGE_VERSION", "Problem", "Row", "Rules", "Table"]
