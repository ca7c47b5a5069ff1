"""Time `ledger verify` and `ledger export` beside a bare loop over the same rows.

    python benchmarks/audit.py FOLDER [--cells N] [--rounds N]

The ledger is written through the registry, with rows like a worker's, and kept in FOLDER for the
next run. Each figure is a whole process, start-up included: its CPU time and its peak memory.
"""

import argparse
import contextlib
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from ledger.api import Ledger
from ledger.registry import claims

PROTOCOL = """\
name: scale
question: Does the treated arm score higher?
code: [noop.py]
stages:
  main:
    run: noop:main
    grid: {arm: [plain, treated]}
    seeds: {seed: {range: %d}}
    metrics: [score]
    gates:
      finishes: all(cells().state == "ok")
      margin: lower_bound(cells(arm="treated").score - cells(arm="plain").score, 0.95) > -1
"""
BARE = """
import hashlib, json, sqlite3
for (body,) in sqlite3.connect(".ledger/ledger.db").execute("SELECT body FROM entries"):
    hashlib.sha256(body.encode()).digest()
    json.loads(body)
"""
LEDGER = ["-m", "ledger"]
COMMANDS = {
    "bare loop": ["-c", BARE],
    "verify": [*LEDGER, "verify"],
    "export": [*LEDGER, "export", "scale", "bundle"],
    "verify bundle": [*LEDGER, "verify", "bundle"],
}


def build(folder, cells):
    folder.mkdir(parents=True)
    (folder / "noop.py").write_text("def main(cell):\n    return {'score': 0.0}\n")
    (folder / "scale.yaml").write_text(PROTOCOL % (cells // 2))
    draw = random.Random(0).random
    with Ledger.open(folder, create=True) as ledger:
        ledger.freeze(folder / "scale.yaml")
        environment = {"kind": "environment", "python": "3", "packages": {}, "gpus": []}
        environment |= {"implementation": "cpython", "platform": "linux", "variables": {}}
        place = {"host": "node", "device": "node"}
        for _ in range(0, cells, 1000):
            with ledger.registry.writing() as transaction:
                stage = next(transaction.outline.stages)
                waiting = claims.claimable(transaction, stage, None, 1000)
                claim = claims.claim(transaction, stage, waiting, executor="executor", **place)
                alike = place | {"environment": transaction.once("scale", environment)}
                alike |= {"outcome": "finished", "cores": 1, "peak_memory": 30_000_000}
                attempts = [
                    alike
                    | {"index": each.cell, "started": round(time.time(), 3)}
                    | {"wall_seconds": round(draw() / 1000, 6)}
                    | {"record": {"state": "ok", "metrics": {"score": draw()}}}
                    for each in waiting
                ]
                claims.add_attempts(transaction, claim, attempts)
                claims.end(transaction, claim, {"sha256": "0" * 64, "size": 0}, [])


def cost(folder, arguments):
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, arguments
    kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return usage.ru_utime + usage.ru_stime, kilobytes * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cells", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    folder = given.folder / str(given.cells)
    if not folder.exists() and not os.fork():  # or this process's memory would count as theirs
        build(folder, given.cells)
        os._exit(0)
    with contextlib.suppress(ChildProcessError):
        os.wait()
    costs = {name: [] for name in COMMANDS}
    for _ in range(given.rounds):
        shutil.rmtree(folder / "bundle", ignore_errors=True)
        for name, arguments in COMMANDS.items():
            costs[name].append(cost(folder, arguments))
    seconds = {name: statistics.median(cpu for cpu, _ in each) for name, each in costs.items()}
    for name, each in costs.items():
        ratio, peak = seconds[name] / seconds["bare loop"], max(memory for _, memory in each)
        print(f"{name:14} {seconds[name]:7.2f} s {ratio:5.1f} x {peak:6.0f} MB")


if __name__ == "__main__":
    main()
