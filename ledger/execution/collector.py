"""Turns spools into rows. Safe to repeat, to run twice at once, and to kill."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ledger.canonical import Json
from ledger.execution import liveness, locks, salvage, spool
from ledger.execution.child import processes
from ledger.execution.slurm import folders
from ledger.execution.slurm.scheduler import Task
from ledger.execution.slurm.upkeep import BRIEF_PATIENCE_SECONDS, Upkeep
from ledger.execution.workspace import SCRATCH_VARIABLE
from ledger.provenance import disk
from ledger.provenance.objects import hash_file
from ledger.registry import claims
from ledger.registry.registry import Registry, Transaction
from ledger.store import index, queue
from ledger.store.chain import Entry
from ledger.wording import counted, short, typed_path


@dataclass
class Collected:
    attempts: list[tuple[Entry, Json]] = field(default_factory=list)
    """Each with its claim, as the spool gave it."""
    ends: list[Entry] = field(default_factory=list)
    late: int = 0
    remarks: list[str] = field(default_factory=list)
    """What went wrong with the claims that ended."""
    sizes: dict[int, int] = field(default_factory=dict)
    """How long the spools that may yet grow were, by their claims' places."""


class Collector:
    def __init__(self, registry: Registry, patience: float = BRIEF_PATIENCE_SECONDS) -> None:
        """`patience` is how many seconds Slurm gets to answer."""
        self.slurm = Upkeep(registry, patience)
        self._registry = registry
        self._layout = registry.layout
        self._sizes: dict[int, int] = {}
        self._spools: list[queue.OpenSpool] = []

    def collect(
        self,
        wanted: Callable[[Entry], bool] = lambda claim: True,
        given_up: Collection[int] = (),
        reason: str | None = None,
    ) -> Collected:
        """Collect the wanted claims' spools. Writes nothing if they hold nothing new.

        `given_up` are claims that a person has declared dead, for `reason`.
        """
        with self._registry.reading() as reader:
            self._spools = queue.spools(reader.connection, ended=True, known=self._spools)
        watched = {each.claim.seq for each in self._spools}
        spools = [each for each in self._spools if wanted(each.claim)]
        open_claims = [each.claim for each in spools if not each.ended]
        listing = self.slurm.listing_for(open_claims)
        dead = liveness.dead(self._layout, open_claims, listing) | set(given_up)
        due = [each.claim for each in spools if each.claim.seq in dead or self._has_news(each)]
        collected = Collected()
        if due:
            with self._registry.writing() as transaction:
                for claim in due:
                    remarks = {"given_up": reason} if claim.seq in given_up else {}
                    self._collect(transaction, claim, claim.seq in dead, remarks, collected)
        known = self._sizes | collected.sizes  # only now that they are committed
        self._sizes = {seq: known[seq] for seq in watched & known.keys()}
        for end in collected.ends:
            if end.body["closed"] and "damaged" not in end.body:
                self._layout.spool(end.body["claim"]).unlink(missing_ok=True)
        return collected

    def sweep(self) -> None:
        """Remove what dead workers, submitters and executors left, once no open claim needs it."""
        self.slurm.mend()
        layout = self._layout
        roles = ("worker", "executor", "submit")
        names = [name for role in roles for name in locks.names(layout, role)]
        gone = {name for name in names if not locks.is_held(layout, name)}
        if gone:
            with self._registry.reading() as reader:
                gone -= {each.claim.body["executor"] for each in reader.open_spools()}
        for name in gone:
            with contextlib.suppress(OSError):  # another sweep, or another user's
                if name.startswith("executor"):
                    processes.end_those_with(SCRATCH_VARIABLE, str(layout.scratch / name))
                    disk.remove(str(layout.scratch / name))
                locks.remove(layout, name)

    def _has_news(self, open_spool: queue.OpenSpool) -> bool:
        claim, path = open_spool.claim, self._layout.spool(open_spool.claim.id)
        size = _size(path)
        if size < open_spool.collected or size == self._sizes.get(claim.seq):
            return False
        if size - open_spool.collected > 2**16:  # not worth reading twice
            return True
        reading = spool.read(path, claim.id, open_spool.collected)
        if reading.finished or reading.cut_short or (reading.closed and not open_spool.ended):
            return True
        self._sizes[claim.seq] = size
        return False

    def _collect(
        self, transaction: Transaction, claim: Entry, dead: bool, remarks: Json, into: Collected
    ) -> None:
        current = queue.spool_of(transaction.connection, claim)
        if current is None:  # another collector has just ended it
            return
        path = self._layout.spool(claim.id)
        if dead and not current.ended:
            path.parent.mkdir(exist_ok=True)
            with contextlib.suppress(FileExistsError):
                path.open("x").close()  # so that no executor can take the claim up after all
        declared = claims.stage_of(transaction, claim).spec.metrics
        reading = spool.read(path, claim.id, current.collected, declared)
        into.sizes[claim.seq] = reading.size
        if current.ended:
            late = [*reading.cut_short, *reading.finished, *reading.after_closing]
            if late:
                claims.add_late(transaction, claim, late, reading.offset)
                into.late += len(late)
            return

        for environment in reading.environments:
            transaction.once(claim.protocol, environment)
        lost = salvage.unfinished(self._layout, claim, declared, reading, dead)
        attempts = [*reading.finished, *lost]
        surplus = claims.add_attempts(transaction, claim, attempts)
        into.attempts += [(claim, attempt) for attempt in attempts if attempt not in surplus]
        if late := [*surplus, *reading.after_closing]:
            claims.add_late(transaction, claim, late, reading.offset)
            into.late += len(late)
        if not dead and reading.closed is None:
            index.mark_collected(transaction.connection, claim.seq, reading.offset)
            return

        closed = reading.closed or {}
        if "error" in closed:
            remarks = remarks | {"error": closed["error"]}
        if damaged := spool.damaged_lines(path, claim.id) + reading.senseless:
            remarks = remarks | {"damaged": damaged}
        identity = {"sha256": hash_file(path), "size": min(reading.size, _size(path))}
        into.ends.append(claims.end(transaction, claim, identity, closed.get("left"), **remarks))
        into.remarks += self._troubles(claim, into.ends[-1].body)
        del into.sizes[claim.seq]

    def _troubles(self, claim: Entry, end: Json) -> Iterator[str]:
        if "damaged" in end:
            yield (
                f"{typed_path(self._layout.spool(claim.id))} had "
                f"{counted(end['damaged'], 'torn, edited or foreign line')}, which gave no record."
            )
        if slurm := claim.body.get("slurm"):
            task = f"Task {Task.of(slurm)} (claim {short(claim.id)})"
            output = folders.output_of(self._layout, slurm)
            if end.get("error", "").startswith(folders.WITHDRAWN):
                return
            if "error" in end:
                yield f"{task} stopped: {end['error']}"
            elif not end["closed"]:
                see = f": see {typed_path(output)}" if _size(output) else ", and left no output."
                yield f"{task} ended without closing its spool{see}"


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
