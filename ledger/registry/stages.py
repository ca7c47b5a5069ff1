"""The rows that begin a stage, be it frozen or imported."""

from __future__ import annotations

import time
from typing import Any

from ledger import gates
from ledger.protocol import cells
from ledger.protocol.model import Stage
from ledger.registry.registry import Transaction
from ledger.state.outline import FrozenStage


def add_stage(transaction: Transaction, protocol: str, spec: Stage, **facts: Any) -> FrozenStage:
    """Chain a stage's row, with these `facts` in it, and straight after it its seeds."""
    body = {
        "kind": "stage",
        "time": round(time.time(), 3),
        "protocol": protocol,
        "spec": spec.to_json(),
        "language": gates.LANGUAGE_VERSION,
        **facts,
    }
    stage = transaction.outline.by_seq[transaction.append(protocol, body).seq]
    seeds = {key: list(values) for key, values in cells.seed_levels(spec).items()}
    transaction.append(protocol, {"kind": "seeds", "stage": stage.id, "seeds": seeds}, stage.seq)
    return stage
