"""A stage as the gate language sees it."""

from __future__ import annotations

from collections.abc import Sequence

from ledger.gates import Rules
from ledger.gates.table import Row, Table
from ledger.protocol.cells import expand
from ledger.protocol.model import Stage, references


def rules(stage: Stage) -> Rules:
    return Rules(stage.name, dict(stage.let), dict(stage.gates), stage.select)


def table(stage: Stage, rows: Sequence[Row]) -> Table:
    """Every table of a stage comes from here, so that a verdict pairs cells as the freeze did."""
    axes = stage.axes
    pairs = [pair for block in [stage.params.items(), *stage.grid, stage.seeds] for pair in block]
    selected = {key for key, setting in pairs if any(references(setting))}
    return Table(axes, stage.metrics, rows, [axis for axis in axes if axis in selected])


def planned_table(stage: Stage) -> Table:
    """The stage's cells before any has run, with `{selected: ...}` left in place."""
    return table(stage, list(map(Row, expand(stage))))
