"""Parse expressions, and refuse what is outside the language or past its limits."""

from __future__ import annotations

import ast
import keyword
import math
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ledger import limits
from ledger.gates.rules import Fault, Rules, clipped, each, listed

WORDS = {"true": True, "false": False, "null": None}
OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.In: "in",
    ast.NotIn: "not in",
    ast.And: "and",
    ast.Or: "or",
    ast.Not: "not",
    ast.USub: "negative",
    ast.UAdd: "positive",
}
_NODES = (
    *(ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.List, ast.Tuple),
    *(ast.Dict, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp),
)
_INSTEAD: dict[type, str] = {
    ast.BitAnd: "Write `and`; it works by element.",
    ast.BitOr: "Write `or`; it works by element.",
    ast.Invert: "Write `not`; it works by element.",
    ast.BitXor: "Write ** for a power.",
    ast.Is: "Write ==, or finite(x) to test for a missing value.",
    ast.IsNot: "Write !=, or finite(x) to test for a missing value.",
    ast.GeneratorExp: "No loop is needed: operators work by element, as in all(a.x > b.x).",
    ast.ListComp: "No loop is needed: operators work by element, as in all(a.x > b.x).",
}
_SLIPS = {
    r"[“”‘’]": 'Write straight quotes, as in "ok".',
    r"[≥≤≠−×–]|=>|=<|<>": "The operators are + - * / ** < <= > >= == !=.",
    r"&&|\|\||!(?!=)|\b(AND|OR|NOT)\b": "Write `and`, `or` and `not`.",
    rf"\.({'|'.join(keyword.kwlist)})\b": 'Read a name that Python reserves as x["lambda"].',
    rf"\b({'|'.join(keyword.kwlist)}|\w+[-./]\w+) *=(?!=)": (
        'Write == to compare, or cells(**{"lambda": 1}) to filter on a name that Python refuses.'
    ),
    r"\d *%": "Write a plain number, without %.",
    r"^[^(]*[^=<>!(]=[^=]|\) *=[^=]|\.\w+ *=[^=]": "Write == to compare.",
}


def _children(node: ast.AST) -> Iterator[ast.expr]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.keyword):
            yield child.value
        elif isinstance(child, ast.expr):
            yield child


@dataclass(frozen=True)
class Expression:
    tree: ast.expr
    line: bytes

    def text(self, node: ast.expr) -> str:
        """As written, since `ast.unparse` differs between versions of Python."""
        return clipped(self.line[node.col_offset : node.end_col_offset].decode())

    def terms(self) -> Iterator[tuple[ast.expr, int, int]]:
        """Each node, bar function names, with its depth and how often it is used."""
        pending = [(self.tree, 1, 1)]
        while pending:
            node, depth, times = term = pending.pop()
            yield term
            if isinstance(node, _NODES):
                named = isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
                twice = node.comparators[:-1] if isinstance(node, ast.Compare) else []  # a < x < b
                for child in reversed(list(_children(node))[1 if named else 0 :]):
                    pending.append((child, depth + 1, times * (2 if child in twice else 1)))

    def _require_allowed(self, node: ast.expr) -> None:
        operators = getattr(node, "ops", [node.op] if hasattr(node, "op") else [])
        refused = [op for op in operators if type(op) not in OPERATORS]
        if refused or not isinstance(node, _NODES):
            advice = _INSTEAD.get(type(refused[0] if refused else node))
            raise Fault(f"`{self.text(node)}` is not part of the gate language.", advice)
        if isinstance(node, ast.Constant) and not _is_plain(node.value):
            raise Fault(f"`{self.text(node)}` is not a finite number, a boolean or text.")


def _is_plain(constant: Any) -> bool:
    if isinstance(constant, int):
        return constant.bit_length() <= 1024
    if isinstance(constant, float):
        return math.isfinite(constant)
    return constant is None or isinstance(constant, str)


def parse(source: str) -> Expression:
    if len(source) > limits.EXPRESSION_CHARACTERS:
        raise Fault(
            f"The expression is past the limit of {limits.EXPRESSION_CHARACTERS:,} characters.",
            "Name its parts under `let`.",
        )
    line = re.sub(r"\s*[\r\n]\s*", " ", source.replace("\xa0", " ").strip())
    if not line:
        raise Fault("The expression is empty.")
    try:
        with warnings.catch_warnings(action="ignore"):
            expression = Expression(ast.parse(line, mode="eval").body, line.encode())
    except SyntaxError as error:
        advice = next((text for slip, text in _SLIPS.items() if re.search(slip, line)), None)
        place = f" at character {error.offset}" if error.offset else ""
        raise Fault(f"`{clipped(line)}` cannot be read{place}: {error.msg}.", advice) from None
    except (ValueError, RecursionError, MemoryError):
        raise Fault("The expression is nested too deeply, or is not plain text.") from None
    # Lines are joined, here or by YAML, so a comment would swallow the clauses after it.
    if b"#" in expression.line[expression.tree.end_col_offset :]:
        raise Fault("An expression cannot hold a comment.", "Put the comment above its key.")
    each(expression._require_allowed, (node for node, _, _ in expression.terms()))
    return expression


@dataclass(frozen=True)
class Extent:
    depth: int
    terms: int
    uses: frozenset[str]


class Lets:
    """The parsed `let` expressions. They may name each other in any order, but not in a circle."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self.parsed: dict[str, Expression] = {}
        self.faults: dict[str, Fault] = {}
        self._extents: dict[str, Extent] = {}
        for name, source in sources.items():
            try:
                self.parsed[name] = parse(source)
            except Fault as fault:
                self.faults[name] = fault
        for name in self.parsed:
            self._measure(name, ())

    def _measure(self, name: str, trail: tuple[str, ...]) -> None:
        if name in self._extents or name in self.faults:
            return
        if name in trail:
            circle = listed(trail[trail.index(name) + 1 :])
            through = f", through {circle}" if circle else ""
            self.faults[name] = Fault(f"`{name}` is defined by itself{through}.")
        elif len(trail) > limits.EXPRESSION_DEPTH:
            self.faults[trail[0]] = _too_large()
        else:
            try:
                self._extents[name] = self.extent(self.parsed[name], (*trail, name))
            except Fault as fault:
                self.faults[name] = fault

    def extent(self, expression: Expression, trail: tuple[str, ...] = ()) -> Extent:
        """Refuses an expression that is too large, which bounds every later walk over it."""
        deepest, terms, uses = 0, 0, set[str]()
        for node, depth, times in expression.terms():
            terms += times
            if isinstance(node, ast.Name) and node.id in self.parsed:
                self._measure(node.id, trail)
                if trail and trail[0] in self.faults and node.id not in self.faults:
                    raise self.faults[trail[0]]
                inner = self._extents.get(node.id, Extent(0, 0, frozenset()))
                depth, terms = depth + inner.depth, terms + times * inner.terms
                uses |= {node.id, *inner.uses}
            deepest = max(deepest, depth)
        if deepest > limits.EXPRESSION_DEPTH or terms > limits.EXPRESSION_TERMS:
            raise _too_large()
        return Extent(deepest, terms, frozenset(uses))


def _too_large() -> Fault:
    return Fault(
        "With its `let` names written out, the expression is past the limit of "
        f"{limits.EXPRESSION_DEPTH} levels or {limits.EXPRESSION_TERMS:,} terms.",
        "Use a reducer, or split it into several gates.",
    )


def stages_read(rules: Rules) -> list[str]:
    """The other stages that `cells(stage=...)` names, in the expressions that can be parsed."""
    stages = []
    for _, source in rules.expressions():
        try:
            terms = list(parse(source).terms())
        except Fault:
            continue
        for node, _, _ in terms:
            match node:
                case ast.Call(ast.Name("cells"), _, keywords):
                    for argument in keywords:
                        match argument:
                            case ast.keyword("stage", ast.Constant(str(stage))):
                                stages.append(stage)
    return [stage for stage in dict.fromkeys(stages) if stage != rules.stage]
