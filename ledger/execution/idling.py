"""Whether a worker with nothing to run should stay, and what it should say."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import asdict

from ledger.execution.devices import Devices
from ledger.execution.executor import device_of
from ledger.registry import claims
from ledger.registry.registry import Reader
from ledger.state.outline import FrozenStage
from ledger.state.standing import standing
from ledger.store import queue
from ledger.wording import counted, listed


def assess(
    reader: Reader, stages: Sequence[FrozenStage], devices: Devices, until_done: bool
) -> tuple[bool, list[str]]:
    stay, remarks = False, []
    in_hand = {reader.outline.by_seq[each.claim.stage or 0] for each in reader.open_spools()}
    for stage in stages:
        state = standing(stage).state
        if state == "waiting":  # on a stage that others are finishing
            stay |= any(
                other.protocol is stage.protocol and not other.finished for other in in_hand
            )
        if state != "open":
            continue
        stay |= until_done and stage in in_hand
        if not claims.claimable(reader, stage, None, 1):
            continue
        needed = devices.needed(stage.spec.gpus)
        if needed > len(devices.gpus):
            has = len(devices.gpus) or "none"
            remarks.append(f"{stage.name} needs {counted(needed, 'GPU')}; this worker has {has}.")
        elif _has_work_for(reader, stage, devices, needed):
            stay = True
            remarks += [
                f"Waiting: {why}. --share would use it anyway." for why in devices.waits.values()
            ]
        else:
            places = sorted(
                {str(each.device) for each in queue.pinned(reader.connection, stage.seq)}
            )
            remarks.append(
                f"What is left of {stage.name} belongs to groups pinned to {listed(places)}. Work "
                f'there, or: ledger retry {shlex.quote(stage.name)} --move --reason "REASON"'
            )
    return stay, remarks


def _has_work_for(reader: Reader, stage: FrozenStage, devices: Devices, needed: int) -> bool:
    return any(
        claims.claimable(reader, stage, device_of([asdict(card) for card in gpus]), 1)
        for gpus in devices.combinations(needed)
    )
