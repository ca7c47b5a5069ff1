"""A stage's cells as arrays, a few bytes to a cell, kept up to date from new rows only."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ledger import metrics, wording
from ledger.api.following import as_float
from ledger.protocol import cells as plan
from ledger.protocol.model import selection_named
from ledger.registry.registry import Registry
from ledger.state.outline import FrozenStage
from ledger.state.phrases import MARKS
from ledger.store.chain import RECORD_STATES
from ledger.store.windows import ATTEMPT, Windows

Indices = NDArray[np.integer[Any]]

_WINDOW = 10_000  # places in the chain to a read, so that none holds up a writer
_NO_LEVEL = "–"
_CODE = {mark: code for code, mark in enumerate(MARKS)}
_RECORD_CODES = {state: _CODE[state] for state in RECORD_STATES}


class Axis:
    """Each cell's level, as a position in `levels`."""

    def __init__(self, size: int) -> None:
        self.levels: list[str] = []
        self.codes: Indices = np.zeros(size, np.int32)
        self._known: dict[tuple[type, str], int] = {}

    def code(self, level: Any) -> int:
        if level is metrics.ABSENT:
            text = _NO_LEVEL
        elif (reference := selection_named(level)) is not None:
            text = f"‹{reference}›"
        else:
            text = wording.value(level, None)
        code = self._known.setdefault((type(level), text), len(self.levels))
        if code == len(self.levels):
            self.levels.append(text)
        return code


@dataclass
class Column:
    """One metric. `numbers` keeps NaN and the infinities, so that no mean drops them."""

    numbers: NDArray[np.float64]
    is_number: NDArray[np.bool_]
    length: int
    others: dict[int, Any] = field(default_factory=dict)
    """The values that a float would not show as they are."""


class Tracker:
    def __init__(self, registry: Registry, stage: FrozenStage) -> None:
        self._registry, self.stage = registry, stage
        self._rows = Windows(registry.database, stage.seq)
        with registry.reading() as reader:
            tally = reader.tally(stage)
        made = tally.cells
        self.has_rows = bool(made)
        """False while a stage waits for a selection: its cells are then only planned."""
        self.size = made or plan.count(stage.spec)
        self.axes = {name: Axis(self.size) for name in stage.spec.axes}
        self._records = np.zeros(self.size, np.uint8)
        self._attempts = np.zeros(self.size, np.int32)
        self._failed: list[int] = []
        self._length = self._last_cell = tally.first_cell + made - 1 if made else stage.seq
        self._column: tuple[str, Column] | None = None
        if made and (stage.imported or stage.spec.needed_selections):
            self._levels_from_rows()
        else:
            self._levels_from_plan()

    def catch_up(self, metric: str | None, seconds: float) -> float:
        """Read new rows for about so long. Returns the share of the chain that is now read."""
        deadline = time.monotonic() + seconds
        with self._registry.reading() as reader:
            end = reader.receipt.length
            self._failed = reader.failed_cells(self.stage)
        column = self.column(metric)
        while (length := min(self._length, column.length if column else end)) < end:
            upto = min(length + _WINDOW, end)
            if self._length < upto:
                self._read_states(upto)
            if metric and column and column.length < upto:
                self._read_metric(metric, column, upto)
            if time.monotonic() > deadline:
                return upto / end
        return 1.0

    def marks(self, running: Iterable[int]) -> NDArray[np.uint8]:
        """Each cell's position in `MARKS`."""
        marks = self._records.copy()
        marks[(marks == _CODE["ok"]) & (self._attempts > 1)] = _CODE["retried"]
        marks[(marks == _CODE["queued"]) & (self._attempts > 0)] = _CODE["requeued"]
        for mark, listed in (("failed", self._failed), ("running", list(running))):
            indices = np.array(listed, np.intp)
            marks[indices[self._records[indices] == _CODE["queued"]]] = _CODE[mark]
        return marks

    def column(self, metric: str | None) -> Column | None:
        if metric is None or self.stage.hidden:
            return None
        if self._column is None or self._column[0] != metric:
            fresh = Column(np.zeros(self.size), np.zeros(self.size, np.bool_), self._last_cell)
            self._column = metric, fresh
        return self._column[1]

    def _read_states(self, upto: int) -> None:
        flat = np.array(self._rows.results(_RECORD_CODES, self._length, upto), np.intp)
        cells, codes = flat[::2], flat[1::2]
        np.add.at(self._attempts, cells[codes == ATTEMPT], 1)
        self._records[cells[codes != ATTEMPT]] = codes[codes != ATTEMPT]
        self._length = upto

    def _read_metric(self, name: str, column: Column, upto: int) -> None:
        for index, record in self._rows.bodies("record", column.length, upto):
            item = metrics.look_up(record["metrics"], name)
            if (number := as_float(item)) is not None:
                column.numbers[index], column.is_number[index] = number, True
            if item is not metrics.ABSENT and not isinstance(item, float):
                column.others[index] = item
        column.length = upto

    def _levels_from_plan(self) -> None:
        spec, start = self.stage.spec, 0
        for varied in plan.blocks(spec):
            shape = [len(levels) for levels in varied.values()]
            end = start + math.prod(shape)
            for name, axis in self.axes.items():
                if name in varied:
                    along = [len(levels) if key == name else 1 for key, levels in varied.items()]
                    codes = np.reshape([axis.code(level) for level in varied[name]], along)
                    axis.codes[start:end] = np.broadcast_to(codes, shape).ravel()
                else:
                    axis.codes[start:end] = axis.code(spec.params.get(name, metrics.ABSENT))
            start = end

    def _levels_from_rows(self) -> None:
        after, left = self.stage.seq, self.size
        with self._registry.reading() as reader:
            end = reader.receipt.length
        while left and after < end:
            for index, cell in self._rows.bodies("cell", after, after + _WINDOW):
                left -= 1
                for name, axis in self.axes.items():
                    axis.codes[index] = axis.code(cell["params"].get(name, metrics.ABSENT))
            after += _WINDOW
