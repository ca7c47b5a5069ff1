"""The operations that work element by element."""

from __future__ import annotations

import decimal
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ledger import limits
from ledger.gates import numbers
from ledger.gates.rules import Fault, each
from ledger.gates.values import (
    DEFECTS,
    DROPPED,
    GAPS,
    UNKNOWN,
    Dropped,
    Gap,
    Kind,
    Missing,
    Unknown,
    Value,
    Wrong,
    aligned,
    as_numbers,
    as_truths,
    gravest,
    require_computable,
    spread,
)

Function = Callable[..., Any]
Form = Callable[[Value], list[Any]]

_items: Form = operator.attrgetter("items")
_decimals: Form = operator.attrgetter("decimals")
_settled: Form = operator.attrgetter("settled")
_DIVISIONS = ("/", "//", "%")
_ARITHMETIC: dict[str, Function] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": numbers.divide,
    "//": numbers.floor_divide,
    "%": numbers.remainder,
    "**": numbers.power,
}
_SIGNS: dict[str, Function] = {"negative": operator.neg, "positive": operator.pos, "abs": abs}
COMPARISONS: dict[str, Function] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def failure(error: ArithmeticError, text: str) -> Missing:
    if isinstance(error, (OverflowError, decimal.Overflow)):
        return Missing(f"{text} overflows")
    by_zero = isinstance(error, ZeroDivisionError)
    return Missing(f"{text} {'divides by zero' if by_zero else 'is undefined'}")


def bounded(items: list[Any], text: str) -> list[Any]:
    """`items`, with a gap for each number that no float could hold."""
    decimals = [item for item in items if type(item) is decimal.Decimal]
    if not decimals or max(max(decimals), -min(decimals)) <= numbers.LARGEST:
        return items
    gap = failure(OverflowError(), text)
    return [x if type(x) in GAPS or abs(x) <= numbers.LARGEST else gap for x in items]


def _mapped(
    op: str,
    text: str,
    kind: Kind,
    function: Function,
    operands: Sequence[Value],
    form: Form = _items,
) -> Value:
    frame, links = aligned(operands)
    types = frozenset[type]().union(*(operand.types for operand in operands))
    rounded = kind != "boolean" and any(operand.rounded for operand in operands)
    result = Value(text, frame, [], kind, op, operands, links, rounded=rounded)
    if not types & DEFECTS and any(operand.types == {Unknown} for operand in operands):
        result.items = [UNKNOWN] * frame.size
        return result
    columns = [spread(form(operand), link) for operand, link in zip(operands, links, strict=True)]

    def careful(*items: Any) -> Any:
        for item in items:
            if type(item) in GAPS:
                return gravest(items)
        try:
            return function(*items)
        except ArithmeticError as error:
            return failure(error, text)

    try:
        result.items = list(map(careful if types & GAPS else function, *columns))
    except ArithmeticError:
        result.items = list(map(careful, *columns))
    return result


def arithmetic(op: str, left: Value, right: Value, text: str) -> Value:
    operands = left, right = each(as_numbers, [left, right])
    if right.frame.size == 1 and not right.types & GAPS and not right.from_cells:
        if op in _DIVISIONS and not right.items[0]:
            raise Fault(f"`{text}` divides by zero.")
        if op == "**" and abs(right.items[0]) > limits.EXPONENT:
            raise Fault(f"The exponent in `{text}` is past the limit of {limits.EXPONENT:,}.")
    exact = _ARITHMETIC[op]
    function: Function = exact
    rounded = left.rounded or right.rounded
    whole = op not in ("/", "**") and left.whole and right.whole and not rounded
    if op in ("+", "-") and rounded:
        function = lambda a, b: numbers.cancelled(exact(a, b), a)  # noqa: E731
    elif op in ("//", "%") and rounded:
        function = lambda a, b: exact(numbers.settled(a), numbers.settled(b))  # noqa: E731
    result = _mapped(op, text, "number", function, operands, _items if whole else _decimals)
    result.rounded |= op in ("/", "**")
    result.items = bounded(result.items, text)
    if op in _DIVISIONS and Unknown in left.types and 0 in right.items:
        gap, divisors = failure(ZeroDivisionError(), text), spread(right.items, result.links[1])
        result.items = [gap if b == 0 else x for x, b in zip(result.items, divisors, strict=True)]
    return result


def signed(op: str, operand: Value, text: str) -> Value:
    return _mapped(op, text, "number", _SIGNS[op], [as_numbers(operand)])


def sqrt(operand: Value, text: str) -> Value:
    result = _mapped("sqrt", text, "number", numbers.sqrt, [as_numbers(operand)], _decimals)
    result.rounded = True
    return result


def common_form(operands: Sequence[Value]) -> Form:
    """The form in which these values' items compare rightly with each other."""
    if any(operand.rounded for operand in operands):
        return _settled
    return _items if all(operand.native for operand in operands) else _decimals


def _equality(left: Value, right: Value, text: str) -> Function:
    """Text that meets a number is an error in a result, but only another level in a parameter."""
    kinds = {left.kind, right.kind}
    if "text" in kinds and kinds & {"number", "boolean"}:
        raise Fault(
            f"`{text}` compares text with {'a number' if 'number' in kinds else 'a boolean'}.",
            "Text takes quotes; numbers and booleans take none.",
        )
    for read, other in ((left, right), (right, left)):
        if read.reading and other.op == "constant":
            read.reading.require_possible(other.items[0])
    types = (left.types | right.types) - GAPS
    levels = any(side.reading and side.reading.owner == "params" for side in (left, right))
    if levels or str not in types or types == {str}:
        return operator.eq
    mixed = Wrong(f"{text} compares text with a number")
    return lambda a, b: a == b if (type(a) is str) == (type(b) is str) else mixed


def compare(op: str, left: Value, right: Value, text: str) -> Value:
    function = COMPARISONS[op]
    if op not in ("==", "!="):
        left, right = each(as_numbers, [left, right])
    elif (equal := _equality(left, right, text)) is not operator.eq:
        function = equal if op == "==" else lambda a, b: _negated(equal(a, b))
    return _mapped(op, text, "boolean", function, [left, right], common_form([left, right]))


def _negated(item: Any) -> Any:
    return item if isinstance(item, Gap) else not item


def member(op: str, operand: Value, options: Sequence[Value], text: str) -> Value:
    """`x in [a, b]` and `x not in [a, b]`."""
    if not options:
        raise Fault(f"`{text}` lists nothing.", "List at least one value.")
    tests = each(lambda option: compare("==", operand, option, text), options)
    found = logical("or", tests, text)
    items = found.items if op == "in" else list(map(_negated, found.items))
    frame, links = aligned([operand, *options])
    return Value(text, frame, items, "boolean", op, [operand, *options], links)


def logical(op: str, operands: Sequence[Value], text: str) -> Value:
    """No short cut: a gap on either side of `and` or `or` is a gap in the result."""
    functions: dict[str, Function] = {
        "not": operator.not_,
        "and": operator.and_ if len(operands) == 2 else lambda *truths: all(truths),
        "or": operator.or_ if len(operands) == 2 else lambda *truths: any(truths),
    }
    return _mapped(op, text, "boolean", functions[op], each(as_truths, operands))


def choose(test: Value, yes: Value, no: Value, text: str) -> Value:
    kinds = {yes.kind, no.kind} - {"any"}
    if len(kinds) == 2 and "text" in kinds:
        raise Fault(f"Only one side of `{text}` is text.", "Give both sides the same type.")
    kind: Kind = (
        "number" if len(kinds) == 2 else "any" if "any" in (yes.kind, no.kind) else yes.kind
    )
    if Unknown in test.types:  # the results could choose either side
        each(require_computable, [side for side in (yes, no) if side.types != {Dropped}])
    operands = [as_truths(test), yes, no]
    frame, links = aligned(operands)
    columns = [spread(operand.items, link) for operand, link in zip(operands, links, strict=True)]
    items = [a if c is True else b if c is False else c for c, a, b in zip(*columns, strict=True)]
    if len(kinds) == 2:
        items = [int(item) if type(item) is bool else item for item in items]
    return Value(text, frame, items, kind, "if", operands, links, rounded=yes.rounded or no.rounded)


def finite(operand: Value, text: str) -> Value:
    operand = as_numbers(operand)
    items = [type(x) is not Missing and (x if type(x) in GAPS else True) for x in operand.items]
    result = operand.derived("finite", text, items, "boolean")
    result.rounded = False
    return result


def available(operand: Value, text: str) -> Value:
    items = operand.items
    if Missing in operand.types:
        items = [DROPPED if type(item) is Missing else item for item in items]
    result = operand.derived("available", text, items, operand.kind)
    result.reading = operand.reading
    return result


def last_finite(operand: Value, text: str) -> Value:
    reading = operand.reading
    if reading is None or reading.owner != "metrics" or operand.op != "read":
        raise Fault(
            f"last_finite reads a metric, and `{operand.text}` is not one.",
            "Apply it to each metric first, as in last_finite(cells().loss).",
        )
    items = list(operand.items)
    for position, row in enumerate(reading.cells.rows):
        if type(items[position]) is Missing and row.state in ("nonfinite", "timeout"):
            last = (row.last_finite or {}).get(reading.name)
            if isinstance(last, int) or (isinstance(last, float) and math.isfinite(last)):
                items[position] = last
    return Value(text, operand.frame, items, "any", "last_finite", reading=reading)
