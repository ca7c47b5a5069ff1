"""The operations that turn each group of elements into one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from ledger.gates import numbers
from ledger.gates.elementwise import bounded, failure
from ledger.gates.frames import gathered
from ledger.gates.levels import spelled
from ledger.gates.rules import Fault, listed
from ledger.gates.values import (
    DROPPED,
    GAPS,
    Kind,
    Missing,
    Value,
    Wrong,
    as_numbers,
    as_truths,
    gravest,
)

BOUNDS = ("lower_bound", "upper_bound")
REDUCERS = ("all", "any", "count", "sum", "mean", "median", "std", "min", "max", "same", *BOUNDS)
_SPREADS = ("std", *BOUNDS)
_HIGHEST_LEVEL = 0.999999999


@dataclass(frozen=True)
class Confidence:
    level: float
    sides: int

    @classmethod
    def checked(cls, level: Value, sides: Value | None) -> Confidence:
        if level.from_cells or level.kind != "number" or level.types & GAPS:
            raise Fault(f"The level `{level.text}` is not a fixed number.", "Write, say, 0.95.")
        number = numbers.exact(level.items[0])
        if not 0.5 <= float(number) <= _HIGHEST_LEVEL:
            meant = number / 100 if 50 <= number < 100 else 1 - number if 0 < number < 1 else 1
            raise Fault(
                f"The level `{level.text}` is not between 0.5 and {_HIGHEST_LEVEL}.",
                f"Did you mean {float(meant)}?" if 0.5 < meant < 1 else "Write, say, 0.95.",
            )
        if sides and (
            sides.op != "constant" or sides.types != {int} or sides.items[0] not in (1, 2)
        ):
            raise Fault(f"`sides={sides.text}` is neither 1 nor 2.")
        return cls(float(number), sides.items[0] if sides else 1)

    def interval(self, op: str, values: Sequence[Any], rounded: bool) -> tuple[Decimal, Any]:
        """The bound, and its interval for JSON."""
        probability = 1 - (1 - numbers.exact(self.level)) / self.sides
        mean = numbers.mean(values, rounded)
        width = numbers.half_width(values, float(probability))
        return mean - width if op == "lower_bound" else mean + width, {
            "mean": float(mean),
            "lower": float(mean - width) if op == "lower_bound" or self.sides == 2 else None,
            "upper": float(mean + width) if op == "upper_bound" or self.sides == 2 else None,
            "level": self.level,
            "n": len(values),
        }


def _require_one_axis(op: str, operand: Value, result: Value) -> None:
    reduced = [axis for axis in operand.frame.axes if axis not in result.frame.columns]
    if len(reduced) > 1:
        kept = [axis for axis in operand.frame.axes if axis != reduced[-1]]
        raise Fault(
            f"`{result.text}` would pool {listed(reduced)}; {op} reduces exactly one axis.",
            f"Add by={spelled(kept)}, or average first with mean(x, by={spelled(reduced[-1:])}).",
        )
    if not reduced or min(map(len, result.groups or ())) < 2:
        raise Fault(
            f"`{result.text}` has a single value {'in a group ' * (result.frame.size > 1)}"
            f"to work on; {op} needs at least two.",
            "Give it an axis to reduce, such as several seeds.",
        )


def _prepared(op: str, operand: Value, text: str) -> tuple[Value, list[Any], Callable[..., Any]]:
    """The operand in the type that `op` takes, its items in the form needed, and the function."""
    if op in ("all", "any"):
        operand = as_truths(operand)
        return operand, operand.items, all if op == "all" else any
    if op == "same":
        return operand, operand.comparable, lambda items: items.count(items[0]) == len(items)
    if op == "count":
        if operand.kind == "boolean":
            raise Fault(
                f"`{text}` would count false as well as true.",
                f"Did you mean sum({operand.text})?",
            )
        refusal = Wrong(f"{text} refuses booleans; sum counts the true ones")
        return operand, operand.items, lambda xs: refusal if bool in map(type, xs) else len(xs)
    operand = as_numbers(operand)
    if op in ("min", "max", "median"):
        items = operand.items if operand.native else operand.decimals
        if op == "median":
            return operand, items, numbers.median
        return operand, items, lambda items: +(min if op == "min" else max)(items)
    items = operand.items if operand.whole and not operand.rounded else operand.decimals
    if op in _SPREADS:
        return operand, items, numbers.std
    function = numbers.total if op == "sum" else numbers.mean
    return operand, items, lambda items: function(items, operand.rounded)


def reduce(
    op: str, operand: Value, by: Sequence[str], text: str, confidence: Confidence | None = None
) -> Value:
    operand, items, function = _prepared(op, operand, text)
    frame, groups = operand.frame.grouped(by, operand.text)
    kind: Kind = "boolean" if op in ("all", "any", "same") else "number"
    result = Value(text, frame, [], kind, op, [operand], groups=groups)
    if kind == "number" and op != "count":
        result.rounded = operand.rounded or op in ("mean", *_SPREADS)
    if op in _SPREADS:
        _require_one_axis(op, operand, result)
    has_gaps = bool(operand.types & GAPS)

    def reduced(position: int, members: list[Any]) -> Any:
        if has_gaps:
            members = [item for item in members if item is not DROPPED]
            if not members:
                return Missing(f"{operand.text} has no value left")
            if not GAPS.isdisjoint(map(type, members)):
                return gravest(members)
        if op in _SPREADS and len(members) < 2:
            return Missing(f"{operand.text} has one value left, and {op} needs two")
        try:
            if confidence is None:
                return function(members)
            bound, result.intervals[position] = confidence.interval(op, members, operand.rounded)
        except ArithmeticError as error:
            return failure(error, text)
        return bound

    result.items = [
        reduced(position, items if len(groups) == 1 else gathered(items, members))
        for position, members in enumerate(groups)
    ]
    result.items = bounded(result.items, text)
    return result
