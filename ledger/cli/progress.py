"""What a worker and `submit --wait` show: a bar for each stage on a terminal, or plain lines."""

from __future__ import annotations

import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from ledger import wording
from ledger.api import Ledger
from ledger.canonical import Json
from ledger.cli.output import say, suggest
from ledger.cli.suggesting import with_options
from ledger.errors import Stopped
from ledger.execution.collector import Collected
from ledger.execution.worker import CrashedTooOften, Observer, Worker
from ledger.state.outline import FrozenStage
from ledger.state.phrases import counts_text, records_in
from ledger.store import entries
from ledger.wording import counted, printable, short

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_BAR_SECONDS = 0.5
_LINE_SECONDS = 30.0
_SETBACKS_SHOWN = 20
_LOG_LINES = 15


class Display(Observer):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._bars: Progress | None = None
        self._tasks: dict[str, TaskID] = {}
        self._worked_on: dict[str, FrozenStage] = {}
        self._shown_finished: set[str] = set()
        self._next_update = 0.0
        self._setbacks = 0
        self._attempts = 0

    @contextmanager
    def watching(self) -> Iterator[None]:
        try:
            with ExitStack() as stack:
                if sys.stderr.isatty():
                    self._bars = stack.enter_context(_progress_bars())
                else:
                    self._next_update = time.monotonic() + _LINE_SECONDS
                stack.callback(self._update)
                yield
        except CrashedTooOften as crashes:
            raise self._explained(crashes) from None
        for name, stage in self._statuses():
            if stage["counts"]["failed"] and stage["state"] == "open":
                suggest(
                    f"{name} has {counted(stage['counts']['failed'], 'failed cell')}: see "
                    f"`ledger cells {shlex.quote(name)} --state failed`, then `ledger retry`.",
                    err=True,
                )

    def remark(self, text: str) -> None:
        text = with_options(text)
        if self._bars is None:
            say(text, err=True)
        else:
            self._bars.console.print(printable(text), markup=False, highlight=False, emoji=False)

    def claimed(self, stage: FrozenStage) -> None:
        self._worked_on[stage.name] = stage

    def collected(self, collected: Collected) -> None:
        self._attempts += len(collected.attempts)
        for claim, attempt in collected.attempts:
            if attempt["outcome"] in ("finished", "interrupted"):
                continue
            self._setbacks += 1
            if self._setbacks <= _SETBACKS_SHOWN:
                id, levels = self._cell(claim.stage or 0, attempt["index"])
                cause = attempt.get("error", "It hit the wall cap.").rpartition("\n")[2]
                self.remark(f"{short(id)} {levels}: {attempt['outcome']}. {cause}")
        for text in collected.remarks:
            self._setbacks += 1
            if self._setbacks <= _SETBACKS_SHOWN:
                self.remark(text)

    def tick(self) -> None:
        if time.monotonic() >= self._next_update:
            self._next_update = time.monotonic() + (_BAR_SECONDS if self._bars else _LINE_SECONDS)
            self._update()

    def _explained(self, crashes: CrashedTooOften) -> Stopped:
        id, _ = self._cell(crashes.stage.seq, crashes.cell)
        lines = [str(crashes)]
        if "Traceback" not in lines[0]:
            tail = self._ledger.logs(id)["log"].splitlines()[-_LOG_LINES:]
            lines += [line for line in tail if line not in lines[0]]
        lines.append(
            f"See `ledger logs {short(id)}`. Until the stage has yielded a metric, you can mend "
            "the code and freeze it again."
        )
        return Stopped("\n".join(lines))

    def _cell(self, stage_seq: int, index: int) -> tuple[str, str]:
        with self._ledger.registry.reading() as reader:
            cell = entries.of_cell(reader.connection, stage_seq, index)[0]
            axes = reader.outline.by_seq[stage_seq].spec.axes
        return cell.id, wording.levels(cell.body["params"], axes)

    def _statuses(self) -> Iterator[tuple[str, Json]]:
        for protocol in self._ledger.status()["protocols"] if self._worked_on else ():
            for stage in protocol["stages"]:
                if (name := f"{protocol['name']}/{stage['name']}") in self._worked_on:
                    yield name, stage

    def _update(self) -> None:
        for name, stage in self._statuses():
            done, detail = records_in(stage), counts_text(stage)
            if stage["state"] != "open":
                detail = ", ".join(filter(None, [detail, stage["verdict"]]))
            if self._bars is None:
                if name not in self._shown_finished:
                    say(f"{name}: {done:,}/{stage['cells']:,} {detail}".rstrip(), err=True)
                if stage["state"] != "open":
                    self._shown_finished.add(name)
                continue
            if name not in self._tasks:
                self._tasks[name] = self._bars.add_task(name, total=stage["cells"], detail="")
            self._bars.update(self._tasks[name], completed=done, detail=detail, refresh=True)


class WorkDisplay(Display):
    @contextmanager
    def showing(self, worker: Worker) -> Iterator[None]:
        self._worker = worker
        with self.watching():
            yield
        if not self._attempts and not worker.interrupts:
            say("Nothing was left for this worker.", err=True)

    def claimed(self, stage: FrozenStage) -> None:
        if not self._worked_on:
            devices = self._worker.devices
            place = ", ".join(f"GPU {gpu.index}" for gpu in devices.gpus) or "the CPU"
            self.remark(f"Working on {place}, {counted(devices.slots, 'cell')} at a time.")
        super().claimed(stage)


def _progress_bars() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
        console=Console(stderr=True),
        auto_refresh=False,
    )
