"""Collecting by hand, outside any worker."""

from __future__ import annotations

from ledger.api import showing
from ledger.canonical import Json
from ledger.errors import BadInput
from ledger.execution import liveness
from ledger.execution.collector import Collector
from ledger.registry.actions import checked_text
from ledger.registry.registry import Registry
from ledger.wording import short


def collect(registry: Registry, give_up: str | None = None, reason: str | None = None) -> Json:
    collector, given_up = Collector(registry), []
    if give_up is not None:
        claim = showing.find(registry, give_up)
        checked_text(reason or "", "reason")
        with registry.reading() as reader:
            if claim.seq not in {each.claim.seq for each in reader.open_spools()}:
                raise BadInput(
                    f"{short(claim.id)} is not an open claim. `ledger status` lists them."
                )
        if liveness.is_local(claim) and not liveness.dead(registry.layout, [claim]):
            raise BadInput(
                f"Claim {short(claim.id)} is alive on this host. Stop its worker instead."
            )
        given_up.append(claim.seq)
    collected = collector.collect(given_up=given_up, reason=reason)
    collector.sweep()
    with registry.reading() as reader:
        return {
            "attempts": len(collected.attempts),
            "records": sum("record" in attempt for _, attempt in collected.attempts),
            "ended": len(collected.ends),
            "unaccounted": sum(len(end.body["unaccounted"]) for end in collected.ends),
            "late": collected.late,
            "open": len(reader.open_spools()),
            "receipt": str(reader.receipt),
        }
