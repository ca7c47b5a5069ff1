"""Declared metrics over seeds, as one table. No value drops out of a mean unmentioned."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from ledger import canonical, metrics, wording
from ledger.audit.report.design import Design, clipped, computed, level
from ledger.audit.report.scales import mean, number
from ledger.canonical import Json
from ledger.state.cells import CellState

_MOST_ROWS = 60
_MOST_METRICS = 40


class Results(NamedTuple):
    axes: list[str]
    columns: list[str]
    rows: list[tuple[list[str], list[str]]]
    """A group's levels, and its entry for each column."""
    caption: str


def results(design: Design) -> Results:
    groups, declared = design.groups[:_MOST_ROWS], design.stage.spec.metrics
    columns = {}
    if design.seeds:
        columns["records"] = [_recorded(group) for group in groups]
    for name in declared[:_MOST_METRICS]:
        values = [[_value(cell, name) for cell in group] for group in groups]
        if not any(isinstance(item, (list, dict)) for group in values for item in group):
            columns[f"metrics.{name}" if name in columns else name] = list(map(_summary, values))
    rows = [
        (_levels(group[0].params, design.axes), [column[row] for column in columns.values()])
        for row, group in enumerate(groups)
    ]
    caption = []
    if design.seeds:
        caption.append(f"Mean ± sample standard deviation over {', '.join(design.seeds)}.")
    if len(design.groups) > len(groups):
        caption.append(f"The first {len(groups)} of {len(design.groups):,} rows.")
    if len(design.groups) > len(groups) or len(columns) - bool(design.seeds) < len(declared):
        caption.append("records.csv has every metric of every record.")
    return Results(design.axes, list(columns), rows, " ".join(caption))


def descriptive(design: Design, values: list[Json]) -> list[tuple[Results, list[Json]]]:
    """The `let` values that no gate uses. Those with the same axes share a table."""
    alike: dict[tuple[str, ...], list[Json]] = {}
    for each in values:
        alike.setdefault(tuple(each["axes"]), []).append(each)
    tables = []
    for all_axes, members in alike.items():
        axes = list(design.brief(dict.fromkeys(all_axes)))
        rows: dict[str, tuple[list[str], list[str]]] = {}
        for column, each in enumerate(members):
            for point in each["points"]:
                blank = _levels(point["levels"], axes), [""] * len(members)
                _, entries = rows.setdefault(canonical.dumps(point["levels"]), blank)
                entries[column] = computed(point["value"])
        names = [each["name"] for each in members]
        tables.append((Results(axes, names, list(rows.values()), ""), members))
    return tables


def _levels(params: Json, axes: Sequence[str]) -> list[str]:
    return [level(params[axis]) if axis in params else "" for axis in axes]


def _recorded(group: list[CellState]) -> str:
    count = sum(cell.metrics is not None for cell in group)
    return f"{count:,}" if count == len(group) else f"{count:,} of {len(group):,}"


class _Gap(str):
    """Why a cell has no value, as opposed to a value that is text."""


_NO_RECORD, _CAPPED, _MISSING = map(_Gap, ("no record", "capped", "missing"))


def _value(cell: CellState, name: str) -> Any:
    if cell.metrics is None:
        return _NO_RECORD
    found = metrics.look_up(cell.metrics, name)
    if found is metrics.ABSENT:
        return _CAPPED if cell.state == "timeout" else _MISSING
    return found


def _summary(items: list[Any]) -> str:
    if len(items) == 1:
        return clipped(wording.value(items[0]))
    numbers, others = [], Counter[str]()
    for item in items:
        if type(item) is not bool and number(item) is not None:
            numbers.append(item)
        else:
            others[f'"{item}"' if type(item) is str else wording.value(item)] += 1
    rest = wording.listed([f"{n:,} × {clipped(text, 24)}" for text, n in others.items()], 5)
    if not numbers:
        return rest
    return _spread(numbers) + (f" (n = {len(numbers):,}; {rest})" if rest else "")


def _spread(numbers: list[float]) -> str:
    if all(item == numbers[0] for item in numbers):
        return wording.value(numbers[0]) + " ± 0" * (len(numbers) > 1)
    centre, largest = mean(numbers), max(map(abs, numbers))
    if largest > 2**53 and all(type(item) is int for item in numbers):  # floats would blur them
        return f"{min(numbers)} to {max(numbers)}"
    # As shares of the largest, so that squaring neither overflows nor underflows.
    shares = (item / largest - centre / largest for item in numbers)
    deviation = math.sqrt(math.fsum(x * x for x in shares) / (len(numbers) - 1)) * largest
    if not 1e-4 <= deviation < 1e5:
        digits = Decimal(centre).adjusted() - Decimal(deviation).adjusted() + 2
        return f"{centre:.{min(max(digits, 2), 15)}g} ± {deviation:.2g}"
    places = max(1 - Decimal(f"{deviation:.2g}").adjusted(), 0)
    return f"{centre:.{places}f} ± {deviation:.{places}f}"
