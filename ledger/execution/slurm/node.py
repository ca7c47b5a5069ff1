"""One task of a job array, on its node: `python -m ledger.execution.slurm.node LEDGER ARRAY`."""

from __future__ import annotations

import contextlib
import os
import sys
from dataclasses import asdict
from pathlib import Path

from ledger.canonical import Json
from ledger.errors import BadInput, LedgerError, Refused, Stopped
from ledger.execution.attempt import Stop
from ledger.execution.executor import Executor, device_of
from ledger.execution.slurm.folders import ArrayFolder, Shard
from ledger.provenance import gpu
from ledger.provenance.hashes import HashCache
from ledger.provenance.inputs import identify
from ledger.store.layout import Layout
from ledger.wording import counted, short


def run_task(layout: Layout, folder: ArrayFolder) -> None:
    job, task = (int(os.environ.get(f"SLURM_ARRAY_{part}_ID", -1)) for part in ("JOB", "TASK"))
    # From here on, a SIGTERM closes the claim in good order.
    executor = Executor(layout, folder.executor(task), Stop())
    shard = folder.shard(task)
    if shard is None or shard["job"] != job or not folder.take(task):
        raise Refused(
            f"Task {job}_{task} has no ticket: it is a duplicate, or its cells were taken back. "
            "Nothing was run."
        )
    ticket = shard["ticket"]
    try:
        _check_inputs(layout, shard)
        ticket["setup"]["gpus"] = _gpus(shard)
    except LedgerError as error:
        folder.decline(shard, str(error))
        raise
    ticket["setup"]["cores"] = _limit_threads()
    ticket["where"] = {"slurm": {"job": job, "task": task, "node": os.environ["SLURMD_NODENAME"]}}
    try:
        summary = executor.run(ticket)
    finally:
        with contextlib.suppress(OSError):  # the claim is closed, so a sweep may be here too
            executor.close()
    if "fault" in summary:
        raise Stopped(summary["fault"][1])


def _check_inputs(layout: Layout, shard: Shard) -> None:
    with HashCache(layout.hash_cache) as cache:
        for name, path in shard["ticket"]["setup"]["inputs"].items():
            found, frozen = identify(Path(path), cache)["sha256"], shard["inputs"][name]
            if found != frozen:
                raise Refused(
                    f"The input {name} is not what was frozen ({short(frozen)} -> {short(found)}). "
                    f"Restore it, or say where the frozen one is: --input {name}=PATH"
                )


def _gpus(shard: Shard) -> list[Json]:
    # A job that was given no GPU may still see other jobs' cards.
    allocated = "SLURM_JOB_GPUS" in os.environ
    needed = int(allocated) if shard["gpus"] is None else shard["gpus"]
    cards = []
    if allocated and needed:
        os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # as Slurm counts them
        cards = [asdict(card) for card in gpu.visible()]
    if len(cards) < needed:
        raise BadInput(
            f"A cell needs {counted(needed, 'GPU')}, but this task sees {len(cards) or 'none'}. "
            "Check --gpus, and nvidia-smi on the node."
        )
    pinned = shard["pinned"]
    if pinned is None:
        return cards[:needed]
    same = [card for uuid in pinned.split(",") for card in cards if card["uuid"] == uuid]
    if device_of(same) != pinned or len(same) != needed:
        raise Refused(
            f"These groups began on {pinned}, but this task was given {device_of(cards)}. Ask for "
            'that device, or free them: ledger retry NAME --move --reason "REASON"'
        )
    return same


def _limit_threads() -> int:
    """The task's cores. Thread counts that came along from the login node may not exceed them."""
    given = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ["SLURM_CPUS_ON_NODE"]
    cores = min(int(given), len(os.sched_getaffinity(0)))
    os.environ.setdefault("OMP_NUM_THREADS", str(cores))
    for name, value in os.environ.items():
        if name.endswith("_NUM_THREADS") and not (value.isdecimal() and 0 < int(value) <= cores):
            os.environ[name] = str(cores)
    return cores


def main(ledger: str, array: str) -> int:
    layout = Layout(Path(ledger))
    try:
        run_task(layout, ArrayFolder(layout, array))
    except LedgerError as error:
        print(error, file=sys.stderr)
        return error.exit_code
    except FileExistsError:
        print("This task's claim already has a spool. Nothing was run.", file=sys.stderr)
        return Refused.exit_code
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
