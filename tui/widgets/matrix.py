"""A stage's tiles, with a cursor."""

from __future__ import annotations

from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from ledger.tui import tiles
from ledger.tui.feed.shapes import Grid, Query, Tile
from ledger.tui.widgets.painted import entitle, paint

_FAR = 1_000_000


class Matrix(ScrollView, can_focus=True, inherit_bindings=False):
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1, 0)"),
        Binding("down,j", "move(1, 0)"),
        Binding("left,h", "move(0, -1)"),
        Binding("right,l", "move(0, 1)"),
        Binding("pageup", "move(-10, 0)"),
        Binding("pagedown", "move(10, 0)"),
        Binding("home", f"move(0, -{_FAR})"),
        Binding("end", f"move(0, {_FAR})"),
        Binding("g", f"move(-{_FAR}, 0)"),
        Binding("G", f"move({_FAR}, 0)"),
        Binding("enter", "choose"),
    ]

    class Moved(Message):
        pass

    class Chosen(Message):
        pass

    class Resized(Message):
        pass

    def __init__(self, id: str) -> None:
        super().__init__(id=id, classes="panel")
        self.grid: Grid | None = None
        self.cursor: tiles.Place = (0, 0)
        entitle(self, "Cells")

    @property
    def tile(self) -> Tile | None:
        row, column = self.cursor
        return self.grid.tiles[row][column] if self.grid and self.grid.tiles else None

    def sized(self, query: Query, cells: int, height: int) -> Query:
        """For a panel of some height, beside each row's tally of at most so many cells."""
        tally = min(2 * len(f"{cells:,}") + 2, tiles.TALLY_WIDTH)
        return query._replace(width=self.size.width - 2 - tally, height=height - 4)

    def show(self, grid: Grid | None) -> None:
        if grid != self.grid:
            self.grid = grid
            height = len(grid.tiles) + 2 if grid else 0  # with the header and the legend
            if height != self.virtual_size.height:
                self.virtual_size = Size(0, height)
            self.cursor = self._within_bounds(*self.cursor)
            entitle(self, tiles.title(grid) if grid else "Cells")
            self.refresh()

    def go(self, row: int, column: int) -> None:
        self.refresh_line(self.cursor[0] + 1)
        self.cursor = row, _ = self._within_bounds(row, column)
        self.refresh_line(row + 1)
        top = min(max(self.scroll_offset.y, row + 3 - self.size.height), row)
        self.scroll_to(y=top, animate=False, force=True)
        self.post_message(self.Moved())

    def render_line(self, y: int) -> Strip:
        grid, row = self.grid, y - 1 + self.scroll_offset.y
        line = []
        if grid and y == 0:
            line = tiles.header(grid) if grid.tiles else [("No cell matches the filter.", "muted")]
        elif grid and y == self.size.height - 1:
            line = tiles.legend(grid)
        elif grid and row < len(grid.tiles):
            line = tiles.row(grid, row, self.cursor if self.can_focus else None)
        return paint(self, [(" ", ""), *line])

    def on_resize(self) -> None:
        self.post_message(self.Resized())

    def action_move(self, down: int, right: int) -> None:
        self.go(self.cursor[0] + down, self.cursor[1] + right)

    def action_choose(self) -> None:
        self.post_message(self.Chosen())

    def on_click(self, event: events.Click) -> None:
        """A click moves the cursor, and one on the cursor chooses."""
        at, grid = event.get_content_offset(self), self.grid
        if at is None or grid is None or at.y in (0, self.size.height - 1):
            return
        column = (at.x - 1 - tiles.label_width(grid)) // grid.tile_width
        place = at.y - 1 + self.scroll_offset.y, column
        if place == self.cursor or not self.can_focus:
            self.action_choose()
        else:
            self.go(*place)

    def _within_bounds(self, row: int, column: int) -> tiles.Place:
        rows = self.grid.tiles if self.grid and self.grid.tiles else [[None]]
        return max(min(row, len(rows) - 1), 0), max(min(column, len(rows[0]) - 1), 0)
