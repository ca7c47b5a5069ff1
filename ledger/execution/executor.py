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

_RESERVE_BYTES = 2**18  # given up when the disk is full, to close the spool with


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
        processes.adopt_orphans()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self._on_signal)

    def close(self) -> None:
        if self._attempts is not None:
            self._attempts.close()
        if not self._holds_unharvested_files:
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
            fault = error if isinstance(error, LedgerError) else _disk_fault(error)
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
        try:
            finished |= attempts.run(
                job["params"], previous, job.get("cap"), capture, spool.write, spool.keep_up
            )
            finished |= capture.close() | workspace.harvest(folder)
            spool.write("finished", finished)
        except OSError as error:
            # The disk's fault, not the cell's: keep a result if there is one, and spend no retry.
            attempts.close()
            self._give_up_reserve()
            if "record" not in finished:
                seconds = round(time.time() - started["started"], 3)
                finished |= {"outcome": "interrupted", "wall_seconds": seconds}
                finished |= {"peak_memory": None, "error": str(_disk_fault(error))}
            with contextlib.suppress(OSError):
                finished |= describe(folder, capture.progress)
                finished |= workspace.harvest(folder, restore=False)
            spool.write("finished", finished)
            self._attempts, self._holds_unharvested_files = None, False
            raise
        self._holds_unharvested_files = False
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
        (self._scratch / "reserve").unlink(missing_ok=True)

    def _on_signal(self, number: int, _: object) -> None:
        self._stop.outcome = self._stop.outcome or "interrupted"
        self._stop.cell_was_signalled |= number != signal.SIGINT


def _disk_fault(error: OSError) -> Stopped:
    if error.errno in DISK_FULL:
        return Stopped("The disk is full. No retry was spent: free some space, then go on.")
    return Stopped(f"The system failed us: {error}. No retry was spent: mend that, then go on.")
