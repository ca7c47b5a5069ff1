"""Gates in plain words, so that an author can see whether they say what was meant."""

from __future__ import annotations

import ast

from ledger.gates.rules import Fault, Rules, clipped
from ledger.gates.syntax import OPERATORS, Expression, Lets, parse

_RELATIONS = {
    "<": "is below",
    "<=": "is at most",
    ">": "is above",
    ">=": "is at least",
    "==": "is",
    "!=": "is not",
    "in": "is one of",
    "not in": "is none of",
}
_PHRASES = {
    "all": "in every case, {}",
    "any": "in at least one case, {}",
    "same": "{} is the same throughout",
    "finite": "{} is finite",
    "count": "the number of {}",
    "sum": "the sum of {}",
    "mean": "the mean of {}",
    "median": "the median of {}",
    "std": "the standard deviation of {}",
    "min": "the lowest {}",
    "max": "the highest {}",
    "abs": "the absolute value of {}",
    "sqrt": "the square root of {}",
    "available": "{} where available",
    "last_finite": "the last finite {}",
}


def describe(rules: Rules) -> dict[str, str]:
    """Each gate as a sentence; one that cannot be parsed stays as it was written."""
    lets, described = Lets(rules.let), {}
    for name, source in rules.gates.items():
        try:
            expression = parse(source)
            uses = lets.extent(expression).uses
        except Fault:
            described[name] = source
            continue
        meanings = [
            f"{used} is {_words(meaning, meaning.tree)}"
            for used, meaning in lets.parsed.items()
            if used in uses and used not in lets.faults
        ]
        here = f" (here {'; '.join(meanings)})" if meanings else ""
        described[name] = clipped(_words(expression, expression.tree) + here, 2_000)
    return described


def _words(expression: Expression, node: ast.expr) -> str:
    def say(inner: ast.expr) -> str:
        return _words(expression, inner)

    def enclosed(inner: ast.expr) -> str:
        match inner:
            case ast.BoolOp() | ast.IfExp() | ast.Call(ast.Name("all" | "any")):
                return f"({say(inner)})"
        return say(inner)

    def term(inner: ast.expr) -> str:
        return f"({say(inner)})" if isinstance(inner, (ast.BinOp, ast.Compare)) else enclosed(inner)

    match node:
        case ast.BoolOp(op, operands):
            return f" {OPERATORS[type(op)]} ".join(map(enclosed, operands))
        case ast.UnaryOp(ast.Not(), operand):
            return f"it is false that {enclosed(operand)}"
        case ast.BinOp(left, op, right):
            return f"{term(left)} {OPERATORS[type(op)]} {term(right)}"
        case ast.IfExp(test, yes, no):
            return f"{enclosed(yes)} if {enclosed(test)}, otherwise {enclosed(no)}"
        case ast.Compare(left, ops, rights):
            return " and ".join(
                f"{enclosed(a)} {_RELATIONS[OPERATORS[type(op)]]} {enclosed(b)}"
                for a, op, b in zip([left, *rights], ops, rights, strict=False)
            )
        case ast.Attribute(ast.Call(ast.Name("cells"), _, filters) as cells, name):
            return f"{name} of {say(cells)}" if filters else name
        case ast.Call(ast.Name("cells"), _, filters):
            levels = ", ".join(f"{f.arg or ''} {expression.text(f.value)}".strip() for f in filters)
            return f"the cells with {levels}" if levels else "all cells"
        case ast.Call(ast.Name(name), [operand, *others], keywords):
            options = {keyword.arg: keyword.value for keyword in keywords}
            inner = say(operand) if name in ("all", "any") else term(operand)
            if name in _PHRASES:
                return _PHRASES[name].format(inner) + _for_each(expression, options.get("by"))
            if name in ("lower_bound", "upper_bound"):
                level = _percent(expression, others[0] if others else options.get("level", node))
                two = "sides" in options and expression.text(options["sides"]) == "2"
                end = name.removesuffix("_bound")
                bound = f"{end} end of the two-sided {level} t interval"
                bound = bound if two else f"one-sided {level} {end} t bound"
                return (
                    f"the {bound} on the mean of {inner}{_for_each(expression, options.get('by'))}"
                )
    return expression.text(node)


def _percent(expression: Expression, level: ast.expr) -> str:
    if isinstance(level, ast.Constant) and isinstance(level.value, float):
        return f"{level.value * 100:.10g}%"
    return expression.text(level)


def _for_each(expression: Expression, by: ast.expr | None) -> str:
    if by is None:
        return ""
    axes = by.elts if isinstance(by, (ast.List, ast.Tuple)) else [by]
    names = [expression.text(axis).strip("\"'") for axis in axes]
    return f" for each {' and '.join(names)}" if names else ""
