"""One round: a study goes from `freeze` to `export` and an upgrade, with faults all the way."""

import contextlib
import json
import os
import re
import shutil
import signal
import sqlite3
import time
from collections import Counter
from pathlib import Path

from faults import invariants, subject
from faults.machine import ACTIONS

import ledger.migrations
from ledger.execution.child import processes
from ledger.store import database, schema

HANG_SECONDS = 150
_SIGNALS = {"kill": signal.SIGKILL, "pause": signal.SIGSTOP, "terminate": signal.SIGTERM}
_SIGNALS["interrupt"] = signal.SIGINT
_HONEST_EXITS = {0, 6, -9, -15, -2, 130, 143}


class Round:
    def __init__(self, harness, number, mode):
        self.random, self.family, self.disk = harness.random, harness.family, harness.disk
        self.io, self.io_calls = harness.io, harness.io_calls
        self.folder = self.disk.folder / f"round-{number}"
        self.project, self.witness = self.folder / "project", harness.folder / "witness"
        self.project.mkdir(parents=True)
        self.witness.write_bytes(b"")
        os.environ["WITNESS"] = str(self.witness)
        self.mode, self.faults, self.receipts, self.spooled = mode, Counter(), [], set()
        self._paused = {}

    def play(self, faults):
        """Returns what `invariants.check` counts. With no faults, it is the undisturbed run."""
        subject.write(self.project, self.mode)
        few = faults and max(faults // 12, 1)
        self._create(few)
        self._freeze(few)
        self._work(faults - 4 * few)
        counts = self.check()
        self._export(few)
        self._upgrade(few)
        self.check_manners()
        return counts

    def start(self, *arguments, before=lambda: None):
        return self.family.start(*arguments, folder=self.project, before=before)

    def finish(self, *commands, cleanly=True):
        ended = self.family.wait(lambda: None not in [c.code for c in commands], HANG_SECONDS)
        assert ended, f"hung: {self.family.roles()}"
        for command in commands:
            assert not (cleanly and command.code), f"{command.name}: {command.output}"
        return commands[0].output if commands else ""

    def check(self):
        gone = self.family.wait(lambda: not processes.descendants(), 30)
        assert gone, f"processes are left: {self.family.roles()}"
        self.spooled |= invariants.spooled_results(self.project)
        receipts = dict.fromkeys([self.receipts[0], self.random.choice(self.receipts)])
        return invariants.check(self.project, self.witness, receipts, self.spooled)

    def check_manners(self):
        while self.family.commands:
            command = self.family.commands.pop()
            command.close()
            said = f"{command.name} exited with {command.code}: {command.output}"
            assert command.code in _HONEST_EXITS, said
            # A worker quotes its cells' errors, and one that we interrupt has a traceback.
            ours = re.sub(r"(?s)crashed in a row.*", "", command.output)
            assert not re.search("Traceback|bug in ledger|is locked", ours), said

    def _disturb(self, name, arguments, before=lambda: None):
        """Run a short command with one fault, at one of its writes if we can arrange that."""
        action = self.random.choice([*ACTIONS, "kill", "full disk"] if self.io else ACTIONS[2:])
        with contextlib.ExitStack() as stack:
            if action == "full disk" and self.disk.is_small:
                stack.enter_context(self.disk.full(self.random.randrange(60_000), []))
                command = self.start(*arguments, before=before)
                self.finish(command, cleanly=False)
                self.faults[action, name] += command.code != 0
                return
        action = action.replace("full disk", "no space")
        if self.io:
            at, failures = self.random.randrange(self.io_calls[name]), self._failures(action)
            command = self.start(
                *arguments,
                before=lambda: [before(), self.io.arm(os.getpid(), action, at, failures)],
            )
            self.family.wait(lambda: command.code is not None or self.io.struck, HANG_SECONDS)
            struck = self.io.struck
        else:
            command = self.start(*arguments, before=before)
            self.family.wait(lambda: command.code is not None, self.random.random() / 2)
            if struck := command.code is None:
                processes.kill(command.pid, _SIGNALS[action])
        rivals = []
        if struck and action == "pause":
            if name != "export":  # a second one would be refused, as it should
                rivals.append(self.start(*arguments, before=before))
            self.family.wait(lambda: rivals and rivals[0].code is not None, 0.4)
            self.family.wait(lambda: _resume(command), HANG_SECONDS)
        self.finish(command, *rivals, cleanly=not struck or action == "pause")
        if self.io:
            self.io.disarm()
        self.faults[action, name] += struck

    def _failures(self, action):
        return self.random.choice([1, 1, 3, 1000]) if action in ACTIONS[:2] else 1

    def _undisturbed(self, name, arguments, before=lambda: None):
        """Also learns how many writes the command makes."""
        if not self.io:
            return self.finish(self.start(*arguments, before=before))
        counting = lambda: [before(), self.io.arm(os.getpid(), "kill", 0, 0)]  # noqa: E731
        output = self.finish(self.start(*arguments, before=counting))
        self.io_calls[name] = max(self.io_calls.get(name, 1), self.io.disarm()[0])
        return output

    def _create(self, faults):
        def create():
            ledger.api.Ledger.open(create=True).registry.close()

        for _ in range(faults):
            if (self.project / ".ledger/ledger.db").exists():
                self.finish(self.start("receipt"))
                shutil.rmtree(self.project / ".ledger")
            self._disturb("creation", ["receipt"], before=_explained(create))
        self._undisturbed("creation", ["receipt"], before=_explained(create))
        assert (self.project / ".ledger/.gitignore").read_text() == "*\n"

    def _freeze(self, faults):
        arguments = ["freeze", "study.yaml", "--json"]
        for _ in range(faults):
            self._disturb("freeze", arguments)
        frozen = json.loads(self._undisturbed("freeze", arguments))
        assert frozen["version"] == 1
        self.receipts.append(frozen["receipt"])

    def _work(self, faults):
        wanted = self.faults.total() + faults
        while self.faults.total() < wanted and not self._is_nearly_done():
            while len(self.family.running("worker")) < 2:
                self.start("worker", "--jobs", self.random.choice([1, 2]))
            awaited = self._executions() + self.random.choice([0, 0, 1, 1, 2, 3])
            self.family.wait(lambda awaited=awaited: self._executions() >= awaited, 1)
            self.spooled |= invariants.spooled_results(self.project)
            kinds = {self._signal: 12, self._collect: 3, self._fill_disk: 1, self._cut_power: 0.7}
            kinds[self._fail_io] = 4 if self.io else 0
            self.random.choices(list(kinds), list(kinds.values()))[0]()
            self._resume(until=self.faults.total())
        self._resume(until=float("inf"))
        self.finish(*self.family.running(), cleanly=False)
        self.finish(self.start("worker"))
        self.family.wait(lambda: "executor" not in self.family.roles().values(), HANG_SECONDS)
        self.receipts.append(
            json.loads(self._undisturbed("collect", ["collect", "--json"]))["receipt"]
        )

    def _executions(self):
        return self.witness.read_bytes().count(b"\n")

    def _is_nearly_done(self):
        return len({line.split()[0] for line in self.witness.read_bytes().splitlines()}) >= 70

    def _victim(self, *wanted):
        roles = self.family.roles()
        if present := [role for role in wanted if role in roles.values()]:
            role = self.random.choice(present)
            return role, self.random.choice([pid for pid in roles if roles[pid] == role])
        return None, None

    def _signal(self):
        role, pid = self._victim("worker", "executor", "warm parent", "cell", "cell")
        action = self.random.choices(list(_SIGNALS), [5, 3, 1, 1])[0]
        if pid is not None:
            processes.kill(pid, _SIGNALS[action])
            self.faults[action, role] += 1
            if action == "pause":
                self._paused[pid] = self.faults.total() + self.random.randrange(4)

    def _resume(self, until):
        """Pauses last for some further faults, and never so long that there can be none."""
        stalled = self.random.random() < 0.15
        if due := [pid for pid, end in self._paused.items() if end < until or stalled]:
            for pid in set(due).intersection(processes.descendants()):
                processes.kill(pid, signal.SIGCONT)
            self._paused = {pid: end for pid, end in self._paused.items() if pid not in due}

    def _fail_io(self):
        role, pid = self._victim("worker", "executor")
        if pid is not None:
            action = self.random.choice(ACTIONS[:3])
            self.io.arm(pid, action, self.random.randrange(12), self._failures(action))
            self.family.wait(lambda: self.io.struck, 0.7)
            time.sleep(0.03)
            self.faults[action, role] += self.io.disarm()[1]

    def _collect(self):
        """Beside the workers, or after one that has just been killed, so that there is work."""
        self._resume(until=float("inf"))  # a paused writer would rightly hold it up
        role, pid = self._victim("worker")
        if pid is not None:
            processes.kill(pid)
            self.faults["kill", role] += 1
        for _ in range(2):
            self._disturb("collect", ["collect"])

    def _fill_disk(self):
        with self.disk.full(self.random.choice([0, 4096, 30_000]), self.family.roles()):
            before = len(self.family.running("worker"))
            felt = self.family.wait(lambda: len(self.family.running("worker")) < before, 1.5)
        self.faults["full disk", "worker"] += felt

    def _cut_power(self):
        """Every process dies, and the spools lose or garble what they held."""
        self.family.kill_all()
        self.faults["kill", "everything"] += 1
        before = invariants.spooled_results(self.project)
        spools = sorted(self.project.glob(".ledger/spools/*"), key=os.path.getmtime)
        for path in spools[-3:]:
            data = bytearray(path.read_bytes())
            start = self.random.randint(max(len(data) - 1500, 0), len(data))
            length = min(self.random.choice([1, 100, 512]), len(data) - start)
            end, filling = self.random.choice(
                [(len(data), b""), (start + length, bytes(length)), (len(data), bytes(4096))]
            )
            data[start:end] = filling
            self.faults["torn", "spool"] += data != path.read_bytes()
            path.write_bytes(data)
        intact = invariants.spooled_results(self.project)
        self.spooled = (self.spooled - before) | intact

    def _export(self, faults):
        bundle = self.folder / self.random.choice(["bundle", "bundle.zip"])
        arguments = ["export", "study", bundle]
        for _ in range(faults):
            self._disturb("export", arguments)
            if bundle.exists():  # whole, or not at all
                self.finish(self.start("verify", bundle, "--receipt", self.receipts[-1]))
                shutil.rmtree(bundle) if bundle.is_dir() else bundle.unlink()
        self._undisturbed("export", arguments)
        self.finish(self.start("verify", bundle, "--receipt", self.receipts[-1]))

    def _upgrade(self, faults):
        scripts, file = self.folder / "migrations", self.project / ".ledger/ledger.db"
        shutil.copytree(ledger.migrations.__path__[0], scripts)
        migration = subject.NEXT_MIGRATION.format(current=schema.REVISION)
        (scripts / "versions/next.py").write_text(migration)

        def as_next_version():
            database.MIGRATIONS, schema.REVISION = str(scripts), "9000"

        original, (_, _, rows) = file.read_bytes(), _contents(file)
        for _ in range(faults):
            self._disturb("upgrade", ["receipt"], before=as_next_version)
            assert _contents(file) in [(schema.REVISION, False, rows), ("9000", True, rows)]
            file.with_name("ledger.db-journal").unlink(missing_ok=True)
            file.write_bytes(original)
        assert self.receipts[-1] in self._undisturbed("upgrade", ["receipt"], as_next_version)
        assert _contents(file) == ("9000", True, rows)
        file.write_bytes(original)


def _resume(command):
    """Again and again, since it may not have stopped yet."""
    if command.code is None:
        processes.kill(command.pid, signal.SIGCONT)
    return command.code is not None


def _explained(function):
    """Run something within the command, where its errors are explained."""

    def before():
        from ledger.cli import app

        callback = app.callback
        app.callback = lambda *given, **named: [function(), callback(*given, **named)]

    return before


def _contents(file: Path):
    with contextlib.closing(sqlite3.connect(file)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        (revision,) = connection.execute("SELECT * FROM alembic_version").fetchone()
        rows = connection.execute("SELECT * FROM entries").fetchall()
    return revision, len(rows[0]) > 8, [row[:8] for row in rows]
