"""Freezing: a draft becomes rows."""

from __future__ import annotations

from ledger.canonical import Json
from ledger.protocol import cells
from ledger.registry import advancing
from ledger.registry.amendments import NewStage, review
from ledger.registry.draft import Draft
from ledger.registry.registry import Reader, Registry, Transaction
from ledger.registry.stages import add_stage
from ledger.state import caveats, context
from ledger.state.outline import FrozenStage
from ledger.store import queue


def freeze(registry: Registry, draft: Draft, reuse_reason: str | None = None) -> Json:
    """Freeze what is new in a draft, if the rules allow it."""
    name = draft.protocol.name
    source = registry.objects.put(draft.source.text.encode())
    if draft.source.document is not None:
        registry.objects.put(draft.source.document)
    with registry.writing() as transaction:
        amendment = review(transaction, draft, reuse_reason)
        outline = transaction.outline
        if amendment.changed:
            seen = _seen(transaction, name)
            stages = [
                _freeze_stage(transaction, draft, stage, seen)
                if isinstance(stage, NewStage)
                else stage
                for stage in amendment.stages.values()
            ]
            transaction.event(
                "protocol",
                name,
                version=len(outline.protocols[name].versions) + 1,
                stages=[stage.id for stage in stages],
                file=registry.layout.relative(draft.materials.file.resolve()),
                source=source,
                **draft.header,
            )
            advancing.advance(transaction, outline.protocols[name])
        protocol = outline.protocols[name]
        remarks = amendment.remarks + (draft.remarks() if amendment.changed else [])
        summaries = []
        for stage in protocol.stages.values():
            planned = amendment.stages[stage.spec.name]
            summary = {"name": stage.spec.name, "id": stage.id, "cells": cells.count(stage.spec)}
            if isinstance(planned, NewStage):
                summary |= {"change": "superseded" if planned.supersedes else "new"}
                summary |= {"differences": planned.changes}
                remarks += [
                    f"{stage.name}: {text}. Its verdict will say so."
                    for text in _foreseen_caveats(transaction, stage)
                ]
            summaries.append({"change": None, "differences": []} | summary)
        return {
            "protocol": name,
            "version": len(protocol.versions),
            "changed": amendment.changed,
            "stages": summaries,
            "remarks": remarks,
            "receipt": str(transaction.receipt),
        }


def _foreseen_caveats(reader: Reader, stage: FrozenStage) -> list[str]:
    """Those that other seeds would avoid, while there is still time to choose them."""
    neighbours = [] if stage.entry.body["reused"] else caveats.of_neighbours(reader.outline, stage)
    lines = caveats.neighbour_lines([other for other in neighbours if "seeds" in other["shares"]])
    return [*(line["text"] for line in lines), *context.tries(reader.outline, stage, reader.cells)]


def _seen(reader: Reader, name: str) -> Json:
    """The protocol's results so far, which whoever changes it now could have looked at."""
    protocol = reader.outline.protocols.get(name)
    return {
        stage.spec.name: {
            "records": tally.records,
            "cells": tally.cells,
            "verdict": stage.verdict and stage.verdict.body["verdict"],
        }
        for stage in (protocol.shown_stages if protocol else [])
        if (tally := reader.tally(stage)).records
        or queue.has_open_claim(reader.connection, stage.seq)  # its progress shows as it runs
        or (stage.start and reader.cells(stage).yielded)
    }


def _freeze_stage(transaction: Transaction, draft: Draft, new: NewStage, seen: Json) -> FrozenStage:
    name, spec = draft.protocol.name, new.spec
    return add_stage(
        transaction,
        name,
        spec,
        revision=transaction.once(name, draft.revision(spec)),
        place=draft.materials.place(draft.protocol, spec),
        document=draft.document,
        inputs=draft.inputs(spec),
        supersedes=new.supersedes and new.supersedes.id,
        changes=new.changes[:50],
        seen=seen,
        reused=new.reused,
    )
