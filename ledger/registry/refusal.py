"""A request that the rules forbid: why, what differs, and the honest way on."""

from __future__ import annotations

from collections.abc import Sequence

from ledger.canonical import Json
from ledger.errors import Refused

_DIFFERENCES_KEPT = 50

WayOn = tuple[str, str]
"""What it achieves, and the command that does it."""


class Refusal(Refused):
    """Raised inside `Registry.writing`, it undoes the transaction and becomes a row."""

    def __init__(
        self,
        protocol: str,
        request: str,
        reason: str,
        differences: Sequence[str] = (),
        ways_on: Sequence[WayOn] = (),
        **evidence: object,
    ) -> None:
        self.protocol = protocol
        self.ways_on = list(ways_on)
        kept = list(differences[:_DIFFERENCES_KEPT])
        if len(differences) > len(kept):
            kept.append(f"and {len(differences) - len(kept):,} more")
        self.body: Json = {"request": request, "reason": reason, "differences": kept, **evidence}
        lines = [f"Refused: {reason}", *(f"  {difference}" for difference in kept)]
        for purpose, command in ways_on:
            lines += [f"{purpose}:", f"    {command}"]
        super().__init__("\n".join([*lines, "This refusal is now a row in the ledger."]))
