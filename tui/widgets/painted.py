"""The one place where lines become what the terminal shows."""

from __future__ import annotations

from collections.abc import Callable

from rich.segment import Segment
from textual import events
from textual.content import Content
from textual.strip import Strip
from textual.widget import Widget

from ledger.tui import themes
from ledger.tui.text import Line, clean, length


def paint(widget: Widget, line: Line, ground: str = "") -> Strip:
    """As wide as the widget. `ground` is an ink that lies under the whole line."""
    theme, colourless = widget.app.theme, widget.app.no_color
    segments = [
        Segment(clean(text), themes.style(f"{ground} {ink}", theme, colourless))
        for text, ink in line
        if text
    ]
    blank = themes.style(ground, theme, colourless)
    return Strip(segments).adjust_cell_length(widget.size.width, blank)


def entitle(widget: Widget, title: str, subtitle: str = "") -> None:
    """A plain string would be read as markup."""
    titles = clean(title), clean(subtitle)
    if titles != getattr(widget, "_titles", None):
        widget._titles = titles  # type: ignore[attr-defined]
        widget.border_title, widget.border_subtitle = map(Content, titles)


class Painted(Widget):
    """Lines that are drawn to its size, and never scroll."""

    ALLOW_SELECT = False

    def __init__(self, id: str, ground: str = "") -> None:
        super().__init__(id=id)
        self._ground = ground
        self._draw: Callable[[int, int], list[Line]] = lambda width, height: []
        self._lines: list[Line] = []

    def show(self, draw: Callable[[int, int], list[Line]]) -> None:
        self._draw = draw
        self.on_resize()

    def on_resize(self) -> None:
        if self.size and (lines := self._draw(*self.size)) != self._lines:
            self._lines = lines
            self.refresh()

    def render_line(self, y: int) -> Strip:
        return paint(self, self._lines[y] if y < len(self._lines) else [], self._ground)

    async def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self)
        if at is None or at.y >= len(self._lines):
            return
        x = at.x
        for span in self._lines[at.y]:
            x -= length([span])
            if x < 0:
                if action := span[1].partition("@")[2]:
                    await self.app.run_action(action)
                return
