"""Completeness: a stage's cells as a matrix, by state or by a metric."""

from __future__ import annotations

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from ledger.errors import BadInput
from ledger.tui import tiles
from ledger.tui.chrome import Hint
from ledger.tui.feed.shapes import Grid, Query
from ledger.tui.text import Line, fit
from ledger.tui.views.view import FILTER, STAGES, View
from ledger.tui.widgets.matrix import Matrix
from ledger.tui.widgets.painted import Painted
from ledger.tui.widgets.peek import Peek

_PEEK_NEEDS = 14  # lines, with the matrix's frame


class Cells(View):
    ABOUT_A_STAGE = True
    FILTER_HINT = "axis=level,level   part of a level   missing failed diverged capped retried"
    HINTS: ClassVar[list[Hint]] = [
        ("enter", "open", "enter"),
        ("m", "metric", "m"),
        ("a", "across", "a"),
        ("d", "down", "d"),
        FILTER,
        ("!", "next trouble", "exclamation_mark"),
        STAGES,
        ("r", "retry", "r"),
    ]
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("m", "metric"),
        Binding("a", "axis('columns')"),
        Binding("d", "axis('rows')"),
        Binding("exclamation_mark", "next_trouble"),
    ]

    def compose(self) -> ComposeResult:
        self._matrix, self._about = Matrix("matrix"), Painted("tile")
        self._query = Query("")
        self._complaint = ""
        self._may_peek = False
        self._cursor_to: tiles.Place | None = None
        self._peek = Peek("peek")
        yield from (self._matrix, self._peek, self._about)

    @property
    def restless(self) -> float | None:
        if self._matrix.grid and self._matrix.grid.read < 1:
            return 0
        return 2 if self._may_peek and self._peek.is_live else None

    async def look(self) -> None:
        if (stage := self.scene.stage) is None or not self._matrix.size.width:
            return
        asked = self._query
        try:
            query = self._matrix.sized(
                asked._replace(filter=self.filter), stage["cells"], self.size.height - 1
            )
            grid, self._complaint = await self.ask("tiler.grid", query), ""
        except BadInput as error:
            self._complaint = str(error)
            return
        if asked is self._query:
            self._matrix.show(grid)
            if self._cursor_to:
                self._matrix.go(*self._cursor_to)
                self._cursor_to = None
            self._may_peek = self._has_room_to_peek(grid)
            if self._may_peek:
                await self._peek.look(self.hub.links.quick, grid, self._matrix.cursor)
            self.set_class(self._may_peek and self._peek.has_curves, "peeking")

    def draw(self) -> None:
        stage = self.scene.stage
        if (id := stage["id"] if stage else "") != self._query.stage:
            self._query, self._cursor_to = Query(id, metric=self._query.metric), (0, 0)
            self._matrix.show(None)
            self.filter, self._peek.has_curves = "", False
            self.remove_class("peeking")
        self._about.show(lambda width, _: [fit([(" ", ""), *self._about_tile()], width)])

    def back(self) -> bool:
        if self._query.within is None:
            return False
        outer, row, column = self._query.within
        self.filter = outer.filter
        self._turn_to(outer._replace(metric=self._query.metric), (row, column))
        return True

    def cell_in_hand(self) -> tuple[str, int] | None:
        grid, tile = self._matrix.grid, self._matrix.tile
        if grid and grid.has_rows and tile and sum(tile.counts) == 1:
            return grid.query.stage, tile.cell
        return None

    def on_resize(self) -> None:
        self.freshen()

    def on_matrix_resized(self) -> None:
        self.freshen()

    def on_matrix_moved(self) -> None:
        self.freshen() if self._may_peek else self.draw()

    async def on_matrix_chosen(self) -> None:
        grid, tile = self._matrix.grid, self._matrix.tile
        if cell := self.cell_in_hand():
            await self.hub.open_cell(*cell)
        elif grid and tile and sum(tile.counts) > 1:
            self.filter = ""
            inside = (grid.query, *self._matrix.cursor)
            self._turn_to(Query(grid.query.stage, metric=grid.metric, within=inside), (0, 0))

    def action_metric(self) -> None:
        if (grid := self._matrix.grid) is None:
            return
        if not grid.metrics:
            self.hub.tell("No metric is shown while a stage is blind.")
            return
        self.hub.pick(
            "Show in each tile",
            {"": "its state", **{name: name for name in grid.metrics}},
            grid.metric,
            lambda name: self._turn_to(self._query._replace(metric=name or None), None),
        )

    def action_axis(self, side: str) -> None:
        if (grid := self._matrix.grid) is None:
            return

        def chosen(axis: str) -> None:
            rows, columns = self._query.rows, self._query.columns
            if side == "rows":
                rows, columns = axis, None if columns == axis else columns
            else:
                rows, columns = None if rows == axis else rows, axis
            self._turn_to(self._query._replace(rows=rows, columns=columns), (0, 0))

        options = {axis: axis for axis in grid.axes}
        if side == "rows":
            self.hub.pick(
                "Down the rows", {"": "all other axes"} | options, grid.query.rows, chosen
            )
        else:
            self.hub.pick("Across the columns", options, grid.column_axis, chosen)

    def action_next_trouble(self) -> None:
        rows = self._matrix.grid.tiles if self._matrix.grid else []
        troubled = [
            (row, column)
            for row, each in enumerate(rows)
            for column, tile in enumerate(each)
            if tile and tiles.trouble(tile)
        ]
        if troubled:
            self._matrix.go(*min(troubled, key=lambda place: (place <= self._matrix.cursor, place)))
        else:
            self.hub.tell("No cell here has failed, diverged, hit its cap or been retried.")

    def _has_room_to_peek(self, grid: Grid) -> bool:
        is_unmerged = sum(grid.counts) == sum(bool(tile) for row in grid.tiles for tile in row)
        has_room = 0 < len(grid.tiles) <= self.size.height - _PEEK_NEEDS
        return is_unmerged and has_room and grid.has_rows and bool(grid.metrics)

    def _turn_to(self, query: Query, cursor: tiles.Place | None) -> None:
        self._query, self._cursor_to = query, cursor
        self.hub.freshen()

    def _about_tile(self) -> Line:
        grid, tile = self._matrix.grid, self._matrix.tile
        if self._complaint:
            return [(self._complaint, "bad")]
        if self.scene.stage is None:
            return [("Nothing is frozen yet: see the overview.", "muted")]
        if grid is None or tile is None:
            return [("No cell here." if grid and grid.tiles else "", "muted")]
        line = tiles.contents(grid, tile)
        if not grid.has_rows:
            line = [("planned, and made once the selection is", "muted")]
        return [*line, ("  ", ""), (tiles.where(grid, self._matrix.cursor), "")]
