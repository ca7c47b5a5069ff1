"""The charts that a protocol declares under `views`."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ledger import metrics, wording
from ledger.audit.report.charts import COLOURS, Chart, Line, Mark, pieces
from ledger.audit.report.design import STATE_WORDS, Design, level
from ledger.audit.report.scales import mean, number
from ledger.canonical import Json
from ledger.state.cells import CellState
from ledger.wording import counted

_MOST_MARKS = 600
_MOST_PROFILES = 60
_MOST_FACETS = 12
_MOST_NAMED = 30
_MOST_REASONS = 12


class _Undrawable(Exception):
    """Its text completes "not drawn, because"."""


class _Drawn(NamedTuple):
    cell: CellState
    x: float
    y: float
    state: str


def view_chart(design: Design, view: Json) -> Json:
    return _View(design, view).draw().layout()


class _View:
    def __init__(self, design: Design, view: Json) -> None:
        self.design, self.view = design, view
        self.x: str | None = view.get("x")
        self.y: str = view["y"]
        self.relative = view.get("relative", False)
        self.chart = Chart(view["title"], self.x or "", self.y, zero_line=self.relative)
        self.chart.log_x, self.chart.log_y = view.get("log_x", False), view.get("log_y", False)
        self.left_out: dict[str, list[CellState]] = {}
        self.colours, self.colour_names = self._split("color")
        self.facets, facet_names = self._split("facet")
        self.chart.facets = [f"{view['facet']}={name}" for name in facet_names[:_MOST_FACETS]]
        self.coloured = len(self.colour_names) <= COLOURS
        if self.coloured:
            self.chart.colour_name, self.chart.colours = view.get("color", ""), self.colour_names
        else:
            many = f"{view['color']} has {len(self.colour_names):,} levels"
            self.chart.notes.append(f"{many}, too many to colour.")

    def _split(self, key: str) -> tuple[list[int], list[str]]:
        if (name := self.view.get(key)) is None:
            return self.design.numbers([]), []
        return self.design.column(name), self.design.level_names(name)

    def _is_result(self, name: str) -> bool:
        return name == "wall_seconds" or name in self.design.stage.spec.metrics

    def _read(self, cell: CellState, name: str) -> Any:
        if name not in self.design.stage.spec.metrics:
            found = metrics.look_up(cell.params, name)
            return cell.wall_seconds if found is metrics.ABSENT and self._is_result(name) else found
        found = metrics.look_up(cell.metrics or {}, name)
        if cell.state in STATE_WORDS and (
            found is None or found is metrics.ABSENT or metrics.is_nonfinite(found)
        ):
            return (cell.last_finite or {}).get(name, found)
        return found

    def _number(self, cell: CellState, name: str) -> float:
        found = self._read(cell, name)
        if (usable := number(found)) is None:
            raise _Undrawable(f"{name} is {_kind(found)}")
        return usable

    def _require_room(self, cell: CellState) -> None:
        if cell.metrics is None:
            raise _Undrawable(f"there is no record ({cell.state})")
        if self.facets[cell.index] >= _MOST_FACETS:
            raise _Undrawable(f"only {_MOST_FACETS} panels are shown")

    def _series(self, cell: CellState) -> tuple[int, int]:
        return self.facets[cell.index], self.colours[cell.index] if self.coloured else 0

    def _label(self, cell: CellState) -> str:
        state = f" ({STATE_WORDS[cell.state]})" if cell.state in STATE_WORDS else ""
        return self.design.label(cell) + state

    def draw(self) -> Chart:
        cells = self.design.cells
        if self.x is None and any(isinstance(self._read(cell, self.y), list) for cell in cells):
            self._draw_profiles()
        else:
            self._draw_points()
        reasons = list(self.left_out.items())
        for why, left in reasons[:_MOST_REASONS]:
            names = wording.listed(left, _MOST_NAMED, "; ", self._label)
            self.chart.left_out[f"{counted(len(left), 'cell')} not drawn, because {why}"] = names
        if others := sum(len(left) for _, left in reasons[_MOST_REASONS:]):
            self.chart.notes.append(f"{counted(others, 'more cell')} not drawn.")
        return self.chart

    def _sample(self, cells: Sequence[CellState], most: int) -> set[int]:
        """Indices of cells. Their hashes choose, so that no pattern of the grid can bias it."""
        if len(cells) <= most:
            return {cell.index for cell in cells}
        marked = [cell for cell in cells if cell.state != "ok"]
        kept = heapq.nsmallest(most // 2, marked, key=lambda cell: cell.id)
        note = f"Of {len(cells):,} cells, a sample of {{:,}} is drawn"
        note += ", which favours the diverged and capped ones." if kept else "."
        kept += heapq.nsmallest(most - len(kept), cells, key=lambda cell: cell.id)
        indices = {cell.index for cell in kept}
        self.chart.notes.append(note.format(len(indices)))
        return indices

    def _draw_profiles(self) -> None:
        self.chart.x_name = "position in the list"
        if self.relative:
            self.chart.y_name = f"change in {self.y} from position 1"
        usable = []
        for cell in self.design.cells:
            try:
                self._profile(cell)
                usable.append(cell)
            except _Undrawable as why:
                self.left_out.setdefault(str(why), []).append(cell)
        gaps = 0
        for index in sorted(self._sample(usable, _MOST_PROFILES)):
            cell = self.design.cells[index]
            points, series, label = self._profile(cell), self._series(cell), self._label(cell)
            gaps += sum(y is None for _, y in points)
            line = Line(*series, pieces(points), label)
            self.chart.lines.append(line)
            marked = [point for piece in line.pieces for point in piece]
            for x, y in marked if len(marked) * len(usable) <= _MOST_MARKS else marked[-1:]:
                title = f"{label}: {wording.value(y)} at {x:.0f}"
                self.chart.marks.append(Mark(*series, x, y, cell.state, title))
        if gaps:
            self.chart.notes.append(f"Lines skip {counted(gaps, 'value')} that cannot be drawn.")

    def _profile(self, cell: CellState) -> list[tuple[float, float | None]]:
        self._require_room(cell)
        found = self._read(cell, self.y)
        if not isinstance(found, list):
            raise _Undrawable(f"{self.y} is {_kind(found)}")
        values = list(map(number, found))
        if self.relative and values:
            first = values[0]
            values = [None if first is None or y is None else number(y - first) for y in values]
        if self.chart.log_y:
            values = [y if y is not None and y > 0 else None for y in values]
        if all(y is None for y in values):
            raise _Undrawable(f"{self.y} holds no number that the axis can show")
        return [(float(position), y) for position, y in enumerate(values, start=1)]

    def _draw_points(self) -> None:
        drawn = list(self._points())
        kept = self._sample([point.cell for point in drawn], _MOST_MARKS)
        if self.x is not None and (self.chart.categories or not self._is_result(self.x)):
            self._join(drawn)
        spread = self._offsets()
        for cell, x, y, state in drawn:
            if cell.index in kept:
                title = f"{self._label(cell)}: {wording.value(y)}"
                facet, colour = self._series(cell)
                self.chart.marks.append(Mark(facet, colour, x + spread[colour], y, state, title))

    def _offsets(self) -> list[float]:
        """Within a category each colour stands a little aside, so that none hides another."""
        count = len(self.chart.colours)
        if not self.chart.categories or count < 2 or self.x is None:
            return [0.0] * COLOURS
        return [(colour - (count - 1) / 2) * 0.025 for colour in range(count)]

    def _join(self, drawn: list[_Drawn]) -> None:
        series: dict[tuple[int, int], dict[float, list[float]]] = {}
        for cell, x, y, _ in drawn:
            key = self.facets[cell.index], self.colours[cell.index]
            series.setdefault(key, {}).setdefault(x, []).append(y)
            if len(series) > COLOURS * _MOST_FACETS:
                return
        spread, names = self._offsets(), self.colour_names or [self.y]
        for (facet, named), columns in series.items():
            colour = named if self.coloured else 0
            means = [(x + spread[colour], mean(columns[x])) for x in sorted(columns)]
            self.chart.lines.append(Line(facet, colour, pieces(means), names[named]))
        if any(len(column) > 1 for columns in series.values() for column in columns.values()):
            self.chart.notes.insert(0, "Lines join the means of all cells that can be drawn.")

    def _categories(self) -> list[int] | None:
        """Each cell's place, unless x is a number."""
        design, x = self.design, self.x
        if x is None:
            name = self.view.get("color")
            self.chart.x_name = name or "cell, in grid order"
            if name is None:
                return None
            self.chart.categories = design.level_names(name)
            return design.column(name)
        found = [self._read(cell, x) for cell in design.cells]
        if not self._is_result(x):
            if all(type(item) in (int, float) or item is metrics.ABSENT for item in found):
                return None
            self.chart.categories = design.level_names(x)
            return design.column(x)
        texts = dict.fromkeys(item for item in found if isinstance(item, str))
        if not texts or any(number(item) is not None for item in found):
            return None
        self.chart.categories = list(map(level, texts))
        places = {text: place for place, text in enumerate(texts)}
        return [places[item] if isinstance(item, str) else -1 for item in found]

    def _points(self) -> Iterator[_Drawn]:
        places = self._categories()
        controls = self._controls() if self.relative else None
        for cell in self.design.cells:
            try:
                self._require_room(cell)
                y, state = self._number(cell, self.y), cell.state
                if controls is not None:
                    y, state = self._change(y, state, controls[cell.index])
                if self.chart.log_y and y <= 0:
                    raise _Undrawable(f"{self.y} is not positive, on a log scale")
                if places is not None and places[cell.index] >= 0:
                    x = float(places[cell.index])
                else:
                    x = self._number(cell, self.x) if self.x else cell.index + 1.0
                    if self.chart.log_x and x <= 0:
                        raise _Undrawable(f"{self.x} is not positive, on a log scale")
                yield _Drawn(cell, x, y, state)
            except _Undrawable as why:
                self.left_out.setdefault(str(why), []).append(cell)

    def _controls(self) -> list[CellState | None]:
        """For each cell, the one that is like it but for being at the first level of x."""
        design, x = self.design, self.x or self.view.get("color")
        shown = [self.view[key] for key in ("color", "facet") if key in self.view]
        if x is None or self._is_result(x):
            pairs, firsts = design.numbers([*shown, *design.seeds]), design.numbers([])
            self.chart.y_name = f"change in {self.y} from the first cell of its kind"
        else:
            others = design.telling([x, *shown, *design.seeds, *design.grid])
            pairs, firsts = design.numbers([name for name in others if name != x]), design.column(x)
            self.chart.y_name = f"change in {self.y} from {x}={design.level_names(x)[0]}"
        controls: dict[int, CellState] = {}
        for cell, pair, place in zip(design.cells, pairs, firsts, strict=True):
            if place == 0:
                controls.setdefault(pair, cell)
        return [controls.get(pair) for pair in pairs]

    def _change(self, y: float, state: str, control: CellState | None) -> tuple[float, str]:
        """A change from a diverged or capped cell takes that cell's mark."""
        if control is None or (start := number(self._read(control, self.y))) is None:
            raise _Undrawable(f"no cell at the first level has a {self.y} to pair with")
        if not math.isfinite(y - start):
            raise _Undrawable("the change is too large")
        return y - start, control.state if state == "ok" else state


def _kind(item: Any) -> str:
    if item is metrics.ABSENT:
        return "missing"
    if item is None or isinstance(item, float):
        return wording.value(item)
    kinds: dict[type, str] = {str: "text", list: "a list", dict: "a mapping"}
    return kinds.get(type(item), "too large")
