"""From the elements that fail a gate back to the cells behind them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from ledger.gates.reading import Source
from ledger.gates.values import DEFECTS, DROPPED, GAPS, Value

Blamed = dict[Source, dict[int, Any]]
"""For each stage, the reason that each of its rows is blamed for."""


def odd_ones(operand: Value, members: Iterable[int]) -> list[int]:
    """The members that differ from the commonest value."""
    items = operand.comparable
    members = [member for member in members if type(items[member]) not in GAPS]
    common = Counter(items[member] for member in members).most_common(1)
    return [member for member in members if items[member] != common[0][0]]


def _responsible(value: Value, position: int, members: Sequence[int]) -> Sequence[int]:
    """The members that account for one element of a reducer."""
    operand, item = value.operands[0], value.items[position]
    items = operand.items
    if type(item) in GAPS:
        return [member for member in members if type(items[member]) in DEFECTS] or members
    if value.op == "same" and not item:
        return odd_ones(operand, members)
    if value.op in ("min", "max"):
        form = items if operand.native else operand.decimals
        return [member for member in members if form[member] == item]
    if operand.types & GAPS:
        return [member for member in members if items[member] is not DROPPED]
    return members


def _followed(value: Value, position: int) -> Iterable[tuple[int, int]]:
    """The operands, with their positions, that account for one element."""
    places = [
        (n, position if link is None else link[position]) for n, link in enumerate(value.links)
    ]
    if value.op == "if":
        test = value.operands[0].items[places[0][1]]
        if type(test) is not bool:
            return places[:1]
        side = 1 if test else 2
        return [places[side if value.operands[side].from_cells else 0]]
    if type(value.items[position]) in GAPS:
        gaps = [(n, at) for n, at in places if type(value.operands[n].items[at]) in DEFECTS]
        if gaps:
            return gaps
    return [(n, at) for n, at in places if value.operands[n].frame.size == value.frame.size]


def trace(value: Value, reasons: dict[int, Any], blamed: Blamed) -> None:
    """Blames the cells behind some elements. A gap's own reason replaces the one handed down."""
    if not reasons or not value.from_cells:
        return
    items = value.items
    if value.types & DEFECTS:
        reasons = {
            at: items[at].why if type(items[at]) in DEFECTS else why for at, why in reasons.items()
        }
    if value.reading is not None and not value.operands:
        cells = value.reading.cells
        rows = blamed.setdefault(cells.source, {})
        for position, why in reasons.items():
            rows.setdefault(cells.positions[position], why)
        return
    passed: list[dict[int, Any]] = [{} for _ in value.operands]
    if value.groups is not None:
        for position, why in reasons.items():
            passed[0].update(
                dict.fromkeys(_responsible(value, position, value.groups[position]), why)
            )
    elif value.op == "if" or value.types & GAPS:
        for position, why in reasons.items():
            for number, at in _followed(value, position):
                passed[number].setdefault(at, why)
    else:
        # A broadcast operand, such as a mean, is the yardstick and not the culprit.
        for number, (operand, link) in enumerate(zip(value.operands, value.links, strict=True)):
            if operand.frame.size == value.frame.size:
                passed[number] = (
                    reasons if link is None else {link[at]: why for at, why in reasons.items()}
                )
    for operand, inherited in zip(value.operands, passed, strict=True):
        trace(operand, inherited, blamed)
