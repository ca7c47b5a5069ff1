"""Finding and ending a process's descendants, however they detach themselves."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import sys
import time
from functools import partial

_SIGKILL = int(signal.SIGKILL)
_DYING_SECONDS = 30  # a killed process that hangs in a driver for longer runs no more code
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else lambda *_: 0

adopt_orphans = partial(_prctl, _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
"""On Linux, a descendant whose parent ends becomes our child instead of init's."""
die_with_parent = partial(_prctl, _PR_SET_PDEATHSIG, _SIGKILL, 0, 0, 0)


def peak_bytes(maxrss: int) -> int:
    return maxrss if sys.platform == "darwin" else maxrss * 1024


def has_children() -> bool:
    """Reaps those that have ended."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def kill(pid: int, number: int = signal.SIGKILL) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def kill_group(leader: int) -> None:
    """Where orphans cannot be adopted, their process group still leads to them."""
    if sys.platform != "linux":
        kill(-leader)


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, parent in _parents():
        children.setdefault(parent, []).append(pid)
    found = list(children.get(os.getpid(), ()))
    for pid in found:
        found.extend(children.get(pid, ()))
    return found


def end_descendants() -> None:
    """Returns once all are gone. Costs one system call when there are none."""
    pause = 0.002
    while has_children():
        for pid in descendants():
            kill(pid)
        time.sleep(pause)
        pause = min(2 * pause, 0.5)  # one may hang in a driver for minutes


def end_those_with(variable: str, value: str) -> None:
    """End what an executor left when it and its warm interpreter were killed at one stroke."""
    mark = os.fsencode(f"{variable}={value}")
    deadline = time.monotonic() + _DYING_SECONDS
    while (marked := _marked(mark)) and time.monotonic() < deadline:
        for pid in marked:
            kill(pid)
        time.sleep(0.01)


def _marked(mark: bytes) -> list[int]:
    if sys.platform == "linux":
        return [pid for pid, text in _proc_files("environ") if mark in text.split(b"\0")]
    import subprocess

    listing = subprocess.run(["ps", "axeww", "-o", "pid=,command="], capture_output=True).stdout
    return [int(line.split()[0]) for line in listing.split(b"\n") if b" %s " % mark in line + b" "]


def _parents() -> list[tuple[int, int]]:
    if sys.platform == "linux":
        stats = _proc_files("stat")
        return [(pid, int(text.rpartition(b")")[2].split()[1])) for pid, text in stats if text]
    with os.popen("ps -axo pid=,ppid=") as listing:
        return [(int(pid), int(parent)) for pid, parent in map(str.split, listing)]


def _proc_files(name: str) -> list[tuple[int, bytes]]:
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            found.append((int(pid), file.readall()))
    return found
