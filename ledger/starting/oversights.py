"""What is no fault in a protocol, but seldom what its author meant."""

from __future__ import annotations

from collections.abc import Iterator

from ledger.protocol.command import placeholders
from ledger.protocol.model import Protocol
from ledger.starting.template import QUESTION
from ledger.wording import listed


def of_protocol(protocol: Protocol) -> Iterator[str]:
    if protocol.question == QUESTION:
        yield "The `question` is still the draft's. It is printed with every verdict."
    for stage in protocol.stages.values():
        # A program that writes its own result may well read LEDGER_PARAMS too.
        if stage.command is None or stage.metrics_from is None:
            continue
        keys = dict.fromkeys([*stage.axes, *stage.params])
        passed = {name for word in stage.command for name in placeholders(word, keys)}
        if unpassed := [f"{{{key}}}" for key in keys if key not in passed]:
            yield (
                f"The command of {stage.name} has no {listed(unpassed, 8)}. Unless the program "
                "reads LEDGER_PARAMS, it runs the same whatever a cell says there."
            )
