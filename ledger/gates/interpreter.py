"""The one interpreter. Checking runs it with every result unknown; judging, with the records."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from typing import Any

from ledger.gates import elementwise
from ledger.gates.levels import spelled
from ledger.gates.reading import Cells, Source
from ledger.gates.reducers import BOUNDS, REDUCERS, Confidence, reduce
from ledger.gates.rules import Fault, Path, Rules, clipped, each, hint, listed
from ledger.gates.syntax import OPERATORS, WORDS, Expression, Lets, parse
from ledger.gates.table import Table
from ledger.gates.values import Value, as_truths, constant

_BY_ELEMENT: dict[str, Callable[[Value, str], Value]] = {
    "abs": lambda operand, text: elementwise.signed("abs", operand, text),
    "sqrt": elementwise.sqrt,
    "finite": elementwise.finite,
    "available": elementwise.available,
    "last_finite": elementwise.last_finite,
}
FUNCTIONS = ("cells", *_BY_ELEMENT, *REDUCERS)
_SYNONYMS = {"len": "count", "avg": "mean", "average": "mean", "stdev": "std", "nanmean": "mean"}


class Interpreter:
    """Use it inside `decimal.localcontext(numbers.EXACT)`."""

    def __init__(self, rules: Rules, tables: Mapping[str, Table], checking: bool = False) -> None:
        self.rules, self.tables, self.checking = rules, tables, checking
        self.lets = Lets(rules.let)
        self._sources: dict[str, Source] = {}
        self._named: dict[str, Value | Cells | Fault] = dict(self.lets.faults)

    def source(self, stage: str) -> Source:
        if stage not in self.tables:
            raise Fault(
                f"`{clipped(stage)}` is not this stage or one that it comes after.",
                hint(stage, self.tables, "stages that can be read"),
            )
        if stage not in self._sources:
            self._sources[stage] = Source(stage, self.tables[stage], self.checking)
        return self._sources[stage]

    def let(self, name: str) -> Value | Cells:
        if name not in self._named:
            expression = self.lets.parsed[name]
            try:
                self._named[name] = _Walk(self, expression).anything(expression.tree)
            except Fault as fault:
                self._named[name] = fault
        if isinstance(found := self._named[name], Fault):
            raise found.at(("let", name))
        return found

    def value(self, source: str, path: Path, truths: bool = False) -> Value:
        try:
            expression = parse(source)
            self.lets.extent(expression)
            value = _Walk(self, expression).value(expression.tree)
            return as_truths(value) if truths else value
        except Fault as fault:
            raise fault.at(path) from None

    def gate(self, name: str) -> Value:
        value = self.value(self.rules.gates[name], ("gates", name), truths=True)
        if value.frame.size > 1:
            over = f" (over {listed(value.frame.axes)})" if value.frame.axes else ""
            raise Fault(
                f"A gate is one true or false, but this gives {value.frame.size:,}{over}.",
                "Wrap it in all(...) or any(...), or reduce its operands, as with mean(...).",
            ).at(("gates", name))
        return value


class _Walk:
    """The evaluation of one expression."""

    def __init__(self, interpreter: Interpreter, expression: Expression) -> None:
        self.interpreter, self.text = interpreter, expression.text

    def value(self, node: ast.expr) -> Value:
        found = self.anything(node)
        if isinstance(found, Cells):
            example = next(iter(found.source.table.metrics), "state")
            raise Fault(
                f"`{self.text(node)}` is a set of cells, not a value.",
                f"Read something from it, as in {self.text(node)}.{example}.",
            )
        return found

    def anything(self, node: ast.expr) -> Value | Cells:
        text = self.text(node)
        match node:
            case ast.Constant(None) | ast.Name("null"):
                raise Fault(f"`{text}` is not a value.", "finite(x) tests for a missing value.")
            case ast.Constant(item):
                return constant(item, text)
            case ast.Name(name):
                return self._name(name)
            case ast.Attribute() | ast.Subscript():
                return self._read(node)
            case ast.Call():
                return self._call(node)
            case ast.UnaryOp(ast.Not(), operand):
                return elementwise.logical("not", [self.value(operand)], text)
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as item)):
                return constant(-item, text)
            case ast.UnaryOp(op, operand):
                return elementwise.signed(OPERATORS[type(op)], self.value(operand), text)
            case ast.BinOp(left, op, right):
                first, second = each(self.value, [left, right])
                return elementwise.arithmetic(OPERATORS[type(op)], first, second, text)
            case ast.BoolOp(op, operands):
                return elementwise.logical(OPERATORS[type(op)], each(self.value, operands), text)
            case ast.IfExp(test, yes, no):
                condition, first, second = each(self.value, [test, yes, no])
                return elementwise.choose(condition, first, second, text)
            case ast.Compare():
                return self._compare(node)
        raise Fault(
            f"`{text}` is not a value.", "A list can stand in cells(...), after by= or after `in`."
        )

    def _name(self, name: str) -> Value | Cells:
        rules = self.interpreter.rules
        if name in WORDS:
            return constant(WORDS[name], name)
        if name in rules.let:
            return self.interpreter.let(name)
        source = self.interpreter.source(rules.stage)
        advice = hint(name, rules.let, "names under `let`")
        if name in FUNCTIONS:
            advice = f"Call it: {name}(...)."
        elif name in rules.gates:
            advice = "A gate cannot name another; move the shared part under `let`."
        elif name in (*source.table.metrics, "state") or source.has_parameter(name):
            advice = f"Did you mean cells().{name}?"
        elif not advice.startswith("Did"):
            advice += f" Text takes quotes: {spelled(name)}."
        raise Fault(f"`{clipped(name)}` is not defined.", advice)

    def _read(self, node: ast.expr) -> Value:
        parts: list[str] = []
        base = node
        while isinstance(base, (ast.Attribute, ast.Subscript)):
            match base:
                case ast.Attribute(_, part) | ast.Subscript(_, ast.Constant(str(part))):
                    parts.insert(0, part)
                case _:
                    raise Fault(
                        f"`{self.text(base)}` indexes with something other than a quoted name.",
                        "Filter with cells(...). Gates read no lists: make the item a metric.",
                    )
            base = base.value
        cells = self.anything(base)
        if not isinstance(cells, Cells):
            raise Fault(
                f"`{self.text(base)}` is a value, so it has no `{clipped(parts[0])}`.",
                "Only cells(...) has names to read.",
            )
        return cells.read(".".join(parts), self.text(node))

    def _compare(self, node: ast.Compare) -> Value:
        text, nodes = self.text(node), [node.left, *node.comparators]
        ops = [OPERATORS[type(op)] for op in node.ops]
        if "in" in ops or "not in" in ops:
            if len(ops) > 1 or not isinstance(nodes[1], (ast.List, ast.Tuple)):
                raise Fault(f"`{text}` needs one list after `in`.", 'Write x in ["a", "b"].')
            operand, *options = each(self.value, [node.left, *nodes[1].elts])
            return elementwise.member(ops[0], operand, options, text)
        sides = each(self.value, nodes)
        if len(ops) == 1:
            return elementwise.compare(ops[0], sides[0], sides[1], text)

        def step(at: int) -> Value:
            part = f"{self.text(nodes[at])} {ops[at]} {self.text(nodes[at + 1])}"
            return elementwise.compare(ops[at], sides[at], sides[at + 1], part)

        return elementwise.logical("and", each(step, range(len(ops))), text)

    def _call(self, node: ast.Call) -> Value | Cells:
        text = self.text(node)
        name = node.func.id if isinstance(node.func, ast.Name) else self.text(node.func)
        if name not in FUNCTIONS:
            meant = name.rpartition(".")[2].removeprefix("is")
            advice = hint(_SYNONYMS.get(meant, meant), FUNCTIONS, "functions")
            raise Fault(f"`{clipped(name)}` is not a function of the gate language.", advice)
        if name == "cells":
            return self._cells(node)
        given = self._arguments(name, node)
        if name in _BY_ELEMENT:
            return _BY_ELEMENT[name](self.value(given["x"]), text)

        def argument(key: str) -> Any:
            if key == "by":
                return self._axes(given[key])
            if name == "count" and key == "x":
                found = self.anything(given[key])
                return found.marks(self.text(given[key])) if isinstance(found, Cells) else found
            return self.value(given[key])

        made = dict(zip(given, each(argument, given), strict=True))
        confidence = (
            Confidence.checked(made["level"], made.get("sides")) if name in BOUNDS else None
        )
        return reduce(name, made["x"], made.get("by", ()), text, confidence)

    def _arguments(self, name: str, node: ast.Call) -> dict[str, ast.expr]:
        needed = ["x", "level"] if name in BOUNDS else ["x"]
        optional = ["by"] * (name in REDUCERS) + ["sides"] * (name in BOUNDS)
        usage = f"Write {name}({', '.join([*needed, *(f'{key}=...' for key in optional)])})."
        if len(node.args) > len(needed):
            if name in ("min", "max"):
                usage += " To choose between two values, write `a if a < b else b`."
            raise Fault(f"`{self.text(node)}` has too many arguments.", usage)
        given = dict(zip(needed, node.args, strict=False))
        for keyword in node.keywords:
            if keyword.arg is None or keyword.arg not in (*needed[1:], *optional):
                raise Fault(f"{name} takes no `{keyword.arg or '**'}`.", usage)
            if keyword.arg in given:
                raise Fault(f"`{self.text(node)}` gives `{keyword.arg}` twice.", usage)
            given[keyword.arg] = keyword.value
        if lacking := [key for key in needed if key not in given]:
            raise Fault(f"`{self.text(node)}` lacks its `{lacking[0]}`.", usage)
        return given

    def _axes(self, node: ast.expr) -> list[str]:
        given = self._literal(node)
        axes = given if isinstance(given, list) else [given]
        if not all(isinstance(axis, str) for axis in axes) or len(set(axes)) < len(axes):
            raise Fault(f"`by={self.text(node)}` does not name each axis once.", 'Write by=["a"].')
        return axes

    def _literal(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(item):
                return item
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as item)):
                return -item
            case ast.List(items) | ast.Tuple(items):
                return each(self._literal, items)
            case ast.Dict(keys, items):
                names = [key and self._literal(key) for key in keys]
                if all(isinstance(name, str) for name in names) and len(set(names)) == len(names):
                    return dict(zip(names, each(self._literal, items), strict=True))
            case ast.Name(name) if name in WORDS:
                return WORDS[name]
            case ast.Name(name) if name not in self.interpreter.rules.let:
                raise Fault(f"`{clipped(name)}` is not defined.", f"Did you mean {spelled(name)}?")
            case ast.Name() if (named := self.value(node)).op == "constant":
                return named.items[0]
        raise Fault(
            f"`{self.text(node)}` is not written out.",
            "Levels and axes are plain numbers, quoted text, booleans, or lists of them.",
        )

    def _cells(self, node: ast.Call) -> Cells:
        usage = 'Write cells(key=level, other=[level, level], stage="earlier").'
        if node.args:
            raise Fault(f"`{self.text(node)}` has a filter without a key.", usage)
        stages, pairs = [], []
        literals = each(lambda keyword: self._literal(keyword.value), node.keywords)
        for keyword, given in zip(node.keywords, literals, strict=True):
            if keyword.arg == "stage":
                if not (isinstance(keyword.value, ast.Constant) and isinstance(given, str)):
                    raise Fault(
                        "`stage=` takes one stage's name, in quotes.",
                        'For a parameter called stage, write cells(**{"stage": level}).',
                    )
                stages.append(given)
            elif keyword.arg is not None:
                pairs.append((keyword.arg, given))
            elif isinstance(given, dict):
                pairs += given.items()
            else:
                raise Fault(f"`{self.text(node)}` has no mapping after **.", usage)
        filters = {key: given if isinstance(given, list) else [given] for key, given in pairs}
        if len(filters) < len(pairs) or len(stages) > 1:
            raise Fault(f"`{self.text(node)}` gives a key twice.", usage)
        stage = stages[0] if stages else self.interpreter.rules.stage
        return self.interpreter.source(stage).cells(filters)
