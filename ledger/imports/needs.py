"""What a stage's expressions need of a file: facts such as `revision`, and the right types."""

from __future__ import annotations

import ast
import contextlib
import decimal
from collections.abc import Mapping

from ledger.gates import Rules, Table, numbers
from ledger.gates.interpreter import Interpreter
from ledger.gates.reading import FACTS
from ledger.gates.rules import Fault
from ledger.gates.syntax import parse
from ledger.gates.values import Wrong
from ledger.protocol.model import Stage
from ledger.protocol.planned import rules


def facts_read(stage: Stage) -> tuple[set[str], set[str]]:
    """Those that any expression reads, and those that a gate or a selection depends on."""
    sources = dict(rules(stage).expressions())
    decisive = [path for path in sources if path[0] != "let"]
    read: dict[object, set[str]] = {path: set() for path in sources}
    lets: dict[object, set[str]] = {path: set() for path in sources}
    for path, source in sources.items():
        for node in ast.walk(parse(source).tree):
            match node:
                case ast.Attribute(attr=str(name)) | ast.Subscript(slice=ast.Constant(str(name))):
                    read[path].add(name)
                case ast.Name(name) if ("let", name) in sources:
                    lets[path].add(name)
    for path in decisive:  # grows meanwhile
        decisive += [("let", name) for name in lets[path] if ("let", name) not in decisive]
    parts = {part for name in stage.metrics for part in name.split(".")}
    facts = FACTS.keys() - {*stage.params, *stage.axes, *parts}
    return (
        facts & {name for names in read.values() for name in names},
        facts & {name for path in decisive for name in read[path]},
    )


def mistyped(
    expressions: Rules, tables: Mapping[str, Table], gates: list[str]
) -> list[tuple[str, str]]:
    """Those of the gates that fail for text where a number belongs, or the like, and why."""
    found = []
    with decimal.localcontext(numbers.EXACT):
        interpreter = Interpreter(expressions, tables)
        for name in gates:
            with contextlib.suppress(Fault):
                (item,) = interpreter.gate(name).items
                if isinstance(item, Wrong):
                    found.append((name, item.why))
    return found
