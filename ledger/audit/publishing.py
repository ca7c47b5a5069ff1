"""An export appears whole or not at all, and never in the place of someone's files."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from ledger.errors import BadInput
from ledger.provenance import disk

_PREFIX = ".ledger-export-"
_MARK = "CACHEDIR.TAG"  # locked while its export lives; it also keeps the draft out of snapshots


class Publication:
    """A hidden folder beside the destination. The next export there removes a killed one's."""

    def __init__(self, destination: Path) -> None:
        self.destination = place = destination.expanduser().resolve()
        is_free_folder = place.is_dir() and place != Path.cwd() and not any(place.iterdir())
        if place.exists() and (destination.suffix.lower() == ".zip" or not is_free_folder):
            raise self._taken()

    def __enter__(self) -> Self:
        parent = self.destination.parent
        parent.mkdir(parents=True, exist_ok=True)
        for mark in parent.glob(f"{_PREFIX}*/{_MARK}"):
            with contextlib.suppress(OSError), mark.open("r+b") as file:
                if file.read():
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    disk.remove(str(mark.parent))
        self.folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        self._mark = (self.folder / _MARK).open("wb", buffering=0)
        with contextlib.suppress(OSError):  # where nothing can be locked, nothing is swept either
            fcntl.flock(self._mark, fcntl.LOCK_EX)
            self._mark.write(b"Signature: 8a477f597d28d172789f06886806bc55\n")
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(FileNotFoundError):  # another export may sweep it too
            self._mark.close()
            disk.remove(str(self.folder))

    def publish_folder(self, folder: Path, paths: Iterable[str]) -> None:
        names = {name for path in paths for name in (path, *disk.parents(path))}
        disk.sync([f"{folder}/{name}" for name in names])
        try:
            os.rename(folder, self.destination)  # which replaces only an empty folder
        except OSError as error:
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR, errno.EBUSY):
                raise self._taken() from None
            raise
        disk.sync([self.destination.parent])

    def publish_file(self, file: Path) -> None:
        disk.sync([file])
        try:
            os.link(file, self.destination)
        except OSError:  # the name is taken, or this file system has no hard links
            if self.destination.exists():
                raise self._taken() from None
            os.rename(file, self.destination)
        disk.sync([self.destination.parent])

    def _taken(self) -> BadInput:
        return BadInput(
            f"{self.destination} already exists, and was left alone. "
            "Give a new name, or remove it first."
        )
