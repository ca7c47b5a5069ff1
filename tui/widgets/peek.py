"""Under a small matrix: the curve of the cell at the cursor, among those of its row."""

from __future__ import annotations

import math

from ledger.canonical import Json
from ledger.state.phrases import MARKS
from ledger.tui import charts, tiles
from ledger.tui.feed.link import Link
from ledger.tui.feed.shapes import Grid
from ledger.tui.text import Line
from ledger.tui.widgets.painted import Painted, entitle

_NEIGHBOURS = 12
_LOGARITHMIC_FROM = 1_000  # the ratio of the highest value to the lowest


class Peek(Painted):
    def __init__(self, id: str) -> None:
        super().__init__(id)
        self.add_class("panel")
        self.is_live = self.has_curves = False
        self._found: Json = {}

    async def look(self, link: Link, grid: Grid, cursor: tiles.Place) -> None:
        row = grid.tiles[cursor[0]]
        nearest = sorted(range(len(row)), key=lambda column: abs(column - cursor[1]))
        shown = (
            [tile for at in nearest[:_NEIGHBOURS] if (tile := row[at])] if row[cursor[1]] else []
        )
        self.is_live = any(tile.counts[MARKS.index("running")] for tile in shown)
        cells = [tile.cell for tile in shown]
        found = await link.ask("watch.latest_curves", grid.query.stage, cells, grid.metric)
        self.has_curves |= any(found["series"])
        values = [y for points in found["series"] for _, y in points if math.isfinite(y)]
        is_log = bool(values) and 0 < min(values) * _LOGARITHMIC_FROM < max(values)
        title = " · ".join(filter(None, [found["metric"] or "Curves", tiles.where(grid, cursor)]))
        entitle(self, title, "among its row" + (", log scale" if is_log else ""))
        if found != self._found:
            self._found = found
            self.show(lambda width, height: self._plot(width, height, is_log))

    def _plot(self, width: int, height: int, logarithmic: bool) -> list[Line]:
        if not any(found := self._found["series"]):
            return [[(" No curve has been reported in this row.", "muted")]]
        inks = ["accent bold", *["faint"] * (len(found) - 1)]
        return charts.curves(list(map(charts.Series, found, inks)), width, height, logarithmic)
