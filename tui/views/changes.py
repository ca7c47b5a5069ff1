"""How the files on disk differ from the frozen ones."""

from __future__ import annotations

from typing import ClassVar

from textual.app import ComposeResult

from ledger.tui.chrome import Hint
from ledger.tui.text import BLANK, Row, fit, folded, matches, paragraph
from ledger.tui.views.view import FILTER, View
from ledger.tui.widgets.painted import entitle
from ledger.tui.widgets.sheet import Sheet

_INKS = {"-": "bad on-bad", "+": "good on-good", "@": "muted"}
_ADVICE = (
    "Cells go on running what was frozen. Press f to freeze a file as it is now: the rules "
    "decide, and a refusal goes on record."
)
_LISTED = 200


class Changes(View):
    FILTER_HINT = "part of a protocol's or a file's name"
    HINTS: ClassVar[list[Hint]] = [("f", "freeze as it is now", "f"), FILTER, ("n", "note", "n")]

    def compose(self) -> ComposeResult:
        self._sheet = Sheet("diff")
        self._drawn: object = None
        yield self._sheet

    def draw(self) -> None:
        if self._drawn != (matter := (self.scene.changes, self.filter)):
            self._drawn = matter
            self._sheet.show(self._rows)
        entitle(self._sheet, "Changes since the freeze", "- frozen  + on disk")

    def _rows(self, width: int) -> list[Row]:
        changes = self.scene.changes
        if changes is None:
            return [Row([("Comparing the files with the frozen ones…", "muted")])]
        if not changes:
            return [Row([("✔ ", "good"), ("Protocols, code, prose and inputs are as frozen.", "")])]
        rows = paragraph(_ADVICE, width, "muted")
        for name, found in changes.items():
            rows += [BLANK, Row([(name, "accent bold")])]
            differences = [
                line for line in found["differences"] if matches(self.filter, name, line)
            ]
            for difference in differences[:_LISTED]:
                rows += paragraph(difference, width, "", [("! ", "warn bold")])
            if len(differences) > _LISTED:
                rows.append(Row([(f"  and {len(differences) - _LISTED:,} more", "muted")]))
            for file, lines in found["diffs"].items():
                if matches(self.filter, name, file):
                    rows += [BLANK, Row([(file, "bold")]), *_diff_rows(lines, width)]
        return rows


def _diff_rows(lines: list[str], width: int) -> list[Row]:
    return [
        Row([(text, _INKS.get(line[:1], "")) for text, _ in fit([(piece, "")], width)])
        for line in lines
        for piece in folded(line, width)
    ]
