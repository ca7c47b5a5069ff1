"""Every stage's progress and verdict, the chosen one's cells and gates, and the chain."""

from __future__ import annotations

from typing import ClassVar

from textual.app import ComposeResult
from textual.containers import Horizontal

from ledger import wording
from ledger.canonical import Json
from ledger.state.phrases import counts_text, records_in
from ledger.tui import symbols, verdicts
from ledger.tui.chrome import Hint
from ledger.tui.feed.shapes import Query
from ledger.tui.text import (
    BLANK,
    Line,
    Row,
    columns,
    fit,
    joined,
    length,
    matches,
    paragraph,
    titles,
)
from ledger.tui.views.view import FILTER, WIDE, View
from ledger.tui.widgets.matrix import Matrix
from ledger.tui.widgets.painted import Painted, entitle
from ledger.tui.widgets.sheet import Sheet

_LOW = 28
_FIRST_STEPS = [
    ("ledger init", "writes a small study, welch.yaml, to edit into your own"),
    ("ledger check FILE", "finds a protocol's faults before it is frozen"),
    ("ledger run FILE", "freezes it, runs its cells and gives the verdict"),
]


class Overview(View):
    HINTS: ClassVar[list[Hint]] = [
        ("enter", "cells", "enter"),
        FILTER,
        ("r", "retry", "r"),
        ("n", "note", "n"),
        ("v", "verify", "v"),
        ("e", "export", "e"),
        ("f", "freeze", "f"),
        ("x", "close", "x"),
        ("y", "copy receipt", "y"),
        ("^p", "commands", "ctrl+p"),
    ]

    def compose(self) -> ComposeResult:
        self._stages, self._gates = Sheet("stages", headed=True), Sheet("brief")
        self._matrix, self._chain = Matrix("preview"), Painted("chain")
        self._matrix.can_focus = self._gates.can_focus = False
        self._glance = Horizontal(self._matrix, self._gates, id="glance")
        self._chain.add_class("panel")
        yield from (self._stages, self._glance, self._chain)

    @property
    def restless(self) -> float | None:
        return 0 if self._matrix.grid and self._matrix.grid.read < 1 else None

    def on_resize(self) -> None:
        self._matrix.display = self.size.width >= WIDE

    def on_matrix_resized(self) -> None:
        self.freshen()

    async def on_matrix_chosen(self) -> None:
        await self.hub.action_view("cells")

    async def on_sheet_chosen(self) -> None:
        await self.hub.action_view("cells")

    def on_sheet_moved(self, moved: Sheet.Moved) -> None:
        self.scene.chosen = moved.key
        self._gates.rewind()
        self.freshen()

    async def look(self) -> None:
        if stage := self.scene.stage:
            await self.hub.reports.outline(stage)
            if self._matrix.display and self._matrix.size:
                self.draw()
                query = self._matrix.sized(
                    Query(stage["id"]), stage["cells"], self._glance.size.height
                )
                self._matrix.show(await self.ask("tiler.grid", query))

    def draw(self) -> None:
        scene = self.scene
        listed = [each["title"] for protocol in scene.protocols for each in self._listed(protocol)]
        if listed and scene.chosen not in listed:
            scene.chosen = listed[0]
        stage, self._stages.key = scene.stage, scene.chosen
        self._stages.show(self._stage_rows)
        self._chain.show(self._chain_lines)
        entitle(self._stages, f"Protocols · {self.hub.home.project.name}")
        entitle(self._chain, "Chain")
        self.set_class(stage is None, "empty")
        if stage is None:
            return
        if (grid := self._matrix.grid) and grid.query.stage != stage["id"]:
            self._matrix.show(None)
        report, remark = self.hub.reports.report(stage), self.hub.reports.remark(stage)
        self._gates.show(
            lambda width: (
                verdicts.brief(report, width, remark, self.size.height > _LOW) if report else []
            )
        )
        entitle(self._gates, f"Gates · {stage['title']}")

    def _listed(self, protocol: Json) -> list[Json]:
        return [
            stage
            for stage in protocol["stages"]
            if matches(self.filter, stage["title"], stage["role"], symbols.verdict(stage)[0])
        ]

    def _stage_rows(self, width: int) -> list[Row]:
        if not self.scene.protocols:
            return _nothing_yet(width) if self.scene.receipt else []
        groups = [(each, stages) for each in self.scene.protocols if (stages := self._listed(each))]
        if not groups:
            return [Row([("No stage matches the filter.", "muted")])]
        wide = width >= WIDE
        table = [titles("  stage", "role" * wide, "progress", "records", "verdict", "")]
        table += [_stage_cells(stage, wide, width) for _, stages in groups for stage in stages]
        lines = iter(columns(table, width, right={3}))
        rows = [Row(next(lines))]
        for protocol, stages in groups:
            rows.append(Row(fit(self._protocol_line(protocol), width)))
            rows += [Row(next(lines), stage["title"]) for stage in stages]
        return rows

    def _protocol_line(self, protocol: Json) -> Line:
        name, refusals = protocol["name"], protocol["refusals"]
        followers = [each["name"] for each in self.scene.protocols if each["follows"] == name]
        spans = [
            (name, "accent bold"),
            (f"version {protocol['version']}" if protocol["version"] > 1 else "", "warn"),
            (f"follows {protocol['follows']}" if protocol["follows"] else "", "odd"),
            (f"followed by {wording.listed(followers, 3)}" if followers else "", "odd"),
            (wording.counted(refusals, "refusal") if refusals else "", "bad"),
            ("changed on disk" if name in (self.scene.changes or ()) else "", "warn"),
            (protocol["question"].strip(), "muted"),
        ]
        return joined(spans)

    def _chain_lines(self, width: int, _: int) -> list[Line]:
        scene = self.scene
        if not scene.receipt:
            return []
        rows = int(scene.receipt.partition(":")[0])
        if "chain" in scene.trouble:
            check = ("✗ as last read: press i for what is wrong", "bad bold @trouble")
        elif scene.verified is None:
            check = ("not verified here yet: press v", "muted @act('verify')")
        elif not scene.verified[0]:
            check = ("✗ VERIFICATION FAILED: press v for the reason", "bad bold @act('verify')")
        else:
            reached = int(scene.verified[1].partition(":")[0])
            check = ("✔ verified" + ("" if reached >= rows else f" up to row {reached:,}"), "good")
        state = [(" ", ""), *joined([(wording.counted(rows, "row"), ""), check])]
        receipt = [(" receipt ", "muted"), (scene.receipt, "@copy_receipt")]
        return [state, receipt if length(receipt) <= width else [(" ", ""), receipt[1]]]


def _stage_cells(stage: Json, wide: bool, width: int) -> list[Line]:
    seconds = stage["seconds_left"]
    remarks = [
        ("NOT PREREGISTERED" if stage["imported"] else "", "bad bold"),
        ("" if seconds is None else f"{wording.duration(max(seconds, 1))} left", "live"),
        ("blind" if stage["blind"] else "", "warn"),
        (stage["outcome"] or stage["reason"] or "", ""),
        (counts_text(stage | {"seconds_left": None}), "muted"),
    ]
    return [
        [("  ", ""), (stage["name"], "")],
        [(stage["role"] * wide, "muted")],
        symbols.progress(stage["counts"], min(max(width // 5 - 3, 8), 32)),
        [(f"{records_in(stage):,}", ""), (f"/{stage['cells']:,}", "muted")],
        [symbols.verdict(stage)],
        joined(remarks),
    ]


def _nothing_yet(width: int) -> list[Row]:
    rows = [BLANK, Row([("  Nothing is frozen yet.", "bold")]), BLANK]
    for command, what in _FIRST_STEPS:
        rows += paragraph(what, width, "", [(f"    {command:<20}", "accent bold")])
    advice = "Type these in another terminal. This page fills in by itself."
    return [*rows, BLANK, *paragraph(advice, width, "muted", [("  ", "")])]
