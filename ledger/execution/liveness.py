"""Whether a claim's executor can still write to its spool."""

from __future__ import annotations

import socket
from collections.abc import Sequence

from ledger.execution import locks
from ledger.execution.slurm.scheduler import Listing
from ledger.store.chain import Entry
from ledger.store.layout import Layout


def is_local(claim: Entry) -> bool:
    """Made by a worker on this host."""
    return "worker" in claim.body and claim.body["host"] == socket.gethostname()


def dead(layout: Layout, claims: Sequence[Entry], listing: Listing | None = None) -> set[int]:
    """The claims known to be dead. One that cannot be judged from here counts as alive.

    Slurm's are judged by `listing`, which must have been taken after the claims were read.
    Ask this before reading their spools: the other way round, a last event could be missed.
    """
    return {
        claim.seq
        for claim in claims
        if (is_local(claim) and not locks.is_held(layout, claim.body["executor"]))
        or (listing and "slurm" in claim.body and listing.omits(claim.body["slurm"]))
    }


def dying(layout: Layout, claim: Entry) -> bool:
    """Its worker is gone, so its executor is winding up and its cells will soon be free."""
    return is_local(claim) and not locks.is_held(layout, claim.body["worker"])
