"""A bundle's chain.tsv: one line for each row of the ledger, shown or withheld."""

from __future__ import annotations

from binascii import a2b_hex
from collections.abc import Iterator
from pathlib import Path

from ledger.audit.stored import Stored
from ledger.errors import VerificationFailed

_PAGE_BYTES = 2**18


def lines(page: list[Stored]) -> bytes:
    found = [
        f"{seq}\t{link.hex()}\t{row_hash.hex()}\t{protocol.hex()}\n"
        if kind is None
        else f"{seq}\t{link.hex()}\t{row_hash.hex()}\t{protocol}\t{kind}"
        f"\t{'' if stage is None else stage}\t{'' if cell is None else cell}\t{body.decode()}\n"
        for seq, kind, protocol, stage, cell, row_hash, link, body in page
    ]
    return "".join(found).encode()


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
