"""Rows as they are stored, before anything about them is believed: their links and their bodies."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from typing import Any

from ledger import canonical
from ledger.errors import VerificationFailed
from ledger.store.bodies import body_of
from ledger.store.chain import GENESIS, Entry, Receipt, scope

Stored = tuple[Any, ...]
"""seq, kind, protocol, stage, cell, hash, link and the body's bytes.

A bundle withholds rows in two ways. Another protocol's has no kind and no body, and its scope in
place of the name. A blind stage's has STAND_IN before its kind, and a body that is not its own.
"""

Pages = Callable[[], Iterator[list[Stored]]]

STAND_IN = "~"
WHOLE_LEDGER = ""
"""The protocol of rows that concern all protocols. Every bundle holds them."""

# One JSON call for many bodies is far faster. A number that no forger can know keeps them apart.
_FENCE = secrets.randbits(59)


class Chain:
    """Follows hashes and links, a page at a time."""

    def __init__(self, shown: Iterable[str] | None = None, receipt: Receipt | None = None) -> None:
        """`shown` are a bundle's protocols; a ledger shows all, and withholds nothing."""
        self.length, self.head = 0, GENESIS
        self.of_others = 0
        self._shown = None if shown is None else {scope(name): name for name in shown}
        self._receipt = receipt
        self._links = bytearray(GENESIS)

    @property
    def receipt(self) -> Receipt:
        return Receipt(self.length, self.head)

    def holds(self, receipt: Receipt) -> bool:
        return self._links[32 * receipt.length : 32 * receipt.length + 32] == receipt.head

    def follow(self, page: list[Stored]) -> None:
        length, head, links, shown = self.length, self.head, self._links, self._shown
        name, name_scope = None, b""
        for seq, kind, protocol, _, _, row_hash, link, body in page:
            length += 1
            if seq != length:
                raise VerificationFailed(
                    f"Row {seq} stands where row {length} belongs: one was dropped, added or moved."
                )
            if kind is None and shown is not None:
                if protocol in shown:
                    whose = shown[protocol] or "the whole ledger"
                    raise VerificationFailed(f"Row {seq} belongs to {whose}, but was withheld.")
                self.of_others += 1
                name, name_scope = None, protocol
            else:
                if protocol != name:
                    name, name_scope = protocol, self._scope(seq, protocol)
                if sha256(body).digest() != row_hash and (shown is None or kind[:1] != STAND_IN):
                    raise VerificationFailed(
                        f"Row {seq} ({kind}) was edited: its bytes do not have its hash."
                    )
            head = sha256(head + name_scope + row_hash).digest()
            if head != link:
                raise VerificationFailed(
                    f"The chain breaks at row {seq}: it does not follow from the rows before it."
                )
            links += head
        self.length, self.head = length, head

    def finish(self) -> None:
        receipt = self._receipt
        if receipt is None or self.holds(receipt):
            return
        if receipt.length > self.length:
            older = "" if self._shown is None else ", or exported before the receipt was given"
            raise VerificationFailed(
                f"The receipt is for {receipt.length:,} rows, but the chain has {self.length:,}: "
                f"it was cut short{older}."
            )
        found = self._links[32 * receipt.length :][:32].hex()
        raise VerificationFailed(
            f"The receipt {receipt} does not match: the chain's head at that row is {found}. "
            "Its history was rewritten, or the receipt is mistyped or another ledger's."
        )

    def _scope(self, seq: int, protocol: Any) -> bytes:
        if isinstance(protocol, str) and (self._shown is None or scope(protocol) in self._shown):
            return scope(protocol)
        raise VerificationFailed(f"Row {seq} names a protocol that is not expected: {protocol!r}.")


def decoded(rows: list[Stored]) -> list[Entry]:
    """Rows that have a body, as entries."""
    entries = []
    for seq, kind, protocol, stage, cell, row_hash, _, stored in rows:
        try:
            body = body_of(stored.decode("ascii"))
        except (ValueError, RecursionError):
            raise VerificationFailed(
                f"Row {seq} is malformed: its body is not canonical JSON."
            ) from None
        entries.append(Entry(seq, kind, protocol, stage, cell, row_hash.hex(), body))
    return entries


def hold(rows: list[Stored], bodies: list[Any]) -> bool:
    """Whether the rows' bytes are exactly these bodies' canonical form."""
    fenced: list[Any] = [_FENCE] * (2 * len(bodies) - 1)
    fenced[::2] = bodies
    stored = (b",%d," % _FENCE).join([row[7] for row in rows])
    return canonical.dumps(fenced).encode() == b"[%b]" % stored
