"""What open claims are doing now, from their spools. Looks, and writes nothing."""

from __future__ import annotations

from collections.abc import Sequence

from ledger.canonical import Json
from ledger.execution import liveness, spool
from ledger.execution.slurm.scheduler import Task
from ledger.store.layout import Layout
from ledger.store.queue import OpenSpool


def claims_now(layout: Layout, spools: Sequence[OpenSpool]) -> list[Json]:
    """For each claim: its row, whether it is `alive`, and the attempt that is `running`.

    Slurm is not asked, so a task that was killed looks alive until its claim is collected.
    """
    dead = liveness.dead(layout, [each.claim for each in spools])
    found = []
    for each in spools:
        claim = each.claim
        reading = spool.read(layout.spool(claim.id), claim.id, each.collected)
        alive = claim.seq not in dead and reading.closed is None
        slurm = claim.body.get("slurm")
        found.append(
            claim.body
            | ({"device": f"Slurm task {Task.of(slurm)}"} if slurm else {})
            | {
                "id": claim.id,
                "stage_seq": claim.stage,
                "cells": len(claim.body["cells"]),
                "alive": alive,
                "running": reading.under_way if alive else None,
                "uncollected": len(reading.finished),
            }
        )
    return found
