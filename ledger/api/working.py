"""Collecting by hand, outside any worker."""

from __future__ import annotations

from collections.abc import Collection

from ledger.api import finding
from ledger.canonical import Json
from ledger.errors import BadInput
from ledger.execution import liveness
from ledger.execution.collector import Collected, Collector
from ledger.execution.slurm.scheduler import Task
from ledger.execution.slurm.upkeep import Upkeep
from ledger.execution.strays import foreign_spools
from ledger.registry.actions import checked_text
from ledger.registry.registry import Registry
from ledger.store.chain import Entry
from ledger.wording import listed, short, typed_path

_PATIENCE_SECONDS = 60.0


def catch_up(registry: Registry) -> None:
    """Collect in passing, for a command that a silent Slurm must not hold up."""
    _collect(Collector(registry))


def collect(registry: Registry, give_up: str | None = None, reason: str | None = None) -> Json:
    collector, given_up = Collector(registry, _PATIENCE_SECONDS), []
    if give_up is not None:
        claim = finding.find(registry, give_up)
        checked_text(reason or "", "reason")
        with registry.reading() as reader:
            if claim.seq not in {each.claim.seq for each in reader.open_spools()}:
                raise BadInput(
                    f"{short(claim.id)} is not an open claim. `ledger status` lists them."
                )
        _refuse_if_alive(registry, claim)
        given_up.append(claim.seq)
    collected = _collect(collector, given_up, reason)
    remarks = [*collected.remarks, *collector.slurm.doubts()]
    if foreign := list(map(typed_path, foreign_spools(registry))):
        remarks.append(f"Foreign to this ledger's open claims, and left alone: {listed(foreign)}")
    with registry.reading() as reader:
        return {
            "attempts": len(collected.attempts),
            "records": sum("record" in attempt for _, attempt in collected.attempts),
            "ended": len(collected.ends),
            "unaccounted": sum(len(end.body["unaccounted"]) for end in collected.ends),
            "late": collected.late,
            "open": len(reader.open_spools()),
            "foreign": foreign,
            "remarks": remarks,
            "receipt": str(reader.receipt),
        }


def _collect(
    collector: Collector, given_up: Collection[int] = (), reason: str | None = None
) -> Collected:
    collector.slurm.mend()  # first, since it may close claims
    collected = collector.collect(given_up=given_up, reason=reason)
    collector.sweep()
    return collected


def _refuse_if_alive(registry: Registry, claim: Entry) -> None:
    if liveness.is_local(claim) and not liveness.dead(registry.layout, [claim]):
        raise BadInput(f"Claim {short(claim.id)} is alive on this host. Stop its worker instead.")
    if listing := Upkeep(registry).listing_for([claim]):
        slurm = claim.body["slurm"]
        if not listing.cluster.cannot_see(slurm) and not listing.omits(slurm):
            raise BadInput(
                f"Claim {short(claim.id)} is in Slurm's queue. Instead: scancel {Task.of(slurm)}"
            )
