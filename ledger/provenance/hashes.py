"""File hashes, remembered for as long as a file's size, times and inode stay the same."""

from __future__ import annotations

import contextlib
import marshal
import os
import time
import zlib
from collections.abc import Mapping
from operator import attrgetter
from pathlib import Path
from typing import Self

from ledger.provenance.objects import hash_file

Stamp = tuple[int, int, int, int]
_Known = dict[str, tuple[Stamp, str]]

stamp: attrgetter[Stamp] = attrgetter("st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")

_SECOND = 10**9


def settled(status: os.stat_result, now_ns: int) -> bool:
    """Whether any write after `now_ns` must change the stamp.

    File times move in ticks, so a second write in the tick of the first leaves no trace.
    Whole seconds suggest a file system with ticks of up to two of them.
    """
    tick = _SECOND // 20 if status.st_ctime_ns % _SECOND else 2 * _SECOND
    return now_ns - status.st_ctime_ns > tick and abs(now_ns - status.st_mtime_ns) > tick


class HashCache:
    """Losing the file costs only time. It is read on first use and saved on leaving `with`."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._folders: dict[str, _Known] | None = None
        self._changed: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.save()

    def hashes(self, folder: str, files: Mapping[str, os.stat_result]) -> list[str]:
        """The hashes of files, given by their names in `folder` and a fresh stat of each."""
        if self._folders is None:
            self._folders = self._load()
        known = self._folders.setdefault(folder, {})
        hashes = []
        learned = False
        for name, status in files.items():
            entry = known.get(name)
            if entry is None or entry[0] != stamp(status):
                path = os.path.join(folder, name)
                began = time.time_ns()
                entry = stamp(status), hash_file(path)
                if settled(status, began) and stamp(os.stat(path)) == entry[0]:
                    known[name] = entry
                    learned = True
            hashes.append(entry[1])
        if learned:
            self._changed.add(folder)
            for name in known.keys() - files.keys():
                if not os.path.exists(os.path.join(folder, name)):
                    del known[name]
        return hashes

    def save(self) -> None:
        if not self._changed or self._folders is None:
            return
        # Others may have saved since we loaded.
        folders = {folder: known for folder, known in self._load().items() if os.path.isdir(folder)}
        folders |= {folder: self._folders[folder] for folder in self._changed}
        self._changed = set()
        body = marshal.dumps(folders)  # loads several times as fast as JSON
        draft = self.file.with_name(f"{self.file.name}.{os.urandom(8).hex()}")
        try:
            draft.write_bytes(_checksum(body) + body)
            draft.replace(self.file)
        except OSError:
            with contextlib.suppress(OSError):
                draft.unlink()

    def _load(self) -> dict[str, _Known]:
        try:
            data = self.file.read_bytes()
        except OSError:
            return {}
        body = data[4:]
        folders: dict[str, _Known] = marshal.loads(body) if data[:4] == _checksum(body) else {}
        return folders


def _checksum(body: bytes) -> bytes:
    """Starts from marshal's version, so that a Python with another format sees no cache."""
    return zlib.crc32(body, marshal.version).to_bytes(4)
