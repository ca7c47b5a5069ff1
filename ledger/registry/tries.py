"""The two rows that a try leaves. Neither fills a cell."""

from __future__ import annotations

from ledger.canonical import Json
from ledger.protocol.model import Stage
from ledger.registry.draft import Draft
from ledger.registry.registry import Registry
from ledger.store.chain import Entry


def begin(registry: Registry, draft: Draft, stage: Stage, params: Json) -> Entry:
    """On record before it runs, so that killing it hides nothing."""
    name = draft.protocol.name
    with registry.writing() as transaction:
        revision = transaction.once(name, draft.revision(stage))
        what = {"stage_name": stage.name, "runner": stage.runner, "params": params}
        return transaction.event("try", name, revision=revision, **what)


def end(registry: Registry, begun: Entry, attempt: Json) -> Entry:
    with registry.writing() as transaction:
        environment = {"environment": transaction.once(begun.protocol, attempt["environment"])}
        return transaction.event("tried", begun.protocol, run=begun.id, **attempt | environment)
