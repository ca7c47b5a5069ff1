"""Judge a stage's gates, and show the `let` values that no gate uses."""

from __future__ import annotations

import contextlib
import decimal
import heapq
import math
from collections.abc import Mapping, Sequence

from ledger.canonical import Json
from ledger.gates import numbers
from ledger.gates.blame import Blamed, trace
from ledger.gates.clauses import Clause
from ledger.gates.interpreter import Interpreter
from ledger.gates.reading import Cells
from ledger.gates.rules import Fault, Rules
from ledger.gates.syntax import parse
from ledger.gates.table import Table
from ledger.gates.values import DEFECTS, DROPPED, Gap, Value

BREAKING = 20
CLAUSES = 50
DESCRIPTIVE_POINTS = 200
_HEADLINE = ("value", "operator", "threshold", "margin")


def judge(rules: Rules, tables: Mapping[str, Table]) -> Json:
    """Never raises: a gate that cannot be computed fails, and says why."""
    with decimal.localcontext(numbers.EXACT):
        interpreter = Interpreter(rules, tables)
        used: set[str] = set()
        for source in rules.gates.values():
            with contextlib.suppress(Fault):
                used |= interpreter.lets.extent(parse(source)).uses
        values = [_descriptive(interpreter, name) for name in rules.let if name not in used]
        return {
            "gates": [_gate(interpreter, name) for name in rules.gates],
            "values": [value for value in values if value is not None],
        }


def _gate(interpreter: Interpreter, name: str) -> Json:
    result: Json = {
        "name": name,
        "expression": interpreter.rules.gates[name],
        "passed": False,
        "clauses": [],
        "clause_count": 0,
        "reason": None,
        "breaking": [],
        "breaking_count": 0,
    } | dict.fromkeys(_HEADLINE)
    try:
        gate = interpreter.gate(name)
    except Fault as fault:
        return result | {"reason": str(fault)}
    (item,) = gate.items
    clauses = list(Clause(gate, [0], [0]).split())
    shown = [clause.to_json() for clause in clauses]

    def gravity(number: int) -> tuple[bool, float]:
        margin = shown[number]["margin"]
        return not clauses[number].witnesses, math.inf if margin is None else margin

    worst_first = sorted(range(len(clauses)), key=gravity)
    result |= {key: shown[worst_first[0]][key] for key in _HEADLINE}
    result["clauses"] = [shown[number] for number in sorted(worst_first[:CLAUSES])]
    result["clause_count"] = len(clauses)
    result["passed"] = item is True
    result["reason"] = item.why if isinstance(item, Gap) else None
    if item is not True:
        result["breaking"], result["breaking_count"] = _breaking(gate, clauses)
    return result


def _breaking(gate: Value, clauses: Sequence[Clause]) -> tuple[list[Json], int]:
    blamed: Blamed = {}
    if isinstance(gate.items[0], Gap):
        trace(gate, {0: gate.items[0].why}, blamed)
    else:
        for clause in clauses:  # the sentence is written only for the cells that are shown
            trace(*clause.culprits(), blamed)
    breaking: list[Json] = []
    for source, reasons in blamed.items():
        for position in heapq.nsmallest(BREAKING - len(breaking), reasons):
            row, why = source.table.rows[position], reasons[position]
            breaking.append(
                {
                    "id": row.id,
                    "levels": source.cells({}).frame.levels(position),
                    "why": why if isinstance(why, str) else Clause.why(*why),
                }
            )
    return breaking, sum(map(len, blamed.values()))


def _descriptive(interpreter: Interpreter, name: str) -> Json | None:
    result: Json = {"name": name, "expression": interpreter.rules.let[name]}
    try:
        value = interpreter.let(name)
    except Fault as fault:
        return result | {"axes": [], "points": [], "count": 0, "reason": str(fault)}
    if isinstance(value, Cells):
        return None
    kept = [at for at, item in enumerate(value.items) if item is not DROPPED]
    reasons = (item.why for item in value.items if type(item) in DEFECTS)
    return result | {
        "axes": value.frame.axes,
        "points": [
            {"levels": value.frame.levels(at), "value": value.shown(at)}
            for at in kept[:DESCRIPTIVE_POINTS]
        ],
        "count": len(kept),
        "reason": next(reasons, None) if kept else DROPPED.why,
    }
