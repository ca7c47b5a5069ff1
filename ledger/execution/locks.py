"""File locks as proof of life: held for as long as their processes live, paused or not."""

from __future__ import annotations

import fcntl
import os
import re
import socket
from pathlib import Path

from ledger.errors import Stopped
from ledger.store.layout import Layout


def _host() -> str:
    return re.sub(r"[^A-Za-z0-9.-]", "-", socket.gethostname())


def _path(layout: Layout, name: str) -> Path:
    return layout.locks / f"{name}.lock"


def take(layout: Layout, role: str) -> tuple[str, int]:
    """A new name, and the descriptor that keeps it alive. Only ever close it: never unlock."""
    name = f"{role}_{_host()}_{os.urandom(6).hex()}"
    layout.locks.mkdir(exist_ok=True)
    draft = layout.locks / f"{name}.draft"  # under its real name it must never be seen free
    descriptor = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        draft.rename(_path(layout, name))
    except OSError as error:
        os.close(descriptor)
        draft.unlink()
        raise Stopped(
            f"Cannot lock a file in {layout.locks}: {error.strerror}. A ledger needs a sound "
            "disk with file locks; on Lustre, that takes the mount option `flock`."
        ) from None
    return name, descriptor


def is_held(layout: Layout, name: str) -> bool:
    """Meaningful only on the host that took it."""
    try:
        descriptor = os.open(_path(layout, name), os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def names(layout: Layout, role: str) -> list[str]:
    """Those taken on this host and not yet removed."""
    return [path.stem for path in layout.locks.glob(f"{role}_{_host()}_*.lock")]


def remove(layout: Layout, name: str) -> None:
    _path(layout, name).unlink(missing_ok=True)
