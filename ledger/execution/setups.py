"""From a frozen stage to a ticket, after checking that what it runs on is what was frozen."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ledger import wording
from ledger.canonical import Json
from ledger.errors import BadInput, Refused
from ledger.execution.ticket import Job, Setup
from ledger.execution.workspace import check_bundled
from ledger.protocol.model import Stage
from ledger.provenance.hashes import HashCache
from ledger.provenance.inputs import Watched
from ledger.registry.refusal import Refusal
from ledger.registry.registry import Reader, Registry
from ledger.state.outline import FrozenStage
from ledger.store import entries, queue
from ledger.store.layout import Layout


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def setup_of(
    layout: Layout,
    spec: Stage,
    tree: str,
    place: Json,
    inputs: Mapping[str, Json],
    python: str,
    relocated: Mapping[str, Path] | None = None,
) -> Setup:
    """A setup for the whole of this machine's CPU; the caller may then give it GPUs, or less."""
    folder = Path(os.path.normpath(layout.project / place["folder"]))
    paths = {
        name: str((relocated or {}).get(name, folder / each["path"]).absolute())
        for name, each in inputs.items()
    }
    depth = len(Path(place["workdir"]).parts)
    return Setup(
        objects=str(layout.objects),
        tree=tree,
        bundled=spec.bundled,
        work_tree=os.path.normpath(folder.joinpath(*[".."] * depth)),
        workdir=place["workdir"],
        inputs=paths,
        links={
            each["path"]: paths[name]
            for name, each in inputs.items()
            if not os.path.isabs(each["path"])
        },
        run=spec.run,
        command=spec.command,
        metrics=spec.metrics,
        metrics_from=spec.metrics_from,
        reuse_process=spec.reuse_process,
        python=python,
        gpus=[],
        cores=usable_cores(),
    )


class Setups:
    """Gives a stage's setup before each claim. Hashes again only what has changed on disk."""

    def __init__(self, registry: Registry, python: str, relocated: Mapping[str, Path]) -> None:
        self._registry = registry
        self._python = python
        self._relocated = relocated
        self._cache = HashCache(registry.layout.hash_cache)
        self._watched: dict[str, Watched] = {}
        self._known: dict[int, Setup] = {}
        declared = {name for stage in registry.outline().stages for name in stage.inputs}
        for name in relocated.keys() - declared:
            known = wording.listed(sorted(declared)) or "none"
            raise BadInput(f"--input {name}: no frozen stage has that input. They have: {known}.")

    def checked(self, stage: FrozenStage) -> Setup:
        """Raises, and records, a refusal if an input or a bundled runner has changed."""
        try:
            setup = self._known.get(stage.seq) or self._first(stage)
            self._check_inputs(stage, setup)
        except Refusal as refusal:
            with self._registry.writing():
                raise refusal from None
        self._known[stage.seq] = setup
        return setup.copy()

    def _first(self, stage: FrozenStage) -> Setup:
        spec, tree, place = stage.spec, stage.revision["tree"], stage.entry.body["place"]
        if spec.bundled:
            try:
                check_bundled(str(spec.run), tree)
            except Refused as error:
                raise Refusal(stage.protocol.name, "work", f"{stage.name}: {error}") from None
        layout = self._registry.layout
        return setup_of(layout, spec, tree, place, stage.inputs, self._python, self._relocated)

    def _check_inputs(self, stage: FrozenStage, setup: Setup) -> None:
        for name, path in setup["inputs"].items():
            if path not in self._watched:
                self._watched[path] = Watched(Path(path), self._cache)
            with self._cache:
                found, frozen = self._watched[path].sha256(), stage.inputs[name]["sha256"]
            if found != frozen:
                command = f"ledger worker --input {name}=PATH"
                raise Refusal(
                    stage.protocol.name,
                    "work",
                    f"the input {name} is not what {stage.name} froze.",
                    [f"its hash: {wording.short(frozen)} -> {wording.short(found)}"],
                    [("Restore it, or say where the frozen one is", command)],
                )


def jobs_of(reader: Reader, stage: FrozenStage, cells: Sequence[queue.Waiting]) -> list[Job]:
    first = reader.tally(stage).first_cell
    rows = entries.at(reader.connection, [first + waiting.cell for waiting in cells])
    params = {row.cell: row.body["params"] for row in rows}
    jobs = []
    for waiting in cells:
        job = Job(index=waiting.cell, params=params[waiting.cell])
        if waiting.group is not None:
            job["group"] = waiting.group
        if stage.spec.wall_cap is not None:
            job["cap"] = stage.spec.wall_cap - waiting.elapsed
        if waiting.previous is not None:
            job["previous"] = waiting.previous
        if waiting.spent:
            job["retried"] = True
        jobs.append(job)
    return jobs
