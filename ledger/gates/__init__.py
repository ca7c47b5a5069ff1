"""The gate language: expressions over a stage's cells, and their statistics. Pure."""

from ledger.gates.checking import check
from ledger.gates.judging import judge
from ledger.gates.levels import same_level
from ledger.gates.rules import LANGUAGE_VERSION, Problem, Rules
from ledger.gates.selection import chosen_for, select
from ledger.gates.syntax import stages_read
from ledger.gates.table import Row, Table
from ledger.gates.words import describe

__all__ = [
    "LANGUAGE_VERSION",
    "Problem",
    "Row",
    "Rules",
    "Table",
    "check",
    "chosen_for",
    "describe",
    "judge",
    "same_level",
    "select",
    "stages_read",
]
