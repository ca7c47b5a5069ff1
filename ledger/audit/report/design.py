"""A stage's cells as a design: which axes tell them apart, and which cells are replicates."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

from ledger import metrics, wording
from ledger.canonical import Json
from ledger.gates.levels import keys_of
from ledger.protocol.cells import seed_levels
from ledger.protocol.planned import table
from ledger.state.cells import CellState, StageCells

STATE_WORDS = {"nonfinite": "diverged", "timeout": "capped"}


def clipped(text: str, most: int = 120) -> str:
    return wording.clipped(text, most)


def levels(params: Json, axes: Iterable[str] | None = None) -> str:
    return clipped(wording.levels(params, axes))


def level(item: Any) -> str:
    return "not set" if item is metrics.ABSENT else clipped(wording.value(item, None))


def computed(item: Any, digits: int | None = 6) -> str:
    """A value of the gate language, where None also stands for what a NaN has spoilt."""
    return "no value" if item is None else clipped(wording.value(item, digits))


def _numbered(keys: Iterable[Hashable]) -> list[int]:
    seen: dict[Hashable, int] = {}
    return [seen.setdefault(key, len(seen)) for key in keys]


class Design:
    def __init__(self, cells: StageCells) -> None:
        self.stage, self.cells = cells.stage, cells.cells
        self._columns: dict[str, list[int]] = {}
        spec = self.stage.spec
        seeds, selected = seed_levels(spec), table(spec, []).selected
        self.seeds = [key for key, values in seeds.items() if len(values) > 1]
        self.grid = sorted(
            (axis for axis in spec.axes if axis not in seeds), key=selected.__contains__
        )

    @cached_property
    def axes(self) -> list[str]:
        """The grid's axes, without those that only follow from others."""
        return self.telling(self.grid)

    @cached_property
    def groups(self) -> list[list[CellState]]:
        """Cells that differ only in their seeds, in grid order."""
        return self.grouped(self.axes)

    @property
    def named_by(self) -> list[str]:
        return [*self.axes, *self.seeds]

    def label(self, cell: CellState) -> str:
        return levels(cell.params, self.named_by) or wording.short(cell.id)

    def brief(self, found: Json) -> Json:
        """Levels that a verdict stored: in the grid's order, without those that tell nothing."""
        known = () if self.stage.spec.reads else self.grid  # they may be another stage's levels
        kept = [*self.named_by, *(axis for axis in found if axis not in known)]
        return {axis: found[axis] for axis in kept if axis in found} or found

    def column(self, name: str) -> list[int]:
        """For each cell, the number of its level of a parameter, counted in grid order."""
        if name not in self._columns:
            found = [metrics.look_up(cell.params, name) for cell in self.cells]
            self._columns[name] = _numbered(keys_of(found))
        return self._columns[name]

    def numbers(self, names: Sequence[str]) -> list[int]:
        """The same for a combination of parameters."""
        if len(names) < 2:
            return self.column(names[0]) if names else [0] * len(self.cells)
        return _numbered(zip(*map(self.column, names), strict=True))

    def telling(self, names: Iterable[str]) -> list[str]:
        """Each of these parameters that tells cells apart which those before it do not."""
        kept, known, count = [], self.numbers([]), 0
        for name in names:
            finer = _numbered(zip(known, self.column(name), strict=True))
            if (highest := max(finer, default=0)) > count:
                kept.append(name)
                known, count = finer, highest
        return kept

    def grouped(self, names: Sequence[str]) -> list[list[CellState]]:
        groups: dict[int, list[CellState]] = {}
        for key, cell in zip(self.numbers(names), self.cells, strict=True):
            groups.setdefault(key, []).append(cell)
        return list(groups.values())

    def level_names(self, name: str) -> list[str]:
        """A parameter's levels, in grid order."""
        return [level(metrics.look_up(cells[0].params, name)) for cells in self.grouped([name])]
