"""Times the real `ledger tui` through a pseudo-terminal, beside an empty Textual app. Linux only.

    python benchmarks/tui.py [--replicates 500] [--rounds 7] [--idle 20] [--keep DIR]

The stage has 28 conditions by so many replicates: 500 give 14,000 cells, 35,715 a million.
Its records are written through the registry, all but the last few, so it is still incomplete.
"""

from __future__ import annotations

import argparse
import fcntl
import os
import pty
import re
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from contextlib import closing
from pathlib import Path

from ledger.api import Ledger
from ledger.registry import claims

PROTOCOL = """
name: sweep
code: [unused.py]
stages:
  full:
    command: "true"
    grid: {strength: [1, 2], mode: [lead, tail], effect: [0, 1, 2, 3, 4, 5, 6]}
    seeds: {replicate: {range: %d}}
    metrics: [score]
    gates: {good: mean(available(cells().score)) > 0.4}
"""
EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self): yield Static("ready")
Empty().run()
"""
TUI = [sys.executable, "-m", "ledger", "tui"]
CONDITIONS, LEFT_TO_RUN = 28, 100
ESCAPES = re.compile(rb"\x1b\[[0-9;?<>=$]*[a-zA-Z]")
RIGHT, LEFT = "\x1b[C", "\x1b[D"


Timing = tuple[float, float]
"""Seconds on the clock, and of processor time: on a busy machine only the second is steady."""


class Terminal:
    def __init__(self, command: list[str], folder: Path) -> None:
        self._end, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 140, 0, 0))
        # An installed package comes compiled, and a checkout may not.
        compiled = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
        self.began = time.perf_counter()
        self.process = subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor"} | compiled,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
        )
        os.close(theirs)

    def until(self, pattern: str, patience: float = 120) -> float:
        """The time at which new output first matched."""
        seen = b""
        while not re.search(pattern, ESCAPES.sub(b"", seen).decode(errors="replace")):
            if not select.select([self._end], [], [], patience)[0]:
                raise TimeoutError(pattern)
            seen = seen[-100_000:] + os.read(self._end, 2**16)
        return time.perf_counter()

    def drain(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if select.select([self._end], [], [], left)[0]:
                os.read(self._end, 2**16)

    def press(self, key: str, pattern: str) -> Timing:
        self.drain(0.25)
        used, began = self.usage()[0], time.perf_counter()
        os.write(self._end, key.encode())
        return self.until(pattern) - began, self.usage()[0] - used

    def usage(self) -> tuple[float, float]:
        """Processor seconds and resident bytes, of the app and the processes that read for it."""
        pid = self.process.pid
        seconds = resident = 0.0
        for each in [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]:
            for task in Path(f"/proc/{each}/task").iterdir():
                seconds += int((task / "schedstat").read_text().split()[0]) / 1e9
            pages = int(Path(f"/proc/{each}/statm").read_text().split()[1])
            resident += pages * os.sysconf("SC_PAGE_SIZE")
        return seconds, resident

    def settle(self) -> None:
        """Until it has finished whatever it was reading."""
        while True:
            before = self.usage()[0]
            self.drain(3)
            if self.usage()[0] - before < 0.1:
                return

    def close(self) -> None:
        self.process.terminate()
        self.process.wait()
        os.close(self._end)


def add_records(ledger: Ledger, count: int) -> None:
    with ledger.registry.writing() as transaction:
        stage = transaction.outline.named("sweep")[0]
        cells = claims.claimable(transaction, stage, None, count)
        claim = claims.claim(transaction, stage, cells, host="benchmark")
        attempt = {"started": time.time(), "device": "benchmark", "environment": "", "cores": 1}
        attempt |= {"outcome": "finished", "wall_seconds": 1.0}
        finished = [
            attempt | {"index": index, "record": {"state": "ok", "metrics": {"score": score}}}
            for index, score in ((each.cell, each.cell * 0.618 % 1) for each in cells)
        ]
        claims.add_attempts(transaction, claim, finished)
        claims.end(transaction, claim, {"sha256": "", "size": 0}, left=[])


def prepare(folder: Path, replicates: int) -> Ledger:
    folder.mkdir(exist_ok=True)
    (folder / "unused.py").touch()
    (folder / "sweep.yaml").write_text(PROTOCOL % replicates)
    ledger = Ledger.open(folder, create=True)
    if not ledger.status()["protocols"]:
        ledger.freeze(folder / "sweep.yaml")
    while (extra := counts(ledger)["queued"] - LEFT_TO_RUN) > 0:
        add_records(ledger, min(extra, 20_000))
    return ledger


def counts(ledger: Ledger) -> dict[str, int]:
    return dict(ledger.status()["protocols"][0]["stages"][0]["counts"])


def report(name: str, timings: list[Timing]) -> None:
    clock, processor = (
        f"median {1000 * statistics.median(seconds):,.0f} ms, most {1000 * max(seconds):,.0f}"
        for seconds in zip(*timings, strict=True)
    )
    print(f"{name}, {len(timings)} times: {clock} (processor: {processor})", flush=True)


def first_screens(folder: Path, cells: int, rounds: int) -> None:
    with closing(Terminal(TUI, folder)) as warming:
        warming.until("PROVISIONAL")
        for key in "23456?":
            warming.press(key, ".")
        warming.settle()
    apps = {
        "empty app": ([sys.executable, "-c", EMPTY_APP], "ready"),
        "first screen": (TUI, f"/{cells:,}"),
    }
    timings: dict[str, list[Timing]] = {name: [] for name in apps}
    for _ in range(rounds):
        for name, (command, sign) in apps.items():
            with closing(Terminal(command, folder)) as terminal:
                timings[name].append((terminal.until(sign) - terminal.began, terminal.usage()[0]))
    for name, each in timings.items():
        report(name, each)
    ratios = [ours[0] / empty[0] for empty, ours in zip(*timings.values(), strict=True)]
    print(f"first screen / empty app: median {statistics.median(ratios):.2f} (required 2)")


def session(ledger: Ledger, folder: Path, cells: int, rounds: int, idle: float) -> None:
    with closing(Terminal(TUI, folder)) as terminal:
        terminal.until(f"/{cells:,}")
        views = {"2": "Cells( ·| ─)", "3": "threshold", "4": "GPUs on", "5": "History ·"}
        views |= {"6": "on disk", "1": "Protocols"}
        first = [terminal.press(key, sign) for key, sign in views.items()]
        report("key: first visit to a view, while the stage is being read", first)
        terminal.press("2", views["2"])
        terminal.settle()
        terminal.press("1", views["1"])
        again = [terminal.press(key, sign) for _ in range(rounds) for key, sign in views.items()]
        report("key: turn to a view", again)
        terminal.press("2", views["2"])
        moves = [terminal.press(key, "replicate=") for _ in range(rounds) for key in (RIGHT, LEFT)]
        report("key: move in the matrix", moves)
        drills = []
        for _ in range(rounds):
            drills.append(terminal.press("\r", "Cells · replicate"))
            terminal.press("\x1b", "× replicate")
        report("key: drill down", drills)

        delays = []
        for number in range(rounds):
            terminal.drain(0.5 + number * 0.618 % 1)  # at any phase of the TUI's polling
            add_records(ledger, 1)
            committed, used = time.perf_counter(), terminal.usage()[0]
            shown = terminal.until(f"● {counts(ledger)['ok']:,} ok")
            delays.append((shown - committed, terminal.usage()[0] - used))
        report("new record in the matrix", delays)

        terminal.press("1", views["1"])
        terminal.settle()
        before = terminal.usage()[0]
        terminal.drain(idle)
        after, resident = terminal.usage()
        print(f"idle: {(after - before) / idle:.2%} of a core; {resident / 1e6:,.0f} MB resident")

    with closing(Terminal(TUI, folder)) as terminal:
        whole = terminal.until(f"● {counts(ledger)['ok']:,} ok") - terminal.began
        print(f"from launch to the whole matrix: {whole:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--idle", type=float, default=20, help="seconds")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the ledger for another run")
    options = parser.parse_args()
    cells = CONDITIONS * options.replicates
    with tempfile.TemporaryDirectory() as spare:
        folder = options.keep or Path(spare)
        with prepare(folder, options.replicates) as ledger:
            print(f"{cells:,} cells; load average {os.getloadavg()[0]:.1f}", flush=True)
            first_screens(folder, cells, options.rounds)
            session(ledger, folder, cells, options.rounds, options.idle)


if __name__ == "__main__":
    main()
