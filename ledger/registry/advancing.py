"""Carries a protocol forward: cells once they are known, a verdict once they are complete."""

from __future__ import annotations

import importlib
import signal

from ledger.protocol.planned import rules
from ledger.registry.registry import Registry, Transaction
from ledger.state import caveats, judging
from ledger.state.cells import cell_bodies
from ledger.state.outline import FrozenProtocol, FrozenStage
from ledger.state.standing import standing
from ledger.store import queue


def advance(transaction: Transaction, protocol: FrozenProtocol) -> None:
    for stage in protocol.stages.values():
        if stage.finished:
            continue
        tally = transaction.tally(stage)
        if not tally.cells:
            if not stage.spec.needed_selections or standing(stage).state == "open":
                add_cells(transaction, stage)
        elif (
            not tally.to_run
            and tally.failed <= stage.spec.max_failed
            and not queue.has_open_claim(transaction.connection, stage.seq)
            and transaction.cells(stage).complete  # the index only hints; the chain decides
        ):
            conclude(transaction, stage)


def add_cells(transaction: Transaction, stage: FrozenStage) -> None:
    name, seq = stage.protocol.name, stage.seq
    for body in cell_bodies(stage):
        transaction.append(name, body, seq, body["index"])


def prepare_verdict(registry: Registry, stage: FrozenStage) -> None:
    """Do in spare time what `conclude` would do while it holds up every other writer."""
    if any("_bound" in source for _, source in rules(stage.spec).expressions()):
        # NumPy's threads inherit this. Ctrl-Z would else reach them during a transaction.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
        try:
            importlib.import_module("scipy.special")
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    registry.cells(stage)


def conclude(transaction: Transaction, stage: FrozenStage) -> None:
    for body in judging.selection_bodies(stage, transaction.cells):
        transaction.append(stage.protocol.name, body, stage.seq)
    transaction.event(
        "verdict",
        stage,
        **judging.verdict_body(stage, transaction.cells),
        caveats=caveats.of_cells(transaction.cells(stage), hidden=False),
        neighbours=caveats.of_neighbours(transaction.outline, stage),
    )
    transaction.concluded.append(stage)
