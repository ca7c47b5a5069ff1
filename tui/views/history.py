"""Everything that was decided, newest first, with refusals standing out."""

from __future__ import annotations

import json
from typing import ClassVar

from textual.app import ComposeResult

from ledger import canonical, wording
from ledger.canonical import Json
from ledger.tui.chrome import Hint
from ledger.tui.text import BLANK, Line, Row, columns, folded, matches, paragraph, titles
from ledger.tui.views.view import FILTER, WIDE, View
from ledger.tui.widgets.painted import entitle
from ledger.tui.widgets.sheet import Sheet

_INKS = {"protocol": "accent", "verdict": "bold", "note": "live"} | dict.fromkeys(
    ("retry", "close", "late", "opening"), "warn"
)
_LISTED = 1_000
_BODY_LINES = 500


class History(View):
    FILTER_HINT = "words to look for, such as refusal"
    HINTS: ClassVar[list[Hint]] = [FILTER, ("tab", "row", "tab"), ("n", "note", "n")]

    def compose(self) -> ComposeResult:
        self._list, self._detail = Sheet("events", headed=True), Sheet("event")
        self._row: Json | None = None
        self._listed: tuple[int, str] | None = None
        self._browsing = False
        yield from (self._list, self._detail)

    async def look(self) -> None:
        if self._list.key is None:
            self._row = None
        elif (id := self._list.key[1]) != (self._row or {}).get("id"):
            self._row = await self.ask("ledger.show", id)
            self._detail.rewind()

    def draw(self) -> None:
        history = self.scene.history
        if self._listed != (len(history), self.filter):
            self._listed = len(history), self.filter
            if not self._browsing:
                self._list.rewind()
            self._list.show(self._rows)
        refusals = sum(row["kind"] == "refusal" for row in history)
        entitle(self._list, f"History · {wording.counted(refusals, 'refusal')}", "times are in UTC")
        row = self._row
        self._detail.show(lambda width: _detail_rows(row, width) if row else [])
        entitle(self._detail, f"Row {row['seq']:,} · {wording.short(row['id'])}" if row else "Row")

    def on_resize(self) -> None:
        self.call_after_refresh(self.freshen)

    def on_sheet_moved(self, moved: Sheet.Moved) -> None:
        self._browsing = moved.key[0] != self.scene.history[-1]["seq"]
        self.freshen()

    def _rows(self, width: int) -> list[Row]:
        found = [
            row
            for row in reversed(self.scene.history)
            if matches(self.filter, row["kind"], _about(row), row["summary"], row["id"])
        ]
        if not found:
            return [Row([("No row matches." if self.filter else "Nothing has happened.", "muted")])]
        listed = found[:_LISTED]
        table = [titles("row", "time", "kind", "of", ""), *map(_cells, listed)]
        if width < WIDE:
            table = [[[], *cells[1:]] for cells in table]
        header, *lines = columns(table, width, right={0}, most=max(width // 4, 12))
        rows = [Row(header)]
        for line, row in zip(lines, listed, strict=True):
            if row["kind"] == "refusal":
                line = [(text, f"{ink} bad on-bad") for text, ink in line]
            rows.append(Row(line, (row["seq"], row["id"])))
        if older := len(found) - len(listed):
            rows.append(Row([(f"and {older:,} older rows, which the filter searches", "muted")]))
        return rows


def _about(row: Json) -> str:
    return "/".join(filter(None, [row["protocol"], row["stage"]]))


def _cells(row: Json) -> list[Line]:
    kind = row["kind"]
    return [
        [(f"{row['seq']:,}", "muted")],
        [(wording.moment(row["time"])[5:16] if row["time"] else "", "muted")],
        [("✗ REFUSED", "bold") if kind == "refusal" else (kind, _INKS.get(kind, "muted"))],
        [(_about(row), "")],
        [(row["summary"][:400], "")],
    ]


def _detail_rows(row: Json, width: int) -> list[Row]:
    body = row["body"]
    if row["kind"] == "refusal":
        rows = paragraph(f"Refused to {body['request']}: {body['reason']}", width, "bad bold")
        for difference in body["differences"]:
            rows += paragraph(difference, width, "", [("• ", "muted")])
    else:
        rows = paragraph(row["summary"], width, "bold")
    lines = json.dumps(canonical.tagged(body), indent=2, ensure_ascii=False).split("\n")
    if len(lines) > _BODY_LINES:
        lines[_BODY_LINES:] = [f"`ledger show {wording.short(row['id'])}` has the rest."]
    pieces = (piece for line in lines for piece in folded(line, width))
    return [*rows, BLANK, *(Row([(piece, "muted")]) for piece in pieces)]
