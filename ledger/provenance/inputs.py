"""The identity of an input: a file or a folder that is hashed, never copied."""

from __future__ import annotations

import os
import stat
import time
from pathlib import Path

from ledger.canonical import Json, digest
from ledger.errors import BadInput
from ledger.provenance import disk
from ledger.provenance.hashes import HashCache, Stamp, settled, stamp
from ledger.provenance.listing import NOT_CONTENT


def identify(path: Path, cache: HashCache) -> Json:
    """{"sha256", "size", "files"}. A folder's hash is that of {relative path: file's hash}."""
    return _identify(str(path), cache)[0]


class Watched:
    """An input that is hashed again only when a stat shows a change."""

    def __init__(self, path: Path, cache: HashCache) -> None:
        self.path = path
        self._cache = cache
        self._sha256 = ""
        self._stamps: dict[str, Stamp] = {}

    def sha256(self) -> str:
        if not self._unchanged():
            began = time.time_ns()
            identity, seen = _identify(str(self.path), self._cache)
            self._sha256 = identity["sha256"]
            trusted = all(settled(status, began) for status in seen.values())
            self._stamps = {path: stamp(status) for path, status in seen.items() if trusted}
        return self._sha256

    def _unchanged(self) -> bool:
        try:
            return bool(self._stamps) and all(
                stamp(os.stat(path)) == known for path, known in self._stamps.items()
            )
        except OSError:
            return False


def _identify(top: str, cache: HashCache) -> tuple[Json, dict[str, os.stat_result]]:
    """An input's identity, and the stat of each file and folder that it rests on."""
    try:
        entries = _entries(top)
        files = {name: status for name, status in entries.items() if stat.S_ISREG(status.st_mode)}
        real = os.path.realpath(top)
        if "" in files:
            folder, name = os.path.split(real)
            (sha256,) = cache.hashes(folder, {name: files[""]})
        else:
            sha256 = digest(dict(zip(files, cache.hashes(real, files), strict=True)))
    except OSError as error:
        raise BadInput(
            f"Cannot read the input {error.filename or top}: {error.strerror}. "
            "Check its path under `inputs`, or give its place with --input NAME=PATH."
        ) from None
    size = sum(status.st_size for status in files.values())
    seen = {disk.join(top, name): status for name, status in entries.items()}
    return {"sha256": sha256, "size": size, "files": len(files)}, seen


def _entries(top: str) -> dict[str, os.stat_result]:
    """Everything that a cell could read through `top`, which is why links are followed."""
    entries: dict[str, os.stat_result] = {}
    pending = [""]
    while pending:
        name = pending.pop()
        path = disk.join(top, name)
        status = entries[name] = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            if os.path.islink(path) and any(
                os.path.samestat(status, entries[above]) for above in disk.parents(name)
            ):
                raise BadInput(f"The link {path} leads back to a folder above it. Remove it.")
            children = (child for child in os.listdir(path) if child not in NOT_CONTENT)
            pending += [disk.join(name, child) for child in children]
        elif not stat.S_ISREG(status.st_mode):
            raise BadInput(
                f"{path} is a pipe, socket or device, so it cannot be hashed as an input. "
                "Save its data to a file."
            )
    return entries
