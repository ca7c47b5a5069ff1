"""What the submitter of a job array leaves on the shared disk for its tasks.

slurm/arrays/NAME/job.sh        before sbatch
                  drafts/       a ticket for each task, before the claims commit
                  tickets/      the same folder, renamed once they have
                  released      once the job is no longer held
slurm/output/JOB_TASK.out       what Slurm and the executor printed
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict, cast

from ledger import canonical
from ledger.canonical import Json
from ledger.execution.capture import read_from
from ledger.execution.spool import SpoolWriter
from ledger.execution.ticket import Ticket
from ledger.provenance import disk
from ledger.store.layout import Layout

WITHDRAWN = "Taken back before it started"
_OUTPUT_NAME = "%A_%a.out"


class Shard(TypedDict):
    """A ticket, and what its node must check before running it."""

    job: int
    ticket: Ticket
    inputs: dict[str, str]
    """Their frozen hashes, by name."""
    gpus: int | None
    """As the stage gives it."""
    pinned: str | None
    """The device on which its groups began."""


class ArrayFolder:
    def __init__(self, layout: Layout, name: str) -> None:
        self._layout = layout
        self.name = name
        self.path = arrays(layout) / name
        self.script = self.path / "job.sh"
        self.released = self.path / "released"

    @property
    def submitter(self) -> str:
        """The name of the lock that its submitter holds."""
        return self.name.rpartition("-")[0]

    def executor(self, task: int) -> str:
        return f"{self.name}_{task}"

    def draft(self, shards: Mapping[int, Shard]) -> None:
        drafts = self.path / "drafts"
        drafts.mkdir()
        files = [drafts / f"{task}.json" for task in shards]
        for file, shard in zip(files, shards.values(), strict=True):
            file.write_bytes(canonical.dumps(shard).encode())
        disk.sync([*files, drafts, self.path, self.path.parent])

    def publish(self) -> None:
        """Only once the claims are in the chain, so that no cell ever runs without one."""
        with contextlib.suppress(FileNotFoundError):  # done already
            (self.path / "drafts").rename(self.path / "tickets")
            disk.sync([self.path])

    def mark_released(self, job: int) -> None:
        with contextlib.suppress(FileNotFoundError):  # its claims have all ended already
            self.released.write_text(str(job))

    def shard(self, task: int) -> Shard | None:
        """None if the task has no ticket, or it was taken."""
        try:
            return cast(Shard, canonical.loads(self._ticket(task).read_bytes().decode()))
        except FileNotFoundError:
            return None

    def take(self, task: int) -> bool:
        """True once. A spool's name cannot see to that alone, since a collected spool goes."""
        try:
            self._ticket(task).rename(self._ticket(task).with_suffix(".taken"))
        except FileNotFoundError:
            return False
        return True

    def decline(self, shard: Shard, why: str) -> None:
        """Close a taken shard's claim with nothing run."""
        claim = shard["ticket"]["claim"]
        left = [job["index"] for job in shard["ticket"]["jobs"]]
        with contextlib.closing(SpoolWriter(self._layout.spool(claim), claim)) as spool:
            spool.write("closed", {"left": left, "error": why})

    def withdraw(self, task: int, why: str) -> bool:
        """Give back the cells of a task that has not started, with none left unaccounted."""
        self.publish()
        shard = self.shard(task)
        if shard is None or not self.take(task):
            return False
        with contextlib.suppress(FileExistsError):  # its claim has been ended
            self.decline(shard, f"{WITHDRAWN}: {why}.")
        return True

    def remove(self) -> None:
        for scratch in self._layout.scratch.glob(f"{self.name}_*"):
            disk.remove(str(scratch))
        job = read_from(self.released, 0).decode()
        for output in outputs(self._layout).glob(f"{job}_*.out"):
            if not output.stat().st_size:
                output.unlink()
        disk.remove(str(self.path))

    def _ticket(self, task: int) -> Path:
        return self.path / "tickets" / f"{task}.json"


def arrays(layout: Layout) -> Path:
    return layout.folder / "slurm" / "arrays"


def outputs(layout: Layout) -> Path:
    return layout.folder / "slurm" / "output"


def output_pattern(layout: Layout) -> str:
    """Slurm expands % in the whole path, unless it holds a backslash: then tasks share one file."""
    folder = str(outputs(layout))
    special = "\\" if "\\" in folder else "%"
    return f"{folder.replace(special, special * 2)}/{_OUTPUT_NAME}"


def output_of(layout: Layout, slurm: Json) -> Path:
    shared = "\\" in str(layout.folder)
    return outputs(layout) / (_OUTPUT_NAME if shared else f"{slurm['job']}_{slurm['task']}.out")
