"""What a user waits for once the cells have run."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import BIN, Bench, Cost, ledger, measure, medians, report, report_limit, run
from benchmarks.tui import whole_matrix
from ledger.wording import duration, size


def start_up(bench: Bench) -> None:
    cells = bench.size(14_000)
    folder = bench.finished(cells)
    found = medians(
        3 * bench.rounds,
        help=lambda: ledger(folder, "--help").seconds,
        status=lambda: ledger(folder, "status").seconds,
        optuna=lambda: run(BIN / "optuna", "--help", cwd=folder).seconds,
    )
    report("`ledger --help`", found["help"], "`optuna --help`", found["optuna"], at_most=1 / 4)
    work = f"`ledger status` on {cells:,} cells"
    report(work, found["status"], "`optuna --help`", found["optuna"], at_most=1)


def records(bench: Bench) -> None:
    cells = bench.size(10_000)
    ours, peers = bench.finished(cells), bench.folder / f"peers-{cells}"
    if not peers.exists():
        # Filled in memory where that can be done, since only reading them is timed.
        with tempfile.TemporaryDirectory(
            dir="/dev/shm" if sys.platform == "linux" else None
        ) as fast:
            (filling := Path(fast, "peers")).mkdir()
            measure(filling, "optuna_jobs", cells, "journal.log")
            measure(filling, "mlflow_jobs", cells)
            shutil.copytree(filling, peers)
    found = medians(
        bench.rounds,
        ours=lambda: measure(ours, "ledger_read", cells),
        optuna=lambda: measure(peers, "optuna_read", cells, "journal.log"),
        mlflow=lambda: measure(peers, "mlflow_read", cells),
    )
    work = f"Open and read {cells:,} records in Python"
    report(work, found["ours"], "Optuna's journal store", found["optuna"], at_most=1 / 5)
    report(work, found["ours"], "MLflow on SQLite", found["mlflow"], at_most=1 / 30)


def verify(bench: Bench) -> None:
    cells = bench.size(100_000)
    folder = bench.finished(cells)
    found = medians(
        bench.rounds,
        verify=lambda: ledger(folder, "verify").seconds,
        gate=lambda: ledger(folder, "gate", "sweep").seconds,
        bare=lambda: measure(folder, "bare_read"),
    )
    for command in ("verify", "gate"):
        work = f"`ledger {command}` on {cells:,} cells"
        report(work, found[command], "a bare read, hash and decode", found["bare"], at_most=3)


def scale(bench: Bench) -> None:
    """One round at the large size, between two at the small one."""
    small, large = bench.size(100_000), bench.size(1_000_000)

    def cost(command: str, cells: int) -> Cost:
        if command == "tui":
            return whole_matrix(bench.finished(cells), cells)
        if command == "freeze":
            return ledger(bench.project("fresh", cells), "freeze", "sweep.yaml")
        if command == "export":
            return ledger(
                bench.finished(cells), "export", "sweep", bench.empty("export") / "bundle"
            )
        return ledger(bench.finished(cells), command, *["sweep"] * (command == "gate"))

    for command in ("freeze", "verify", "gate", "export", "tui"):
        before, big, after = (cost(command, cells) for cells in (small, large, small))
        work = f"`ledger {command}` on {large:,} cells"
        report(work, big.seconds, f"on {small:,}", (before.seconds + after.seconds) / 2, at_most=12)
        report_limit("Its memory", big.peak_bytes, 2e9, size)
    each = (bench.finished(large) / ".ledger" / "ledger.db").stat().st_size / large
    report_limit("Database for a no-op cell", each, 1500, "{:,.0f} B".format)


def freeze_again(bench: Bench) -> None:
    files, folder = bench.size(20_000), bench.project("repository", 4)
    for number in range(files):
        path = folder / f"src/{number // 100}/{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"VALUE = {number}\n" * 50)
    (folder / ".gitignore").write_text("data.bin\n")
    (folder / "data.bin").touch()
    os.truncate(folder / "data.bin", bench.size(10 * 10**9))
    with (folder / "sweep.yaml").open("a") as protocol:
        protocol.write("inputs: {data: data.bin}\n")
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.org", "-c", "gc.auto=0"]
    for step in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run(*git, *step, cwd=folder)
    ledger(folder, "freeze", "sweep.yaml")
    found = medians(
        2 * bench.rounds + 1,
        ours=lambda: measure(folder, "ledger_freeze_again"),
        git=lambda: run("git", "status", cwd=folder).seconds,
    )
    work = (
        f"Freeze again, {files:,} files and a {size(bench.size(10 * 10**9))} input, after start-up"
    )
    report(work, found["ours"], "`git status`", found["git"], at_most=3)


def commands(bench: Bench) -> None:
    """Every other command, on a small ledger and a large one. This adds rows to both."""
    sizes = (48, bench.size(100_000))
    print(f"\n| Command | {sizes[0]} cells | {sizes[1]:,} cells |\n|---|---|---|")
    ids = {}
    for cells in sizes:
        listing = ledger(bench.finished(cells), "cells", "sweep").output
        ids[cells] = listing.splitlines()[-1].split()[0]
    for line in [
        *("receipt", "status", "history", "gate sweep", "show ID", "logs ID", "cells sweep"),
        *("cells sweep --json", "check sweep.yaml", "try sweep.yaml", "freeze sweep.yaml"),
        *("worker", "collect", "note sweep TEXT", "replay ID", "reindex"),
    ]:

        def timed(cells: int, line: str = line) -> str:
            words = line.replace("ID", ids[cells]).split()
            found = medians(bench.rounds, it=lambda: ledger(bench.finished(cells), *words).seconds)
            return duration(found["it"])

        print(f"| `{line}` | {' | '.join(map(timed, sizes))} |", flush=True)
