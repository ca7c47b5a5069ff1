"""Whether a claim's executor can still write to its spool."""

from __future__ import annotations

import socket
from collections.abc import Sequence

from ledger.execution import locks
from ledger.store.chain import Entry
from ledger.store.layout import Layout


def is_local(claim: Entry) -> bool:
    """Made by a worker on this host."""
    return "worker" in claim.body and claim.body["host"] == socket.gethostname()


def dead(layout: Layout, claims: Sequence[Entry]) -> set[int]:
    """The claims known to be dead. One that cannot be judged from here counts as alive.

    Ask this before reading their spools: the other way round, a last event could be missed.
    """
    return {
        claim.seq
        for claim in claims
        if is_local(claim) and not locks.is_held(layout, claim.body["executor"])
    }


def dying(layout: Layout, claim: Entry) -> bool:
    """Its worker is gone, so its executor is winding up and its cells will soon be free."""
    return is_local(claim) and not locks.is_held(layout, claim.body["worker"])
