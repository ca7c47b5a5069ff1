"""The files that rows vouch for: stored objects, and what attempts left."""

from __future__ import annotations

import hashlib
import os
import posixpath
import stat
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ledger.errors import VerificationFailed
from ledger.provenance import disk
from ledger.provenance.manifest import read_manifest
from ledger.provenance.objects import Objects, is_sha256
from ledger.state.outline import Outline
from ledger.store.chain import Entry

_RUN_DIGITS = 20
_NAMES = {"log": "log.txt", "curve": "curve.jsonl"}


class Vouched(NamedTuple):
    path: str
    """Within `.ledger/`, or within a bundle's payload."""
    what: str
    """log, curve or artifact; for an object, its use in words."""
    sha256: str
    size: int | None = None
    row: Entry | None = None


def of_attempts(rows: Iterable[Entry]) -> Iterator[Vouched]:
    """The logs, curves and artifacts of attempts, tries and replays."""
    for entry in rows:
        body = entry.body
        if "log" not in body and "curve" not in body and "artifacts" not in body:
            continue
        run = body["claim"] if entry.kind == "attempt" else body.get("run", entry.id)
        folder = f"attempts/{run[:_RUN_DIGITS]}/{entry.cell or 0}"
        named = [(name, what, body[what]) for what, name in _NAMES.items() if what in body]
        named += [
            (f"artifacts/{name}", "artifact", each)
            for name, each in body.get("artifacts", {}).items()
            if "link" not in each
        ]
        for name, what, each in named:
            if not is_sha256(run) or posixpath.normpath(name) != name or "\0" in name:
                raise VerificationFailed(f"Row {entry.seq} names a file outside its own folder.")
            yield Vouched(f"{folder}/{name}", what, each["sha256"], each["size"], entry)


def of_outline(outline: Outline, rows: Iterable[Entry], objects: Objects) -> dict[str, Vouched]:
    """The objects that these rows name, by path."""
    found: dict[str, Vouched] = {}

    def add(sha256: str, what: str, row: Entry, size: int | None = None) -> None:
        if not is_sha256(sha256):
            raise VerificationFailed(f"Row {row.seq} names an object by what is not a SHA-256.")
        path = f"objects/{sha256[:2]}/{sha256[2:]}"
        found.setdefault(path, Vouched(path, what, sha256, size, row))

    for entry in rows:
        body = entry.body
        if entry.kind == "protocol":
            add(body["source"], f"the protocol file of {entry.protocol}", entry)
        elif entry.kind == "stage":
            stage = outline.by_seq[entry.seq]
            if body["document"]:
                add(body["document"]["sha256"], f"the prose of {stage.name}", entry)
            if stage.imported:
                add(stage.imported["source"], f"the protocol file of {stage.name}", entry)
                if not stage.hidden:
                    add(stage.imported["sha256"], f"the results file of {stage.name}", entry)
        elif entry.kind == "revision":
            add(body["tree"], f"a code snapshot of {entry.protocol}", entry)
            for name, (sha256, size, _) in read_manifest(objects, body["tree"])["files"].items():
                add(sha256, f"{name} in a code snapshot of {entry.protocol}", entry, size)
    return found


def goes_by_hash(file: Vouched, outline: Outline, largest: int | None) -> bool:
    """Whether a bundle leaves out an attempt's file as a matter of course."""
    if file.what != "artifact":
        return False
    assert file.row is not None and file.size is not None
    if file.row.stage is None:
        could_read_sealed = file.row.kind != "tried"
    else:
        could_read_sealed = bool(outline.by_seq[file.row.stage].spec.opens)
    return could_read_sealed or (largest is not None and file.size > largest)


def read(folder: disk.AnyPath, file: Vouched) -> Iterator[bytes]:
    """A file in chunks. Raises FileNotFoundError, or after the last chunk if it was altered."""
    path = f"{folder}/{file.path}"
    # An executor that was taken for dead may have written on; its row vouches for the start.
    may_grow = file.what in _NAMES and file.row and file.row.body.get("outcome") == "lost"
    hasher, left = hashlib.sha256(), file.size
    for chunk in disk.chunks(path) if stat.S_ISREG(os.stat(path).st_mode) else ():
        if may_grow and left is not None:
            chunk = chunk[:left]
            left -= len(chunk)
        hasher.update(chunk)
        yield chunk
    if hasher.hexdigest() != file.sha256:
        raise fault(path, file, "was altered")


def fault(path: str, file: Vouched, what_happened: str) -> VerificationFailed:
    assert file.row is not None
    what = f"the {file.what} of row {file.row.seq}" if " " not in file.what else file.what
    return VerificationFailed(f"{path}, {what}, {what_happened}.")
