"""A scrolling list of lines with a cursor. Only the lines in sight are painted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from ledger.tui.text import Row
from ledger.tui.widgets.painted import paint

_REACH = 4  # lines out of sight to which the cursor jumps; further ones are scrolled to


class Sheet(ScrollView, can_focus=True, inherit_bindings=False):
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "step(-1)"),
        Binding("down,j", "step(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown,space", "page(1)"),
        Binding("home,g", "page(-1_000_000)"),
        Binding("end,G", "page(1_000_000)"),
        Binding("enter", "choose"),
    ]

    @dataclass
    class Moved(Message):
        key: Any

    @dataclass
    class Chosen(Message):
        key: Any

    def __init__(self, id: str, *, headed: bool = False, following: bool = False) -> None:
        """A `headed` sheet keeps its first row in sight, and a `following` one its last."""
        super().__init__(id=id, classes="panel")
        self._pinned, self._following = int(headed), following
        self._draw: Callable[[int], list[Row]] = lambda width: []
        self._rows: list[Row] = []
        self._cursor: int | None = None
        self._at_end = following
        self.key: Any = None
        """That of the row under the cursor, which stays with it when the rows change."""

    def show(self, draw: Callable[[int], list[Row]]) -> None:
        """`draw` gives the rows for a width, now and after each resize."""
        self._draw = draw
        self._redraw()

    def rewind(self) -> None:
        """For new matter: back to where the sheet starts."""
        self.key, self._at_end = None, self._following
        self._scroll(0)

    def _redraw(self) -> None:
        if not self.size.width:
            return
        rows = self._draw(max(self.size.width - 2, 8))  # beside the cursor and the scrollbar
        keyed = {row.key: at for at, row in reversed(list(enumerate(rows))) if row.key is not None}
        cursor = keyed.get(self.key, min(keyed.values(), default=None))
        if (rows, cursor) != (self._rows, self._cursor):
            former, self._rows, self._cursor = self._cursor, rows, cursor
            if len(rows) != self.virtual_size.height:
                self.virtual_size = Size(0, len(rows))
            if cursor is not None and rows[cursor].key == self.key and cursor != former:
                self.call_after_refresh(self._reveal)
            self.refresh()
        self.key = None if cursor is None else rows[cursor].key
        if self._at_end:
            self._scroll(self.max_scroll_y)

    def on_resize(self) -> None:
        self._redraw()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if self.max_scroll_y:  # Textual skips this until the scrollbar has been laid out
            self.vertical_scrollbar.position = new_value
        self._at_end = self._following and new_value >= self.max_scroll_y

    def render_line(self, y: int) -> Strip:
        at = y if y < self._pinned else y + self.scroll_offset.y
        line = self._rows[at].line if at < len(self._rows) else []
        if at == self._cursor and self.can_focus:
            return paint(self, [("▌", "accent"), *line], "on-bar")
        return paint(self, [(" ", ""), *line])

    def action_step(self, step: int) -> None:
        top = self.scroll_offset.y
        start = top if self._cursor is None else self._cursor
        stop = min(top + self.size.height + _REACH, len(self._rows))
        near = range(max(top - _REACH, 0), stop)
        ahead = [at for at in near if (at - start) * step > 0 and self._rows[at].key is not None]
        if ahead:
            self._move(min(ahead) if step > 0 else max(ahead))
        else:
            self._scroll(top + step)

    def action_page(self, pages: int) -> None:
        distance = pages * max(self.size.height - 1 - self._pinned, 1)
        self._scroll(self.scroll_offset.y + distance)
        top, goal = self.scroll_offset.y, (self._cursor or 0) + distance
        in_sight = range(top + self._pinned, min(top + self.size.height, len(self._rows)))
        if keyed := [at for at in in_sight if self._rows[at].key is not None]:
            self._move(min(keyed, key=lambda at: abs(at - goal)))

    def action_choose(self) -> None:
        self.post_message(self.Chosen(self.key))

    def on_click(self, event: events.Click) -> None:
        """A click moves the cursor, and one on the cursor chooses."""
        offset = event.get_content_offset(self)
        if offset is None or offset.y < self._pinned:
            return
        at = offset.y + self.scroll_offset.y
        if at == self._cursor:
            self.action_choose()
        elif at < len(self._rows) and self._rows[at].key is not None:
            self._move(at)

    def _move(self, at: int) -> None:
        for changed in (self._cursor or 0, at):
            self.refresh_line(changed)
        self._cursor, self.key = at, self._rows[at].key
        self._reveal()
        self.post_message(self.Moved(self.key))

    def _reveal(self) -> None:
        if (at := self._cursor) is not None:
            top = max(self.scroll_offset.y, at - self.size.height + 1)
            self._scroll(min(top, at - self._pinned - 1))

    def _scroll(self, y: int) -> None:
        self.scroll_to(y=y, animate=False, force=True)
