"""Boxes over the view: a choice, a question, and something to read."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from ledger.tui.text import Row
from ledger.tui.widgets.painted import entitle
from ledger.tui.widgets.sheet import Sheet
from ledger.wording import printable


class Dialog(ModalScreen[str | None]):
    """Its result is None if it was left by Escape, or by a click beside it."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)")]

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.dismiss(None)


class Notice(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q,question_mark", "dismiss(None)")]

    def __init__(
        self, title: str, draw: Callable[[int], list[Row]], mood: str = "", keys: str = "esc: close"
    ) -> None:
        super().__init__(classes=mood)
        self.sheet = Sheet("notice")
        self.sheet.show(draw)
        entitle(self.sheet, title, keys)

    def compose(self) -> ComposeResult:
        yield self.sheet

    def on_sheet_chosen(self, chosen: Sheet.Chosen) -> None:
        self.dismiss(chosen.key or "")


class Picker(Notice):
    def __init__(self, title: str, options: Mapping[str, str], current: str | None) -> None:
        rows = [Row([(label, "")], key) for key, label in options.items()]
        super().__init__(title, lambda _: rows, keys="enter: choose  esc: cancel")
        self.sheet.key = current


class Question(Dialog):
    def __init__(self, title: str, text: str, placeholder: str, value: str, needed: bool) -> None:
        super().__init__()
        self._needed = needed
        self._input = Input(value, placeholder=placeholder, compact=True)
        self._input.cursor_blink = False
        self._box = Vertical(Static(printable(text), markup=False), self._input, classes="panel")
        entitle(self._box, title, "enter: go on  esc: cancel")

    def compose(self) -> ComposeResult:
        yield self._box

    def on_input_submitted(self, submitted: Input.Submitted) -> None:
        submitted.stop()
        if submitted.value.strip() or not self._needed:
            self.dismiss(submitted.value.strip())


class Filter(Dialog):
    """One line at the bottom. The view above it follows each key."""

    def __init__(self, value: str, hint: str, changed: Callable[[str], None]) -> None:
        super().__init__()
        self._changed = changed
        self._input = Input(value, placeholder=hint, compact=True, select_on_focus=False)
        self._input.cursor_blink = False

    def compose(self) -> ComposeResult:
        yield from (Static("/"), self._input)

    def on_input_changed(self, changed: Input.Changed) -> None:
        self._changed(changed.value.strip())

    def on_input_submitted(self, submitted: Input.Submitted) -> None:
        self.dismiss(submitted.value.strip())
