"""Find, before anything runs, every fault that the results could not cure."""

from __future__ import annotations

import decimal
import keyword
from collections.abc import Callable, Mapping

from ledger.gates import numbers
from ledger.gates.interpreter import Interpreter
from ledger.gates.levels import ABSENT
from ledger.gates.rules import Fault, Problem, Rules, clipped, each
from ledger.gates.selection import Selector
from ledger.gates.syntax import WORDS
from ledger.gates.table import Table
from ledger.gates.values import Value, require_computable


def check(rules: Rules, tables: Mapping[str, Table]) -> list[Problem]:
    """Reads only the rows' parameters. A fault in a `let` is reported once, at the `let`."""
    sections: list[tuple[str, Mapping[str, object], Callable[[Interpreter, str], None]]] = [
        ("let", rules.let, _check_let),
        ("gates", rules.gates, _check_gate),
        ("select", rules.select, _check_selection),
    ]
    problems = []
    with decimal.localcontext(numbers.EXACT):
        interpreter = Interpreter(rules, tables, checking=True)
        for section, names, inspect in sections:
            for name in names:
                try:
                    inspect(interpreter, name)
                except Fault as fault:
                    problems += fault.at((section, name)).problems
    return list(dict.fromkeys(problems))


def _check_let(interpreter: Interpreter, name: str) -> None:
    if not name.isidentifier() or keyword.iskeyword(name) or name in WORDS:
        raise Fault(
            f"`{clipped(name)}` cannot be a name in an expression.",
            "Use letters, digits and underscores, and no word such as `if` or `true`.",
        )
    value = interpreter.let(name)
    if isinstance(value, Value) and value.reading is None:
        require_computable(value)


def _check_gate(interpreter: Interpreter, name: str) -> None:
    gate = interpreter.gate(name)
    require_computable(gate)
    if gate.items[0] is False and gate.from_cells:
        raise Fault(
            f"`{gate.text}` is false whatever the results.",
            "It reads only the plan: correct the gate or the cells.",
        )


def _check_selection(interpreter: Interpreter, name: str) -> None:
    selector = Selector(interpreter, name)
    selects_something = any(setting is not ABSENT for setting in selector.settings)

    def inspect(number: int) -> None:
        try:
            if number > 0 or not selects_something:  # a list can be selected, though not read
                require_computable(selector.parts[number])
        except Fault as fault:
            raise fault.at(selector.paths[number]) from None

    each(inspect, range(len(selector.parts)))
    if selector.per and len(selector.groups) == selector.frame.size > 1 and selector.parts[2:]:
        raise Fault(
            "`per` leaves one candidate in each group, so there is nothing to order.",
            "List under `per` only the axes to select for, not the one to select from.",
        ).at(("select", name, "per"))
