"""Slurm's commands. Nothing else talks to the controller."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ledger.canonical import Json
from ledger.errors import BadInput

# These would filter an answer, or hand a task the allocation that we ourselves run in.
_DROPPED = re.compile(
    "(SQUEUE_|SCANCEL_|SCONTROL_|SLURM_).*|SBATCH_(WAIT|ERROR|REQUEUE)|CUDA_VISIBLE_DEVICES"
)
_KEPT = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_HINT")
_LINE = re.compile(r"^([0-9]+)\t([0-9]+)\t(.*?)\t(.*)$", re.MULTILINE)
_TASKS_A_CALL = 1_000


class SlurmFailed(BadInput):
    """A command is missing, failed or gave no answer."""


class Task(NamedTuple):
    job: int
    task: int

    @classmethod
    def of(cls, slurm: Json) -> Task:
        return cls(slurm["job"], slurm["task"])

    def __str__(self) -> str:
        return f"{self.job}_{self.task}"


class Listed(NamedTuple):
    reason: str
    """Why it is pending, in Slurm's words."""
    folder: str

    @property
    def held(self) -> bool:
        return self.reason == "JobHeldUser"


@dataclass(frozen=True)
class Cluster:
    name: str
    controller: str
    """Many clusters keep their default name."""
    largest_array: int
    hides_others_jobs: bool

    @property
    def identity(self) -> Json:
        """What a claim keeps, so that only a listing that would show its task can end it."""
        return {"cluster": self.name, "controller": self.controller, "user": os.getuid()}

    def cannot_see(self, slurm: Json) -> str | None:
        """Why a task might be missing from this cluster's listing and yet be running."""
        if (slurm["cluster"], slurm["controller"]) != (self.name, self.controller):
            return f"it is on another cluster, {slurm['cluster']} at {slurm['controller']}"
        if self.hides_others_jobs and slurm["user"] != os.getuid():
            return "it is another user's, and this cluster hides those"
        return None


@dataclass(frozen=True)
class Listing:
    """Every array task that was pending, running, suspended or completing at one moment."""

    cluster: Cluster
    tasks: dict[Task, Listed]

    def omits(self, slurm: Json) -> bool:
        return not self.cluster.cannot_see(slurm) and Task.of(slurm) not in self.tasks


class Scheduler:
    def __init__(self, patience: float) -> None:
        """`patience` is how many seconds one command may take."""
        self._patience = patience

    @cached_property
    def cluster(self) -> Cluster:
        text = self._run("scontrol", "show", "config")
        config = dict(re.findall(r"^(\S+) += (.*)$", text, re.MULTILINE))
        try:
            most_tasks = re.findall(r"max_array_tasks=([0-9]+)", config["SchedulerParameters"])
            return Cluster(
                config["ClusterName"],
                f"{config['SlurmctldHost[0]'].partition('(')[0]}:{config['SlurmctldPort']}",
                min(map(int, [config["MaxArraySize"], *most_tasks])),
                "jobs" in config["PrivateData"].split(","),
            )
        except KeyError as key:
            raise SlurmFailed(f"`scontrol show config` does not give {key}.") from None

    def listing(self) -> Listing:
        # Not --jobs, which fails alike for a finished job and for a dead controller.
        cluster = self.cluster
        text = self._run("squeue", "--all", "--array", "--noheader", "--format=%F\t%K\t%r\t%Z")
        tasks = {
            Task(int(job), int(task)): Listed(reason, folder)
            for job, task, reason, folder in _LINE.findall(text)
        }
        return Listing(cluster, tasks)

    def submit(self, options: Sequence[str], script: Path, lock: int) -> int:
        """sbatch holds `lock` too, so no job can appear after its submitter is seen to be gone."""
        text = self._run("sbatch", "--parsable", *options, str(script), held=[lock])
        if found := re.search(r"^([0-9]+)(;.*)?$", text, re.MULTILINE):
            return int(found[1])
        raise SlurmFailed(f"sbatch gave no job id, but: {text.strip()!r}.")

    def release(self, job: int, tasks: Collection[int] = ()) -> None:
        """All of a job's tasks, or some: Slurm complains of any that has ended."""
        which = f"_[{','.join(map(str, sorted(tasks)))}]" if tasks else ""
        self._run("scontrol", "release", f"{job}{which}")

    def cancel(self, tasks: Collection[Task]) -> None:
        names = list(map(str, tasks))
        for start in range(0, len(names), _TASKS_A_CALL):
            self._run("scancel", "--quiet", *names[start : start + _TASKS_A_CALL])

    def _run(self, program: str, *arguments: str, held: Sequence[int] = ()) -> str:
        variables = {
            name: value
            for name, value in os.environ.items()
            if name in _KEPT or not _DROPPED.fullmatch(name)
        }
        try:
            done = subprocess.run(
                [program, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=variables,
                timeout=self._patience,
                pass_fds=held,
            )
        except OSError as error:
            raise SlurmFailed(f"{program} does not run here: {error.strerror}.") from None
        except subprocess.TimeoutExpired:
            raise SlurmFailed(f"{program} gave no answer in {self._patience:g} s.") from None
        if done.returncode:
            said = os.fsdecode(done.stderr or done.stdout).strip().rstrip(".")
            raise SlurmFailed(f"{program} failed: {said or f'exit status {done.returncode}'}.")
        return os.fsdecode(done.stdout)
