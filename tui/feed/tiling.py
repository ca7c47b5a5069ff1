"""Lays a stage's cells out as tiles, several to a tile when they would not fit."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ledger.api.tracking import Column, Indices, Tracker
from ledger.api.watch import Watch
from ledger.errors import BadInput
from ledger.state.phrases import MARKS
from ledger.tui.feed.shapes import GAP, Grid, Query, Tile, Value

_READ_SECONDS = 0.1  # to one answer; a large stage fills in over many
_SCROLLED_ROWS = 120  # more than these are merged until they fit the screen
_SYMBOL_WIDTH, _TIGHT_VALUE_WIDTH, _VALUE_WIDTH = 2, 6, 10
_WIDEST = 12
_STATE_WORDS = {mark: [mark] for mark in MARKS} | {
    "ok": ["ok", "retried"],
    "queued": ["queued", "requeued"],
    "retried": ["retried", "requeued"],
    "missing": ["queued", "requeued", "running", "failed"],
    "diverged": ["nonfinite"],
    "capped": ["timeout"],
}
_NEARLY_SQUARE = 3  # a lone axis wraps into rows about this many times as long as they are many


@dataclass
class _Ranking:
    """The combinations of some axes' levels that occur among some cells, in order."""

    axes: list[str]
    ranks: Indices
    """Each cell's combination."""
    examples: Indices
    """For each combination, a cell that has it."""


@dataclass
class _Arrangement:
    cells: Indices
    places: Indices
    """Each cell's tile, counted along the rows."""
    shape: tuple[int, int]
    facts: dict[str, Any]
    """The fields of `Grid` that no new record changes."""


class Tiler:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._arranged = lru_cache(6)(self._arrange)
        self._inside = lru_cache(6)(self._cells_inside)

    def grid(self, query: Query) -> Grid:
        tracker = self._watch.tracker(query.stage)
        metrics = [] if tracker.stage.hidden else list(tracker.stage.spec.metrics)
        metric = query.metric if query.metric in metrics else None
        read = tracker.catch_up(metric, _READ_SECONDS)
        laid = self._arrangement(tracker, query._replace(metric=metric))
        size = laid.shape[0] * laid.shape[1]
        keys = laid.places * len(MARKS) + self._marks(tracker)[laid.cells]
        counts = np.bincount(keys, minlength=size * len(MARKS)).reshape(size, len(MARKS))
        examples = np.zeros(size, np.intp)
        examples[laid.places] = laid.cells
        values, span = _values(tracker.column(metric), laid, counts.sum(axis=1), examples)
        tiles = (
            Tile(*fields) if any(fields[0]) else None
            for fields in zip(counts.tolist(), examples.tolist(), values, strict=True)
        )
        return Grid(
            query=query,
            metrics=metrics,
            metric=metric,
            tiles=[list(itertools.islice(tiles, laid.shape[1])) for _ in range(laid.shape[0])],
            counts=counts.sum(axis=0).tolist(),
            span=span,
            has_rows=tracker.has_rows,
            read=read,
            **laid.facts,
        )

    def siblings(self, stage: str, index: int, axis: str, most: int) -> list[int]:
        """The nearest cells that differ from one on an axis alone."""
        tracker = self._watch.tracker(stage)
        alike = np.ones(tracker.size, np.bool_)
        for name, other in tracker.axes.items():
            if name != axis:
                alike &= other.codes == other.codes[index]
        alike[index] = False
        found = np.flatnonzero(alike)
        return sorted(found[np.argsort(abs(found - index), kind="stable")[:most]].tolist())

    def _marks(self, tracker: Tracker) -> NDArray[np.uint8]:
        return tracker.marks(self._watch.running(tracker.stage))

    def _arrangement(self, tracker: Tracker, query: Query) -> _Arrangement:
        by_state = not _STATE_WORDS.keys().isdisjoint(query.filter.split())
        return (self._arrange if by_state else self._arranged)(tracker, query)

    def _cells_inside(self, tracker: Tracker, outer: Query, row: int, column: int) -> Indices:
        laid = self._arrangement(tracker, outer)
        return laid.cells[np.flatnonzero(laid.places == row * laid.shape[1] + column)]

    def _chosen(self, tracker: Tracker, query: Query) -> Indices:
        cells = self._inside(tracker, *query.within) if query.within else np.arange(tracker.size)
        words = query.filter.split()
        if marks := [MARKS.index(mark) for word in words for mark in _STATE_WORDS.get(word, ())]:
            cells = cells[np.isin(self._marks(tracker)[cells], marks)]
        for word in words:
            if word not in _STATE_WORDS:
                cells = cells[_matching(tracker, word)[cells]]
        return cells

    def _arrange(self, tracker: Tracker, query: Query) -> _Arrangement:
        cells = self._chosen(tracker, query)
        axes, shared = [], []
        for name, axis in tracker.axes.items() if len(cells) else ():
            codes = axis.codes[cells]
            if codes.min() != codes.max():
                axes.append(name)
            elif len(axis.levels) > 1:
                shared.append(f"{name}={axis.levels[codes[0]]}")
        across = query.columns if query.columns in axes else None
        down = [name for name in axes if name == query.rows and name != across]
        across = across or next((name for name in reversed(axes) if name not in down), None)
        down = down or [name for name in axes if name != across]
        columns = _rank(tracker, cells, [across] if across else [])
        rows = _rank(tracker, cells, down)
        while len(rows.examples) > _SCROLLED_ROWS and len(rows.axes) > 1:
            rows = _rank(tracker, cells, rows.axes[:-1])
        laid = _lay_out(tracker, query, cells, rows, columns)
        laid.facts |= {"axes": axes, "column_axis": across, "shared": " ".join(shared)}
        return laid


def _matching(tracker: Tracker, word: str) -> NDArray[np.bool_]:
    """`axis=level,level` takes those levels; other text, each level that holds it."""
    name, equals, wanted = word.partition("=")
    if equals and name not in tracker.axes:
        raise BadInput(f"This stage has no axis {name!r}. It has: {', '.join(tracker.axes)}.")
    found = np.zeros(tracker.size, np.bool_)
    for axis in [tracker.axes[name]] if equals else tracker.axes.values():
        if equals:
            listed = wanted.split(",")
            good = [not wanted or level in listed for level in axis.levels]
        else:
            good = [word.casefold() in level.casefold() for level in axis.levels]
        found |= np.array(good, np.bool_)[axis.codes]
    return found


def _rank(tracker: Tracker, cells: Indices, axes: list[str]) -> _Ranking:
    ranks: Indices = np.zeros(len(cells), np.intp)
    count = min(len(cells), 1)
    for name in axes:
        axis = tracker.axes[name]
        found, ranks = np.unique(ranks * len(axis.levels) + axis.codes[cells], return_inverse=True)
        count = len(found)
    examples = np.zeros(count, np.intp)
    examples[ranks] = cells
    return _Ranking(axes, ranks, examples)


def _merging(count: int, room: int) -> int:
    """How many levels go into one so that `count` fit in `room`: a round number."""
    sizes = (digit * int(10**power) for power in itertools.count() for digit in (1, 2, 5))
    return next(size for size in sizes if size * max(room, 1) >= count)


def _labels(tracker: Tracker, ranking: _Ranking, size: int) -> list[list[str]]:
    labels = []
    for start in range(0, len(ranking.examples), size):
        ends = ranking.examples[start : start + size][[0, -1]]
        axes = (tracker.axes[name] for name in ranking.axes)
        pairs = ([axis.levels[code] for code in dict.fromkeys(axis.codes[ends])] for axis in axes)
        labels.append(["…".join(pair) for pair in pairs])
    return labels


def _widths(axes: list[str], labels: list[list[str]], room: int) -> list[int]:
    widths = [max(map(len, column)) for column in zip(axes, *labels, strict=True)]
    while widths and sum(widths) + GAP * len(widths) > room and max(widths) > 2:
        widths[widths.index(max(widths))] = min(max(widths) - 1, room)
    return widths


def _lay_out(
    tracker: Tracker, query: Query, cells: Indices, rows: _Ranking, columns: _Ranking
) -> _Arrangement:
    narrowest = usual = _SYMBOL_WIDTH if query.metric is None else _VALUE_WIDTH
    count = len(columns.examples)
    wrapped = not rows.axes and count * max(narrowest, 4) > query.width
    if wrapped:
        levels = tracker.axes[columns.axes[0]].levels if columns.axes else [""]
        widths = [min(max(map(len, [*columns.axes, *levels])), query.width // 3)]
        fitting = max((query.width - widths[0] - GAP) // narrowest, 1)
        round_lengths = [n for n in (100, 50, 25, 20, 10, 5, 2, 1) if n <= fitting]
        length = next((n for n in round_lengths if n * n <= count * _NEARLY_SQUARE), 1)
        merged = _merging(count, length * max(query.height, 20))
        column_labels = [label for (label,) in _labels(tracker, columns, merged)]
        row_labels = [[label.partition("…")[0]] for label in column_labels[::length]]
        places = columns.ranks // merged
    else:
        many = len(rows.examples)
        stacked = _merging(many, max(query.height, 10)) if many > _SCROLLED_ROWS else 1
        row_labels = _labels(tracker, rows, stacked)
        widths = _widths(rows.axes, row_labels, query.width // 2)
        left = query.width - sum(widths) - GAP * len(widths)
        if count * _TIGHT_VALUE_WIDTH <= left:  # fewer digits are better than a mean
            narrowest = min(narrowest, _TIGHT_VALUE_WIDTH)
        merged = _merging(count, left // narrowest)
        column_labels = ["".join(label) for label in _labels(tracker, columns, merged)]
        length = len(column_labels)
        places = rows.ranks // stacked * length + columns.ranks // merged
    room = (query.width - sum(widths) - GAP * len(widths)) // max(length, 1)
    wanted = 4 if wrapped else max(map(len, column_labels), default=0) + 2
    width = max(min(room, max(wanted, usual, 4), _WIDEST), narrowest)
    facts = {
        "row_axes": columns.axes if wrapped else rows.axes,
        "row_labels": row_labels,
        "column_labels": column_labels,
        "label_widths": widths,
        "wrapped": wrapped,
        "tile_width": width - width % 2 if query.metric is None else width,  # to centre a symbol
    }
    return _Arrangement(cells, places, (len(row_labels), length), facts)


def _values(
    column: Column | None, laid: _Arrangement, sizes: Indices, examples: Indices
) -> tuple[list[Value | None], tuple[float, float] | None]:
    if column is None:
        return [None] * len(sizes), None
    counts = np.bincount(laid.places[column.is_number[laid.cells]], minlength=len(sizes))
    shares = column.numbers[laid.cells] / np.maximum(counts, 1)[laid.places]
    means = np.bincount(laid.places, shares, len(sizes))
    is_finite = (counts > 0) & np.isfinite(means)
    finite = np.unique(means[is_finite])
    heats = np.searchsorted(finite, means) / max(len(finite) - 1, 1)
    values: list[Value | None] = []
    for at, (count, index) in enumerate(zip(counts.tolist(), examples.tolist(), strict=True)):
        heat = float(heats[at]) if is_finite[at] else None
        if sizes[at] == 1 and (count or index in column.others):
            values.append(Value(column.others.get(index, float(column.numbers[index])), 1, heat))
        else:
            values.append(Value(float(means[at]), count, heat) if count else None)
    return values, (float(finite[0]), float(finite[-1])) if len(finite) else None
