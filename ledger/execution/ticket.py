"""All that an executor is told, as plain JSON: it never opens the database."""

from __future__ import annotations

from typing import NotRequired, TypedDict

from ledger.canonical import Json
from ledger.store.chain import GIVES_A_RECORD


class Setup(TypedDict):
    """What a stage's cells have in common. An executor stays warm while this stays the same."""

    objects: str
    tree: str
    bundled: bool
    work_tree: str
    """Where the snapshot was taken. Imports from there go to the snapshot."""
    workdir: str
    inputs: dict[str, str]
    links: dict[str, str]
    """From a path relative to the working folder, to the input that appears there."""
    run: str | None
    command: list[str] | None
    metrics: list[str]
    metrics_from: Json | None
    reuse_process: bool
    python: str
    gpus: list[Json]
    """Each with its uuid, name and driver."""
    cores: int


class Job(TypedDict):
    index: int
    params: Json
    group: NotRequired[int]
    cap: NotRequired[float]
    """Seconds of the wall cap that earlier attempts have left."""
    previous: NotRequired[str]
    """The claim whose attempt at this cell left files to resume from."""
    retried: NotRequired[bool]


class Ticket(TypedDict):
    claim: str
    setup: Setup
    jobs: list[Job]
    budget: NotRequired[float]
    """Seconds after which the remaining jobs go back, for other executors to share."""
    streak: NotRequired[int]
    """Cells that have just crashed in a row for the same worker."""
    where: NotRequired[Json]
    """Added to each attempt, such as the scheduler's job and node."""


class Summary(TypedDict):
    """What an executor says once it has closed a claim."""

    outcomes: list[str | None]
    """A job's outcome, or None if it was not begun."""
    seconds: float
    """Spent on the jobs, without warming up."""
    error: str | None
    """The last crash's."""
    fault: NotRequired[tuple[int, str]]
    """Why the executor cannot go on: an exit code and a message."""
    last: NotRequired[bool]
    """It is about to exit, and must be sent no further ticket."""


CRASHES_IN_A_ROW = 3


def crash_streak(streak: int, job: Job, outcome: str | None) -> int:
    """Different cells crashed in a row. A retry says nothing new about the worker's health."""
    if outcome == "crashed":
        return streak + (not job.get("retried"))
    return 0 if outcome in GIVES_A_RECORD else streak
