"""Disturbs whole studies at random, and checks after each that nothing was lost. Linux only.

    python tests/faults/harness.py --seed 1 --faults 2000
    python tests/faults/harness.py --workers 64 --cells 100000 --reuse

The seed fixes what is drawn. Where a signal lands also depends on the scheduler.
"""

import argparse
import contextlib
import gc
import importlib
import json
import os
import random
import resource
import shutil
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])

from faults import invariants, machine, subject  # noqa: E402

_FAULTS_A_ROUND = 60
_LOCK_SECONDS = 10
# Imported once here, instead of in each command's fork.
_PRELOADED = """alembic.command alembic.config ledger.api.drafting ledger.api.working ledger.cli
ledger.audit.exporting ledger.cli.progress ledger.cli.verdicts ledger.execution.once
ledger.protocol.load scipy.special"""


class Harness:
    def __init__(self, folder, seed, megabytes):
        self.folder = folder
        self.disk = machine.Disk(folder / "disk", megabytes)  # first: it takes a lone thread
        self.random = random.Random(seed)
        self.family = machine.Family()
        orders = os.environ.get("FAULT_ORDERS")
        self.io = orders and machine.FailingIo(orders)
        self.io_calls = {"collect": 25}
        for module in _PRELOADED.split():
            importlib.import_module(module)
        gc.freeze()

    def round(self, number, mode):
        from faults.rounds import Round

        return Round(self, number, mode)

    def disturb(self, wanted):
        calm = self.round(0, "reused")
        calm.play(0)
        expected = invariants.conclusion(calm.project)
        faults, totals = Counter(), Counter()
        while faults.total() < wanted:
            totals["rounds"] += 1
            mode = self.random.choices(subject.MODES, [4, 3, 2, 3, 1])[0]
            played = self.round(totals["rounds"], mode)
            totals.update(played.play(min(_FAULTS_A_ROUND, max(wanted - faults.total(), 24))))
            assert invariants.conclusion(played.project) == expected, "another verdict"
            faults += played.faults
            shutil.rmtree(played.folder)
            print(f"round {totals['rounds']} ({mode}): {faults.total()} faults", file=sys.stderr)
        kinds = {f"{action}: {victim}": count for (action, victim), count in sorted(faults.items())}
        means = {"tmpfs": self.disk.is_small, "failing_io": bool(self.io)}
        return {"faults": faults.total(), **totals, **means, "kinds": kinds}

    def crowd(self, count, cells, reuse):
        """Many workers at once, with a reader, and a writer that keeps the database to itself."""
        played = self.round(0, "forked")
        subject.write_crowded(played.project, cells, reuse)
        frozen = played.finish(played.start("freeze", "study.yaml", "--json"))
        played.receipts.append(json.loads(frozen)["receipt"])
        # Each in a session of its own, like its executor, or the scheduler would starve them.
        workers = [played.start("worker", "--jobs", 1, before=os.setsid) for _ in range(count)]
        self.family.wait(lambda: played.witness.stat().st_size, 150)
        file = played.project / ".ledger/ledger.db"
        with contextlib.closing(sqlite3.connect(file, timeout=150)) as writer:
            writer.execute("BEGIN EXCLUSIVE")
            self.family.wait(lambda: False, _LOCK_SECONDS)
        while not self.family.wait(lambda: not self.family.running("worker"), 3):
            played.finish(played.start("status"))
        played.finish(*workers)
        played.check_manners()
        counts = played.check()
        assert counts == dict.fromkeys(counts, cells) | {"unaccounted": 0}, counts
        assert invariants.conclusion(played.project)[0] == "pass"
        return {"workers": count, "workers_that_claimed": _claimants(played.project), **counts}


def _claimants(project):
    with contextlib.closing(sqlite3.connect(project / ".ledger/ledger.db")) as database:
        claims = database.execute("SELECT body FROM entries WHERE kind = 'claim'")
        return len({json.loads(body)["worker"] for (body,) in claims})


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=200, help="at least so many")
    parser.add_argument("--workers", type=int, help="instead of faults: so many at once")
    parser.add_argument("--cells", type=int, default=1000, help="for those workers")
    parser.add_argument("--reuse", action="store_true", help="those cells share processes")
    parser.add_argument("--plain", action="store_true", help="neither mount nor compile anything")
    options = parser.parse_args()
    for name in ("LEDGER_DIR", "VIRTUAL_ENV", "CONDA_PREFIX"):
        os.environ.pop(name, None)
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    if "FAULT_ORDERS" in os.environ:
        folder = Path(os.environ["FAULT_ORDERS"]).parent
    else:
        folder = Path(tempfile.mkdtemp(prefix="ledger-faults-")).resolve()
        if not (options.workers or options.plain):
            machine.restart_with_failing_io(folder)
    began = time.monotonic()
    harness = Harness(folder, options.seed, 0 if options.workers or options.plain else 12)
    try:
        if options.workers:
            figures = harness.crowd(options.workers, options.cells, options.reuse)
        else:
            figures = harness.disturb(options.faults)
    except BaseException:
        harness.family.kill_all()
        for command in harness.family.commands[-8:]:
            print(f"{command.name} ({command.code}): {command.output[-600:]}", file=sys.stderr)
        shutil.copytree(harness.disk.folder, folder / "kept", symlinks=True)
        print(f"The ledger is kept in {folder / 'kept'}", file=sys.stderr)
        raise
    harness.disk.close()
    shutil.rmtree(folder)
    used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    figures["cpu_seconds"] = round(sum(each.ru_utime + each.ru_stime for each in used))
    print(json.dumps(figures | {"seconds": round(time.monotonic() - began)}, indent=1))


if __name__ == "__main__":
    main()
