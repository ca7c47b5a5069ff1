"""Read a protocol's own file, and check the files that it names."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from ledger import limits
from ledger.protocol.faults import Mistake, Report, Where, closest, quote
from ledger.protocol.model import Protocol


def read_bytes(path: Path, limit: int) -> bytes:
    """A regular file of at most `limit` bytes. Raises Mistake for anything else."""
    try:
        if path.exists() and not path.is_file():  # opening a pipe would wait for ever
            raise Mistake(f"{quote(path.name)} is not a regular file", "Name a file.")
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except FileNotFoundError:
        raise Mistake(f"there is no file {quote(path.name)}", _nearby(path)) from None
    except OSError as error:
        message = f"{quote(path.name)} cannot be read: {error.strerror}"
        raise Mistake(message, "Check the path and its permissions.") from None
    if len(content) > limit:
        message = f"{quote(path.name)} is larger than {limit // 2**20} MiB"
        raise Mistake(message, "Move data to a file under `inputs`.")
    return content


def read_text(path: Path, report: Report) -> str | None:
    try:
        return read_bytes(path, limits.PROTOCOL_BYTES).decode("utf-8-sig")
    except Mistake as mistake:
        report.at_line(1, mistake.message, mistake.suggestion)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        report.at_line(line, "the file is not UTF-8 text", "Save it as UTF-8.")
    return None


def read_document(protocol: Protocol, folder: Path, report: Report) -> bytes | None:
    if protocol.document is None:
        return None
    try:
        return read_bytes(folder / protocol.document, limits.DOCUMENT_BYTES)
    except Mistake as mistake:
        report.add(("document",), f"`document`: {mistake.message}", mistake.suggestion)
        return None


def check_paths(protocol: Protocol, folder: Path, report: Report) -> None:
    named: dict[Where, str] = {("code", i): path for i, path in enumerate(protocol.code or [])}
    named |= {("inputs", name, "path"): entry.path for name, entry in protocol.inputs.items()}
    for where, path in named.items():
        if not os.path.exists(folder / path):
            message = f"`{where[0]}` names {quote(path)}, which does not exist"
            report.add(where, message, _nearby(folder / path))
    _check_seals(protocol, folder, report)


def _check_seals(protocol: Protocol, folder: Path, report: Report) -> None:
    """No part of a sealed input may be readable through one that is not sealed."""
    inputs = protocol.inputs
    if len({entry.sealed for entry in inputs.values()}) < 2:
        return
    owners = {
        (place, entry.sealed): name
        for name, entry in inputs.items()
        for place in _reach(folder / entry.path)
    }
    overlaps: dict[tuple[str, str], Path] = {}
    for (place, sealed), name in owners.items():
        for outer in (place, *place.parents):
            if (other := owners.get((outer, not sealed))) is not None:
                overlaps.setdefault((name, other) if sealed else (other, name), place)
    for (name, other), place in overlaps.items():
        report.add(
            ("inputs", name),
            f"the sealed input {quote(name)} overlaps the input {quote(other)}, which every stage "
            f"can read: both reach {place}",
            "Move them apart, or declare the folder's files one by one.",
        )


def _reach(path: Path) -> set[Path]:
    """Where an input really is, and where the symbolic links within it lead."""
    pending = [os.path.realpath(path)]
    places, seen = set(pending), set()
    while pending:
        if (folder := pending.pop()) in seen:
            continue
        seen.add(folder)
        with suppress(OSError), os.scandir(folder) as entries:  # a file has nothing within it
            for entry in entries:
                if entry.is_symlink():
                    pending.append(os.path.realpath(entry))
                    places.add(pending[-1])
                elif entry.is_dir():
                    pending.append(entry.path)
    return set(map(Path, places))


def _nearby(path: Path) -> str:
    if "\\" in path.name:
        return "Separate folders with `/`."
    if "*" in path.name or "$" in str(path):
        return "Name a file or folder; patterns and variables are not expanded."
    try:
        match = closest(path.name, os.listdir(path.parent)[:10_000])
    except OSError:
        match = None
    return f"Did you mean {quote(match)}?" if match else f"It was looked for at {path.absolute()}."
