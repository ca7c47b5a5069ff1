"""Each gate and clause against its threshold, and the cells that break it."""

from __future__ import annotations

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from ledger.tui import verdicts
from ledger.tui.chrome import Hint
from ledger.tui.text import Row
from ledger.tui.views.view import FILTER, STAGES, View
from ledger.tui.widgets.painted import entitle
from ledger.tui.widgets.sheet import Sheet


class Gates(View):
    ABOUT_A_STAGE = True
    FILTER_HINT = "part of a gate's name or expression, or pass or fail"
    HINTS: ClassVar[list[Hint]] = [
        ("enter", "open cell", "enter"),
        FILTER,
        STAGES,
        ("n", "note", "n"),
        ("e", "export", "e"),
    ]
    BINDINGS: ClassVar[list[BindingType]] = [Binding("p", "insist")]

    def compose(self) -> ComposeResult:
        self._sheet, self._shown = Sheet("clauses"), ""
        yield self._sheet

    async def look(self) -> None:
        if stage := self.scene.stage:
            await self.hub.reports.outline(stage)

    def draw(self) -> None:
        if self._shown != self.scene.chosen:
            self._shown = self.scene.chosen
            self._sheet.rewind()
        self._sheet.show(self._rows)
        entitle(self._sheet, "Gates", "┃ threshold  ─ passing side  ◆ value  ○ mean  • each")

    async def on_sheet_chosen(self, chosen: Sheet.Chosen) -> None:
        if chosen.key and (cell_id := chosen.key[1]):
            self.run_worker(self._open(cell_id))

    def action_insist(self) -> None:
        if stage := self.scene.stage:
            self.hub.reports.insisted.add(stage["id"])
            self.draw()

    async def _open(self, cell_id: str) -> None:
        with self.hub.reporting("view"):
            await self.hub.open_cell(*await self.ask("watch.locate", cell_id))

    def _rows(self, width: int) -> list[Row]:
        stage, reports = self.scene.stage, self.hub.reports
        if stage is None:
            return [Row([("Nothing is frozen yet: see the overview.", "muted")])]
        report = reports.report(stage)
        return verdicts.full(report, width, reports.remark(stage), self.filter) if report else []
