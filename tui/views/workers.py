"""Which device runs what, each GPU's use and memory, and the claims that Slurm holds."""

from __future__ import annotations

import socket
import time
from typing import ClassVar

from textual.app import ComposeResult

from ledger import wording
from ledger.canonical import Json
from ledger.state.phrases import progress_text
from ledger.tui import symbols
from ledger.tui.chrome import Hint
from ledger.tui.text import Line, Row, columns, matches, paragraph, titles
from ledger.tui.views.view import FILTER, WIDE, View
from ledger.tui.widgets.painted import entitle
from ledger.tui.widgets.sheet import Sheet

_GIB = 2**30


class Workers(View):
    HINTS: ClassVar[list[Hint]] = [("enter", "open cell", "enter"), FILTER]

    def compose(self) -> ComposeResult:
        self._claims, self._gpus = Sheet("claims", headed=True), Sheet("gpus", headed=True)
        self._devices: Json = {}
        self._gpus.can_focus = False
        yield from (self._gpus, self._claims)

    @property
    def restless(self) -> float | None:
        return 2 if self.scene.claims or self._devices.get("gpus") else None

    async def look(self) -> None:
        self._devices = await self.ask("watch.devices")

    def draw(self) -> None:
        claims = self.scene.claims
        running = sum(bool(claim["running"]) for claim in claims)
        waiting = sum(claim["uncollected"] for claim in claims if "slurm" in claim)
        remark = f"{wording.counted(waiting, 'result')} to fetch with `ledger collect`"
        title = f"Claims · {len(claims):,} open, {running:,} running" if claims else "Claims"
        entitle(self._claims, title, remark if waiting else "")
        entitle(self._gpus, f"GPUs on {socket.gethostname()}")
        self._claims.show(self._claim_rows)
        self._gpus.show(self._gpu_rows)

    async def on_sheet_chosen(self, chosen: Sheet.Chosen) -> None:
        if cell := self._devices.get("cells", {}).get(chosen.key):
            await self.hub.open_cell(*cell["place"])

    def _levels(self, claim: Json) -> str:
        cell = self._devices.get("cells", {}).get(claim["id"])
        return wording.levels(cell["params"], cell["axes"]) if cell and claim["running"] else ""

    def _place(self, claim: Json) -> str:
        running = claim["running"] or {}
        if slurm := claim.get("slurm"):
            node = running.get("slurm", {}).get("node", "")
            return f"Slurm {slurm['job']}_{slurm['task']} {node}".strip()
        device = _device(claim)
        cards = [
            str(gpu["index"]) for gpu in self._devices.get("gpus", ()) if gpu["uuid"] in device
        ]
        if cards:
            return f"GPU {','.join(cards)}"
        return f"{claim['host']} {'CPU' if device == claim['host'] else device[:12]}"

    def _claim_rows(self, width: int) -> list[Row]:
        if not self.scene.claims:
            advice = "No claim is open. Start `ledger worker`, or `ledger submit` for Slurm."
            return paragraph(advice, width, "muted")
        wide = width >= WIDE
        table = [titles("claim" * wide, "where", "stage", "cells", "state", "cell")]
        keys = [None]
        for claim in sorted(self.scene.claims, key=lambda claim: not claim["running"]):
            place, state, levels = self._place(claim), _state(claim), self._levels(claim)
            if matches(self.filter, claim["id"], place, claim["stage"], state[0], levels):
                progress = progress_text(claim["running"] or {})
                keys.append(claim["id"])
                table.append(
                    [
                        [(wording.short(claim["id"]) * wide, "muted")],
                        [(place, "bold")],
                        [(claim["stage"], "")],
                        [(f"{claim['cells']:,}", "")],
                        [state],
                        [(levels, ""), (progress, "muted")],
                    ]
                )
        return list(map(Row, columns(table, width, right={3}), keys))

    def _gpu_rows(self, width: int) -> list[Row]:
        if not (gpus := self._devices.get("gpus")):
            text = self._devices.get("trouble") or "None is visible here."
            return paragraph(text if self._devices else "", width, "muted")
        bar = min(max(width // 8 - 2, 5), 24)
        table = [titles("GPU", "name", "use", "memory", "runs")]
        for gpu in gpus:
            usage = gpu["usage"] or {}
            claims = [claim for claim in self.scene.claims if gpu["uuid"] in _device(claim)]
            runs = "; ".join(f"{claim['stage']} {self._levels(claim)}" for claim in claims)
            table.append(
                [
                    [(str(gpu["index"]), "bold")],
                    [(gpu["name"].removeprefix("NVIDIA "), "")],
                    _use(usage.get("utilisation"), bar),
                    _memory(usage, bar),
                    [(runs, "") if runs else ("no cell", "muted")],
                ]
            )
        return [Row(line) for line in columns(table, width, most=max(width // 5, bar + 16))]


def _device(claim: Json) -> str:
    return str((claim["running"] or claim).get("device", ""))


def _state(claim: Json) -> tuple[str, str]:
    if running := claim["running"]:
        seconds = max(round(time.time() - running["started"]), 1)
        return symbols.state("running", wording.duration(seconds))
    return (
        symbols.state("waiting") if claim["alive"] else symbols.state("interrupted", "to collect")
    )


def _use(percent: int | None, width: int) -> Line:
    if percent is None:
        return [("unknown", "muted")]
    return [*symbols.meter(percent / 100, width), (f" {percent:>3}%", "")]


def _memory(usage: Json, width: int) -> Line:
    if not usage:
        return [("unknown", "muted")]
    used, total = usage["memory_used"], usage["memory_total"]
    amount = f" {used / _GIB:4.1f}/{total / _GIB:.0f} GiB"
    return [*symbols.meter(used / max(total, 1), width), (amount, "")]
