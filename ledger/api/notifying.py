"""Runs a user's command for each verdict that this process stores."""

from __future__ import annotations

import logging
import shlex
import subprocess
import sys

from ledger import canonical
from ledger.api import Ledger
from ledger.errors import BadInput
from ledger.protocol.command import fill_command
from ledger.state.outline import FrozenStage

_PATIENCE_SECONDS = 60

log = logging.getLogger("ledger")


def on_verdict(ledger: Ledger, command: str) -> None:
    """The command gets the verdict's JSON as input, and no shell. Its failure stops nothing."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise BadInput(f"--on-verdict {command!r}: {error}.") from None

    def notify(stage: FrozenStage) -> None:
        report = ledger.gate(stage.name)
        facts = {key: report[key] or "" for key in ("protocol", "stage", "verdict", "outcome")}
        argv = fill_command(words, facts | {"receipt": ledger.receipt()})
        document = canonical.dumps(report).encode()
        try:
            subprocess.run(
                argv, input=document, stdout=sys.stderr, timeout=_PATIENCE_SECONDS, check=True
            )
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            log.warning("The verdict is stored, but --on-verdict failed: %s", error)

    if words:
        ledger.registry.after_verdict = notify
