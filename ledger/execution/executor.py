"""Runs a claim and writes its spool. The same code serves a worker and a cluster's node."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import time
from collections.abc import Sequence

from ledger import canonical
from ledger.canonical import Json
from ledger.errors import LedgerError, Stopped
from ledger.execution import commands
from ledger.execution.attempt import DISK_FULL, Attempts, Stop
from ledger.execution.capture import Capture, describe
from ledger.execution.child import processes
from ledger.execution.spool import SpoolWriter
from ledger.execution.ticket import CRASHES_IN_A_ROW, Job, Setup, Summary, Ticket, crash_streak
from ledger.execution.workspace import Workspace
from ledger.provenance import disk
from ledger.provenance.environment import describe_python
from ledger.store.layout import AttemptFolder, Layout

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_RESERVE_BYTES = 2**18  # given up when the disk is full, to close the spool with
_BRIEF_SECONDS = 0.02  # after so brief an attempt, the next marks its view only if it lasts


def device_of(gpus: Sequence[Json]) -> str:
    return ",".join(gpu["uuid"] for gpu in gpus) or socket.gethostname()


class Executor:
    """Takes over its process: it handles the signals, and ends every descendant."""

    def __init__(self, layout: Layout, name: str, stop: Stop, held: Sequence[int] = ()) -> None:
        self._layout = layout
        self._scratch = layout.scratch / name
        self._stop = stop
        self._held = held
        self._attempts: Attempts | None = None
        self._environment: Json = {}
        self._holds_unharvested_files = False
        self._last_was_brief = False
        processes.adopt_orphans()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # ignored, it would hide how cells end
        for number in STOP_SIGNALS:
            signal.signal(number, self._on_signal)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def close(self) -> None:
        if self._attempts is not None:
            self._attempts.close()
        if not self._holds_unharvested_files:
            with contextlib.suppress(OSError):  # a sweep tries again
                disk.remove(str(self._scratch))

    def probe(self, setup: Setup) -> str | None:
        """Why the runner would not start, if it would not."""
        attempts = self._prepare(setup)
        if setup["command"]:
            return commands.cannot_start(attempts.workspace)
        capture = Capture(AttemptFolder(str(self._scratch / "probe")), [])
        error = attempts.import_error(capture)
        capture.close()
        self._attempts = None
        return error

    def run(self, ticket: Ticket) -> Summary:
        """Raises FileExistsError, having run nothing, if the claim already has a spool."""
        jobs = ticket["jobs"]
        summary = Summary(outcomes=[None] * len(jobs), seconds=0.0, error=None)
        spool = SpoolWriter(self._layout.spool(ticket["claim"]), ticket["claim"])
        closing: Json = {}
        try:
            self._run_jobs(ticket, spool, summary)
        except (LedgerError, OSError) as error:
            fault = _fault(error)
            summary["fault"] = (fault.exit_code, str(fault))
            closing = {"error": str(fault)}
            self._give_up_reserve()
        left = [
            job["index"] for job, done in zip(jobs, summary["outcomes"], strict=True) if not done
        ]
        with contextlib.closing(spool):
            spool.write("closed", {"left": left, **closing})
        return summary

    def _run_jobs(self, ticket: Ticket, spool: SpoolWriter, summary: Summary) -> None:
        setup = ticket["setup"]
        attempts = self._prepare(setup)
        attempts.start_afresh_if_dead()
        self._last_was_brief = False
        spool.write("environment", self._environment)
        common = {
            "device": device_of(setup["gpus"]),
            "environment": canonical.digest(self._environment),
            "cores": setup["cores"],
            **ticket.get("where", {}),
        }
        began = time.monotonic() - attempts.warm_up_seconds
        budget, streak = ticket.get("budget", float("inf")), ticket.get("streak", 0)
        group = broken_group = None
        for position, job in enumerate(ticket["jobs"]):
            within_group, group = group is not None and job.get("group") == group, job.get("group")
            if self._stop.check() or streak >= CRASHES_IN_A_ROW:
                break
            if summary["seconds"] > budget and not within_group:
                break
            if group is not None and group == broken_group:
                continue  # the rest of the group goes back with it, to keep their order
            started = common | {"index": job["index"], "started": round(time.time(), 3)}
            spool.write("started", started)
            summary["outcomes"][position] = "interrupted"
            finished = self._attempt(attempts, ticket["claim"], job, started, spool)
            outcome = summary["outcomes"][position] = finished["outcome"]
            streak = crash_streak(streak, job, outcome)
            if "record" not in finished:
                broken_group, summary["error"] = group, finished.get("error")
            summary["seconds"] = time.monotonic() - began - attempts.warm_up_seconds
            spool.keep_up()

    def _attempt(
        self, attempts: Attempts, claim: str, job: Job, started: Json, spool: SpoolWriter
    ) -> Json:
        workspace = attempts.workspace
        folder = self._layout.attempt(claim, job["index"])
        capture = Capture(folder, workspace.setup["metrics"])
        previous = None
        if "previous" in job:
            left = self._layout.attempt(job["previous"], job["index"]).artifacts
            previous = str(left / workspace.setup["workdir"])
        self._holds_unharvested_files = True
        finished = started.copy()

        def tell(kind: str, fields: Json) -> None:
            spool.write(kind, fields | {"index": job["index"]})

        def keep_up() -> None:
            workspace.mark(claim, job["index"])
            spool.keep_up()

        try:
            if not self._last_was_brief:
                workspace.mark(claim, job["index"])
            finished |= attempts.run(
                job["params"], previous, job.get("cap"), capture, tell, keep_up
            )
            finished |= capture.close() | workspace.harvest(folder)
            spool.write("finished", finished)
        except (OSError, LedgerError) as error:
            # The disk's fault, not the cell's: keep a result if there is one, and spend no retry.
            attempts.close()
            self._attempts = None
            self._give_up_reserve()
            if "outcome" not in finished:
                seconds = round(max(time.time() - started["started"], 0), 3)
                cut_off = {"outcome": "interrupted", "wall_seconds": seconds, "peak_memory": None}
                finished |= attempts.returned() or cut_off | {"error": str(_fault(error))}
            with contextlib.suppress(OSError):
                finished |= describe(folder, capture.progress)
            with contextlib.suppress(OSError, LedgerError):
                finished |= workspace.harvest(folder, restore=False)
            spool.write("finished", finished)
            self._holds_unharvested_files = False
            raise
        self._holds_unharvested_files = False
        self._last_was_brief = finished["wall_seconds"] < _BRIEF_SECONDS
        workspace.unmark()
        if workspace.was_replaced:  # the warm interpreter still stands in the old folder
            attempts.close()
            workspace.build()
        return finished

    def _prepare(self, setup: Setup) -> Attempts:
        if self._attempts is None or self._attempts.workspace.setup != setup:
            if self._attempts is not None:
                self._attempts.close()
                self._attempts = None
            workspace = Workspace(self._scratch, setup)
            workspace.build()
            (self._scratch / "reserve").write_bytes(os.urandom(_RESERVE_BYTES))
            gpus = [{"name": gpu["name"], "driver": gpu["driver"]} for gpu in setup["gpus"]]
            described = describe_python(setup["python"])
            self._environment = {"kind": "environment", "gpus": gpus, **described}
            self._attempts = Attempts(workspace, self._stop, self._held)
        return self._attempts

    def _give_up_reserve(self) -> None:
        with contextlib.suppress(OSError):
            (self._scratch / "reserve").unlink()

    def _on_signal(self, number: int, _: object) -> None:
        self._stop.outcome = self._stop.outcome or "interrupted"
        self._stop.cell_was_signalled |= number != signal.SIGINT


def _fault(error: OSError | LedgerError) -> LedgerError:
    if isinstance(error, LedgerError):
        return error
    if error.errno in DISK_FULL:
        return Stopped("The disk is full. No retry was spent: free some space, then go on.")
    return Stopped(f"The system failed us: {error}. No retry was spent: mend that, then go on.")
