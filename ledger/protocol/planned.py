"""A stage as the gate language sees it."""

from __future__ import annotations

from ledger.gates import Rules
from ledger.gates.table import Row, Table
from ledger.protocol.cells import expand
from ledger.protocol.model import Stage


def rules(stage: Stage) -> Rules:
    return Rules(stage.name, dict(stage.let), dict(stage.gates), stage.select)


def planned_table(stage: Stage) -> Table:
    """The stage's cells before any has run, with `{selected: ...}` left in place."""
    return Table(stage.axes, stage.metrics, list(map(Row, expand(stage))))
