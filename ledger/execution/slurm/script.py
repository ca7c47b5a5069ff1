"""What is asked of Slurm: sbatch's options, and the batch script."""

from __future__ import annotations

import math
import os
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from ledger.errors import BadInput
from ledger.execution.slurm.folders import ArrayFolder, output_pattern
from ledger.protocol import durations
from ledger.state.outline import FrozenStage
from ledger.store.layout import Layout
from ledger.wording import counted

_OTHER_CLUSTER = "Set SLURM_CLUSTERS instead, which squeue follows too."
_OWN_OUTPUT = "Each task's output goes to .ledger/slurm/output."
_NO_JOB = "To see what would be submitted, use --dry-run."
_OWN_USER = "Jobs run as whoever submits them."
_FORBIDDEN = {
    "--array": "Use --shards and --max-running.",
    "--chdir": "Cells run in a private view of the frozen code.",
    "--clusters": _OTHER_CLUSTER,
    "--error": _OWN_OUTPUT,
    "--gid": _OWN_USER,
    "--help": "See `man sbatch`.",
    "--hold": "Use --begin or --dependency, or `scontrol hold` afterwards.",
    "--open-mode": _OWN_OUTPUT,
    "--output": _OWN_OUTPUT,
    "--quiet": "It would hide the job's id.",
    "--requeue": "A claim runs once; `ledger submit --wait` resubmits what was lost.",
    "--test-only": _NO_JOB,
    "--uid": _OWN_USER,
    "--usage": "See `man sbatch`.",
    "--version": _NO_JOB,
    "--wait": "Put ledger's own --wait before the `--`.",
    "--wrap": "The protocol says what runs.",
}
_LONG_NAMES = {
    "-a": "--array",
    "-D": "--chdir",
    "-e": "--error",
    "-G": "--gpus",
    "-H": "--hold",
    "-h": "--help",
    "-M": "--clusters",
    "-o": "--output",
    "-Q": "--quiet",
    "-V": "--version",
    "-W": "--wait",
}
_SHORT_FLAGS = ("-O", "-s", "-v")  # after which further letters would be options too
_SLURM_TIME = re.compile(r"([0-9]+-)?[0-9]+(:[0-9]+){0,2}|infinite|unlimited", re.IGNORECASE)


@dataclass(frozen=True)
class Resources:
    """For each task. What is None is left to the cluster's defaults."""

    partition: str | None = None
    time: str | None = None
    memory: str | None = None
    cpus: int | None = None
    gpus: str | None = None
    """N, or TYPE:N."""
    max_running: int | None = None
    passed: Sequence[str] = ()
    """More options for sbatch, as typed."""

    def options(self, stage: FrozenStage) -> list[str]:
        if os.environ.get("SBATCH_CLUSTERS"):
            raise BadInput(f"SBATCH_CLUSTERS would send jobs out of sight. {_OTHER_CLUSTER}")
        passed = _checked(self.passed)
        named = {
            "job-name": f"ledger:{stage.name}",
            "partition": self.partition,
            "time": self.time and _time_limit(self.time),
            "mem": self.memory,
            "cpus-per-task": self.cpus,
            "gres": self._gres(stage, passed),
        }
        return [f"--{name}={value}" for name, value in named.items() if value] + passed

    def _gres(self, stage: FrozenStage, passed: Sequence[str]) -> str | None:
        needed = stage.spec.gpus
        if self.gpus is None:
            asked = any(re.match("--gpus|--gres=.*gpu|-G", option) for option in passed)
            return f"gpu:{needed}" if needed and not asked else None
        match = re.fullmatch(r"(?:[\w.-]+:)?([0-9]{1,4})", self.gpus)
        if match is None:
            raise BadInput(f"--gpus {self.gpus}: give a number, or a type and a number: a100:2.")
        if int(match[1]) < (needed or 0):
            raise BadInput(
                f"A cell of {stage.name} needs {counted(needed or 0, 'GPU')}. "
                "Raise --gpus, or leave it out."
            )
        return f"gpu:{self.gpus}" if int(match[1]) and needed != 0 else None


def _time_limit(text: str) -> str:
    """Slurm's own forms mean what they mean to Slurm, so a bare number is minutes."""
    if _SLURM_TIME.fullmatch(text):
        return text
    try:
        return str(math.ceil(durations.seconds(text) / 60))
    except BadInput:
        raise BadInput(
            f"--time {text}: write it as 90m, 4h, 2d, 48:00:00, 1-00:00:00 or a number of minutes."
        ) from None


def _checked(words: Sequence[str]) -> list[str]:
    """Each option as one word with its value, since sbatch takes a lone word for the script."""
    options: list[str] = []
    awaits_value = False
    for word in words:
        if awaits_value and not word.startswith("-"):
            options[-1] += f"={word}" if options[-1].startswith("--") else word
            awaits_value = False
            continue
        if not re.match("--?[A-Za-z]", word):
            raise BadInput(
                f"{word!r} is not an option for sbatch. Give one NAME, then such options after "
                "`--`: ledger submit NAME -- --account=lab"
            )
        is_long = word.startswith("--")
        name = word.partition("=")[0] if is_long else _LONG_NAMES.get(word[:2], word[:2])
        for forbidden, instead in _FORBIDDEN.items():
            if forbidden.startswith(name):  # sbatch takes any unique start of a name
                raise BadInput(f"sbatch's {forbidden} ({word}) cannot be passed on. {instead}")
        if name in _SHORT_FLAGS and word != name:
            raise BadInput(f"Give each of sbatch's options in {word} on its own.")
        awaits_value = "=" not in word if is_long else len(word) == 2 and name not in _SHORT_FLAGS
        options.append(word)
    return options


def array_options(
    layout: Layout, folder: ArrayFolder, tasks: int, max_running: int | None
) -> list[str]:
    return [
        f"--array=0-{tasks - 1}" + (f"%{max_running}" if max_running else ""),
        "--no-requeue",
        "--hold",
        f"--chdir={folder.path}",  # by which squeue shows whose job it is
        f"--output={output_pattern(layout)}",
        "--open-mode=append",
    ]


def batch_script(layout: Layout, folder: ArrayFolder, options: Sequence[str]) -> str:
    """The options also go on sbatch's command line, where no SBATCH_* variable outranks them."""
    for option in options:
        if re.search("[\x00-\x1f]", option):
            raise BadInput(f"Slurm cannot take the control character in {option!r}. Remove it.")
    # In these lines a backslash escapes even within quotes.
    directives = ["#SBATCH " + shlex.quote(option.replace("\\", "\\\\")) for option in options]
    node = [sys.executable, "-P", "-m", "ledger.execution.slurm.node", str(layout.folder)]
    return "\n".join(["#!/bin/sh", *directives, f"exec {shlex.join([*node, folder.name])}", ""])
