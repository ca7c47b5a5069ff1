"""A bundle's chain.tsv: one line for each row of the ledger, shown or withheld."""

from __future__ import annotations

from binascii import a2b_hex, b2a_hex
from collections.abc import Iterator
from pathlib import Path

from ledger.audit.stored import Stored
from ledger.errors import VerificationFailed

_PAGE_BYTES = 2**18


def lines(page: list[Stored]) -> bytes:
    return b"".join(map(_line, page))


def _line(row: Stored) -> bytes:
    seq, kind, protocol, stage, cell, row_hash, link, body = row
    start = b"%d\t%b\t%b" % (seq, b2a_hex(link), b2a_hex(row_hash))
    if kind is None:
        return b"%b\t%b\n" % (start, b2a_hex(protocol))
    columns = (
        f"{protocol}\t{kind}\t{'' if stage is None else stage}\t{'' if cell is None else cell}"
    )
    return b"%b\t%b\t%b\n" % (start, columns.encode(), body)


def pages(path: Path) -> Iterator[list[Stored]]:
    done = 0
    with path.open("rb") as file:
        while read := file.readlines(_PAGE_BYTES):
            page: list[Stored] = []
            try:
                for line in read:
                    page.append(_row(line))
            except ValueError:
                number = done + len(page) + 1
                raise VerificationFailed(f"Line {number} of {path.name} is malformed.") from None
            done += len(page)
            yield page


def _row(line: bytes) -> Stored:
    seq, link, row_hash, protocol, *shown = line[:-1].split(b"\t")
    if line[-1:] != b"\n" or len(row_hash) != 64 or (not shown and len(protocol) != 64):
        raise ValueError
    if not shown:
        return (
            int(seq),
            None,
            a2b_hex(protocol),
            None,
            None,
            a2b_hex(row_hash),
            a2b_hex(link),
            None,
        )
    kind, stage, cell, body = shown
    return (
        int(seq),
        kind.decode(),
        protocol.decode(),
        int(stage) if stage else None,
        int(cell) if cell else None,
        a2b_hex(row_hash),
        a2b_hex(link),
        body,
    )
