"""The content-addressed store: read-only files named by their SHA-256."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from ledger.errors import VerificationFailed
from ledger.provenance import disk

is_sha256 = re.compile(r"[0-9a-f]{64}").fullmatch

_DRAFT = "incoming-"
_ABANDONED_SECONDS = 24 * 3600


def hash_file(path: disk.AnyPath) -> str:
    hasher = hashlib.sha256()
    for chunk in disk.chunks(path):
        hasher.update(chunk)
    return hasher.hexdigest()


class Objects:
    """An object gets its name only once its bytes are on disk, so writers need no lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, sha: str) -> Path:
        return Path(self._location(sha))

    def holds(self, sha: str, size: int) -> bool:
        """Whether an object of this name and size is there. Its bytes are not read."""
        try:
            return os.stat(self._location(sha)).st_size == size
        except FileNotFoundError:
            return False

    def get(self, sha: str) -> bytes:
        return b"".join(self.read(sha))

    def read(self, sha: str) -> Iterator[bytes]:
        """An object in chunks. A wrong hash raises after the last of them."""
        hasher = hashlib.sha256()
        try:
            for chunk in disk.chunks(self._location(sha)):
                hasher.update(chunk)
                yield chunk
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            raise self._damaged(sha, "is missing") from None
        if hasher.hexdigest() != sha:
            raise self._damaged(sha, "was altered")

    def put(self, data: bytes) -> str:
        sha = hashlib.sha256(data).hexdigest()
        try:
            self.get(sha)
        except VerificationFailed:
            self.put_many([[data]])
        else:  # whoever wrote it may not have synced its name yet
            disk.sync([self.path(sha).parent, self.folder])
        return sha

    def put_many(self, sources: Iterable[Iterable[bytes]]) -> list[tuple[str, int]]:
        """Store each stream of chunks, sharing the syncs. Returns their hashes and sizes."""
        changed = set(disk.make_folders(self.folder))
        self._sweep()
        prefix = f"{self.folder}/{_DRAFT}{os.urandom(8).hex()}-"
        drafts: list[str] = []
        stored: list[tuple[str, int]] = []
        try:
            for source in sources:
                drafts.append(f"{prefix}{len(drafts)}")
                stored.append(_write(drafts[-1], source))
            disk.sync(drafts)
            for shard in {self.folder / start for start in {sha[:2] for sha, _ in stored}}:
                shard.mkdir(exist_ok=True)
                changed |= {shard, self.folder}
            for draft, (sha, _) in zip(drafts, stored, strict=True):
                os.replace(draft, self._location(sha))
        except BaseException:
            for draft in drafts:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(draft)
            raise
        disk.sync(changed)
        return stored

    def _sweep(self) -> None:
        """Remove the drafts that killed writers left long ago."""
        for draft in self.folder.glob(f"{_DRAFT}*"):
            with contextlib.suppress(OSError):
                if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                    draft.unlink()

    def _location(self, sha: str) -> str:
        if not is_sha256(sha):
            raise VerificationFailed(f"{sha!r} is not a SHA-256, so it names no stored object.")
        return f"{self.folder}/{sha[:2]}/{sha[2:]}"

    def _damaged(self, sha: str, fault: str) -> VerificationFailed:
        return VerificationFailed(
            f"The stored object {self.path(sha)} {fault}. Restore it from a backup or a bundle."
        )


def _write(path: str, source: Iterable[bytes]) -> tuple[str, int]:
    hasher = hashlib.sha256()
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o444), "wb") as file:
        for chunk in source:
            hasher.update(chunk)
            file.write(chunk)
        return hasher.hexdigest(), file.tell()
