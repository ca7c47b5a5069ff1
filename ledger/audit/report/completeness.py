"""The completeness matrix: every planned cell and what became of it."""

from __future__ import annotations

import itertools
import math

from ledger.audit.report.design import Design, clipped, level, levels
from ledger.canonical import Json
from ledger.state.cells import CellState

_MOST_ROWS = 40
_MOST_COLUMNS = 24
_STRIP_PARTS = 100
_GRAVITY = ("failed", "queued", "nonfinite", "timeout", "ok")


def matrix(design: Design) -> Json:
    """A square for each cell while they fit; else a strip for each row."""
    across = design.seeds or design.axes[-1:]
    down = [axis for axis in design.axes if axis not in across]
    rows, places = design.grouped(down), design.numbers(across)
    if len(rows) > _MOST_ROWS or max(places) >= _MOST_COLUMNS:
        while len(rows) > _MOST_ROWS and len(down) > 1:
            down = down[:-1]
            rows = design.grouped(down)
        return _strips(rows, down)
    columns = [group[0].params for group in design.grouped(across)]
    squares = []
    for row in rows:
        by_place = {places[cell.index]: (cell, design.label(cell)) for cell in row}
        squares.append((levels(row[0].params, down), list(map(by_place.get, range(len(columns))))))
    names = [
        clipped(", ".join(level(params[axis]) for axis in across if axis in params), 40)
        for params in columns
    ]
    return {
        "across": ", ".join(across),
        "columns": names,
        "upright": max(map(len, names)) * len(names) > 48,
        "squares": squares,
        "repeated": any(cell.attempts > 1 for cell in design.cells),
    }


def _strips(rows: list[list[CellState]], down: list[str]) -> Json:
    merged = math.ceil(len(rows) / _MOST_ROWS)
    strips: list[Json] = []
    for start in range(0, len(rows), merged):
        band = rows[start : start + merged]
        ends = dict.fromkeys(levels(row[0].params, down) for row in (band[0], band[-1]))
        cells = [cell for row in band for cell in row]
        strips.append(
            {
                "label": " … ".join(ends) or "all cells",
                "runs": _runs([cell.state for cell in cells]),
                "recorded": sum(cell.metrics is not None for cell in cells),
                "cells": len(cells),
            }
        )
    return {"strips": strips, "pooled": any(strip["cells"] > _STRIP_PARTS for strip in strips)}


def _runs(states: list[str]) -> list[tuple[str, float, float]]:
    """State, start and width in percent. A part takes its gravest state, so none is hidden."""
    count = min(len(states), _STRIP_PARTS)
    edges = [part * len(states) // count for part in range(count + 1)]
    parts = [min(set(states[a:b]), key=_GRAVITY.index) for a, b in itertools.pairwise(edges)]
    runs, start = [], 0
    for state, run in itertools.groupby(parts):
        length = len(list(run))
        runs.append((state, round(100 * start / count, 2), round(100 * length / count, 2)))
        start += length
    return runs
