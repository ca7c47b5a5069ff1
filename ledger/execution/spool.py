"""A claim's spool: an append-only file of checksummed events. Standard library only.

Each line is a CRC-32 in hex, a space, and `[kind, fields]` as canonical JSON. The checksum starts
from the claim's hash, so that another claim's lines are not taken for this one's.
"""

from __future__ import annotations

import os
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ledger import canonical, limits
from ledger.canonical import Json
from ledger.execution import events
from ledger.provenance import disk

SYNC_SECONDS = 0.8  # with the executor's tick, under a second


class SpoolWriter:
    def __init__(self, path: Path, claim: str) -> None:
        """Raises FileExistsError if the claim has had an executor already, or has been ended."""
        path.parent.mkdir(exist_ok=True)
        self._path = path
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_EXCL, 0o666)
        self._seed = zlib.crc32(claim.encode())
        self._size = 0
        self._synced_size = 0
        self._synced_at = time.monotonic()

    def write(self, kind: str, fields: Json) -> None:
        text = canonical.dumps([kind, fields]).encode()
        line = rest = b"%08x %s\n" % (zlib.crc32(text, self._seed), text)
        try:
            while rest:
                rest = rest[os.write(self._file, rest) :]
        except OSError:
            os.ftruncate(self._file, self._size)  # so that a later event starts on its own line
            raise
        self._size += len(line)

    def keep_up(self) -> None:
        """Sync if that is due. The file's date tells how long a lost attempt had been running."""
        if time.monotonic() - self._synced_at >= SYNC_SECONDS:
            self._sync()
            os.utime(self._file)

    def close(self) -> None:
        try:
            self._sync()
        finally:
            os.close(self._file)

    def _sync(self) -> None:
        if self._size > self._synced_size:
            os.fsync(self._file)
            if not self._synced_size:
                disk.sync([self._path.parent])
            self._synced_size = self._size
        self._synced_at = time.monotonic()


@dataclass
class Reading:
    """What a spool holds from some offset on."""

    offset: int
    """Where to read from next time: before the attempt that is under way, if one is."""
    size: int = 0
    environments: list[Json] = field(default_factory=list)
    finished: list[Json] = field(default_factory=list)
    under_way: Json | None = None
    """An attempt that has begun and not finished, with what has been heard of it since."""
    cut_short: list[Json] = field(default_factory=list)
    """Attempts that were followed by another without finishing: a line was damaged."""
    closed: Json | None = None
    after_closing: list[Json] = field(default_factory=list)
    senseless: int = 0
    """Lines with a good checksum that no executor could have written."""


def read(path: Path, claim: str, offset: int = 0, declared: list[str] | None = None) -> Reading:
    """Never fails on a spool's contents. A torn last line is left for later.

    Given its stage's `declared` metrics, a record that does not fit them is senseless.
    """
    reading = Reading(offset, offset)
    seed = zlib.crc32(claim.encode())
    start = None  # parsed only if no end follows at once, since an end repeats all that it says
    for line in _lines(path, offset):
        reading.size += len(line)
        if _is_whole(line, seed):
            is_start = line.startswith(b'["started",', 9)
            event = None if is_start else _event(line, declared)
            if start and not (event and event[0] == "finished"):
                _add(reading, _event(start, declared))
            start = line if is_start else None
            if not is_start:
                _add(reading, event)
        elif start:  # the damaged line may be its end
            _add(reading, _event(start, declared))
            start = None
        if not start and line.endswith(b"\n") and (not reading.under_way or reading.closed):
            reading.offset = reading.size
    if start:
        _add(reading, _event(start, declared))
    return reading


def damaged_lines(path: Path, claim: str) -> int:
    """Lines that are torn, edited or another claim's."""
    seed = zlib.crc32(claim.encode())
    return sum(not _is_whole(line, seed) for line in _lines(path, 0))


def _lines(path: Path, offset: int) -> Iterator[bytes]:
    """A line past the limit comes in pieces. Nothing, if the file has yet to appear."""
    try:
        with path.open("rb") as file:
            file.seek(offset)
            while line := file.readline(limits.SPOOL_LINE_BYTES):
                yield line
                # What follows half a line that is still being written is not a line.
                if not line.endswith(b"\n") and len(line) < limits.SPOOL_LINE_BYTES:
                    return
    except FileNotFoundError:
        return
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _is_whole(line: bytes, seed: int) -> bool:
    return line[:9] == b"%08x " % zlib.crc32(line[9:-1], seed) and line.endswith(b"\n")


def _event(line: bytes, declared: list[str] | None) -> tuple[str, Json] | None:
    try:
        kind, fields = canonical.loads(line[9:-1].decode())
    except (ValueError, TypeError, RecursionError):
        return None
    return (kind, fields) if events.is_sound(kind, fields, declared) else None


def _add(reading: Reading, event: tuple[str, Json] | None) -> None:
    if event is None:
        reading.senseless += 1
        return
    (kind, fields), running = event, reading.under_way
    is_its_own = running is not None and fields.get("index") == running["index"]
    if reading.closed is not None:
        reading.after_closing.append(fields)
    elif kind == "environment":
        reading.environments.append(fields)
    elif kind in ("progress", "returned"):
        if running is not None and is_its_own:
            running.update(fields)
    elif kind == "closed" and "error" in fields:
        reading.closed = fields  # what was under way stays so: the error cut it off
    else:
        if running is not None and not (kind == "finished" and is_its_own):
            reading.cut_short.append(running)
        reading.under_way = fields if kind == "started" else None
        if kind == "finished":
            reading.finished.append(fields)
        elif kind == "closed":
            reading.closed = fields
