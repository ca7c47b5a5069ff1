"""Submits a stage's free cells: hold the job, commit its claims, release it.

A kill between any two steps leaves something that `Upkeep` finishes or undoes.
"""

from __future__ import annotations

import contextlib
import math
import os
import shlex
import socket
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ledger.canonical import Json
from ledger.errors import BadInput
from ledger.execution import locks
from ledger.execution.setups import Setups, jobs_of
from ledger.execution.slurm import folders, script, shards
from ledger.execution.slurm.folders import ArrayFolder, Shard
from ledger.execution.slurm.scheduler import Scheduler, SlurmFailed, Task
from ledger.execution.slurm.shards import Unit
from ledger.execution.slurm.upkeep import Upkeep
from ledger.execution.ticket import Setup, Ticket
from ledger.provenance.environment import find_python
from ledger.registry import claims
from ledger.registry.registry import Reader, Registry, Transaction
from ledger.state.outline import FrozenStage
from ledger.store import entries
from ledger.store.chain import Entry

PATIENCE_SECONDS = 120.0
_USUAL_LARGEST_ARRAY = 1001


@dataclass(frozen=True)
class SubmitOptions:
    shards: int = 100
    resources: script.Resources = field(default_factory=script.Resources)
    python: str | None = None
    inputs: Mapping[str, Path] = field(default_factory=dict)


@dataclass
class Array:
    """One job array. It has a job once sbatch has taken it, and then claims."""

    shards: list[list[Unit]]
    pinned: str | None
    options: list[str]
    job: int = 0
    claims: list[Entry] = field(default_factory=list)


class Submitter:
    def __init__(
        self, registry: Registry, options: SubmitOptions, remark: Callable[[str], None]
    ) -> None:
        self._registry = registry
        self._layout = registry.layout
        self._options = options
        self._remark = remark
        self._setups = Setups(registry, find_python(options.python), options.inputs)
        self._scheduler = Scheduler(PATIENCE_SECONDS)
        self._shard_cells: dict[int, float] = {}

    def free_units(self, stage: FrozenStage) -> list[Unit]:
        with self._registry.reading() as reader:
            return _free_units(reader, stage)

    def scripts(self, stage: FrozenStage) -> list[str]:
        """What `submit` would hand to sbatch. Works without Slurm, and writes nothing."""
        try:
            largest = self._scheduler.cluster.largest_array
        except SlurmFailed:
            largest = _USUAL_LARGEST_ARRAY
        arrays = self._plan(stage, self.free_units(stage), largest)
        return [
            self._request(array, ArrayFolder(self._layout, f"dry-run-{number}"))[1]
            for number, array in enumerate(arrays)
        ]

    def submit(self, stage: FrozenStage, units: Sequence[Unit]) -> list[Array]:
        """Units that others claim meanwhile are left to them."""
        setup = self._setups.checked(stage)
        arrays = self._plan(stage, units, self._scheduler.cluster.largest_array)
        if not arrays:
            return []
        name, lock = locks.take(self._layout, "submit")
        try:
            with contextlib.ExitStack() as held:
                held.callback(locks.remove, self._layout, name)
                held.callback(os.close, lock)
                placed = {
                    ArrayFolder(self._layout, f"{name}-{number}"): array
                    for number, array in enumerate(arrays)
                }
                for folder, array in placed.items():
                    self._hold(array, folder, lock)
                with self._registry.writing() as transaction:
                    stage = transaction.outline.by_seq[stage.seq]
                    free = {_place(unit): unit for unit in _free_units(transaction, stage)}
                    for folder, array in placed.items():
                        self._claim(transaction, stage, setup, array, folder, free)
                for folder, array in placed.items():
                    self._release(array, folder)
        except BaseException:
            Upkeep(self._registry).mend()
            raise
        return [array for array in arrays if array.claims]

    def _plan(self, stage: FrozenStage, units: Sequence[Unit], largest: int) -> list[Array]:
        if not largest:
            raise BadInput("This cluster allows no job arrays. Run `ledger worker` in a job.")
        options = self._options.resources.options(stage)
        by_device: defaultdict[str | None, list[Unit]] = defaultdict(list)
        for unit in units:
            by_device[unit[0].device].append(unit)
        arrays = []
        for device, own in by_device.items():
            node = device and self._node_of(stage, own[0], device)
            if device and not node:
                self._remark(
                    f"Groups of {stage.name} began on {device}, outside Slurm. Work there, or: "
                    f'ledger retry {shlex.quote(stage.name)} --move --reason "REASON"'
                )
                continue
            # What is submitted again goes in shards of the same size, not in as many.
            size = self._shard_cells.setdefault(
                stage.seq, sum(map(len, units)) / self._options.shards
            )
            dealt = shards.deal(own, math.ceil(round(sum(map(len, own)) / size, 6)))
            place = [f"--nodelist={node}"] if node else []
            arrays += [
                Array(dealt[start : start + largest], device, options + place)
                for start in range(0, len(dealt), largest)
            ]
        return arrays

    def _node_of(self, stage: FrozenStage, unit: Unit, device: str) -> str | None:
        """The node on which Slurm gave this device to an attempt of the unit's group."""
        cells = self._registry.cells(stage).cells
        began = (c.index for c in cells if c.group == unit[0].group and c.device == device)
        with self._registry.reading() as reader:
            for index in began:
                for row in entries.of_cell(reader.connection, stage.seq, index):
                    if row.body.get("device") == device and "slurm" in row.body:
                        return str(row.body["slurm"]["node"])
        return None

    def _request(self, array: Array, folder: ArrayFolder) -> tuple[list[str], str]:
        most = self._options.resources.max_running
        options = script.array_options(self._layout, folder, len(array.shards), most)
        options += array.options
        return options, script.batch_script(self._layout, folder, options)

    def _hold(self, array: Array, folder: ArrayFolder, lock: int) -> None:
        options, text = self._request(array, folder)
        folders.outputs(self._layout).mkdir(parents=True, exist_ok=True)
        folder.path.mkdir(parents=True)
        folder.script.write_bytes(os.fsencode(text))
        array.job = self._scheduler.submit(options, folder.script, lock)

    def _claim(
        self,
        transaction: Transaction,
        stage: FrozenStage,
        setup: Setup,
        array: Array,
        folder: ArrayFolder,
        free: Mapping[tuple[int, str | None], Unit],
    ) -> None:
        hashes = {name: stage.inputs[name]["sha256"] for name in setup["inputs"]}
        where: Json = self._scheduler.cluster.identity | {"job": array.job, "array": folder.name}
        drafts = {}
        for task, units in enumerate(array.shards):
            if cells := [cell for unit in units for cell in free.get(_place(unit), ())]:
                jobs = jobs_of(transaction, stage, cells)
                place = {"host": socket.gethostname(), "slurm": where | {"task": task}}
                executor = folder.executor(task)
                claim = claims.claim(transaction, stage, cells, executor=executor, **place)
                array.claims.append(claim)
                drafts[task] = Shard(
                    job=array.job,
                    ticket=Ticket(claim=claim.id, setup=setup, jobs=jobs),
                    inputs=hashes,
                    gpus=stage.spec.gpus,
                    pinned=array.pinned,
                )
        folder.draft(drafts)

    def _release(self, array: Array, folder: ArrayFolder) -> None:
        folder.publish()
        claimed = {claim.body["slurm"]["task"] for claim in array.claims}
        surplus = [Task(array.job, task) for task in set(range(len(array.shards))) - claimed]
        try:
            self._scheduler.cancel(surplus)
            if claimed:
                self._scheduler.release(array.job, claimed if surplus else ())
        except SlurmFailed as error:
            self._remark(f"Job {array.job} may be held until the next `ledger collect`: {error}")
        else:
            folder.mark_released(array.job)


def _place(unit: Unit) -> tuple[int, str | None]:
    """A unit that is still in its place may go as planned, whatever was tried on it meanwhile."""
    return unit[0].cell, unit[0].device


def _free_units(reader: Reader, stage: FrozenStage) -> list[Unit]:
    return shards.units_of(claims.claimable(reader, stage, None, sys.maxsize))
