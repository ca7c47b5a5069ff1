"""The rules of what may change, as they show in the row that ends a freeze."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

from ledger.audit.recomputing import require
from ledger.audit.work import Work
from ledger.registry.drift import header_only_grew
from ledger.state import reuse
from ledger.state.outline import FrozenProtocol, FrozenStage, Outline
from ledger.store.chain import Entry

_HEADER = ("question", "limits", "cites", "follows")


def check_freeze(outline: Outline, works: Mapping[int, Work], entry: Entry) -> None:
    body, protocol = entry.body, outline.protocols[entry.protocol]
    require(protocol.closed is None, "changes a protocol that was closed")
    require(body["version"] == len(protocol.versions) + 1, "has the wrong version number")
    last_freeze = protocol.versions[-1].seq if protocol.versions else 0
    new = [each for each in protocol.all_stages if each.seq > last_freeze and not each.imported]
    named = {stage.id: stage for stage in [*protocol.stages.values(), *new]}
    require(
        named.keys() >= set(body["stages"]), "lists a stage that is not its own, or was replaced"
    )
    listed = [named[id] for id in body["stages"]]
    require(len({stage.spec.name for stage in listed}) == len(listed), "lists a stage twice")

    header_moved = bool(protocol.versions) and not (
        all(protocol.body[key] == body[key] for key in _HEADER)
        or (new and header_only_grew(protocol.body, body))
    )
    for stage in protocol.stages.values():
        if (stage not in listed or header_moved) and (binding := works[stage.seq].binding):
            require(stage in listed, f"supersedes or drops {stage.name}, which {binding}")
            require(False, f"changes what the protocol says of {stage.name}, which {binding}")
    kept = [stage for stage in protocol.stages.values() if stage in listed]
    for pair in itertools.combinations(kept, 2):
        for stage in pair if listed.index(pair[0]) > listed.index(pair[1]) else ():
            require(not works[stage.seq].binding, f"moves {stage.name}, whose place was fixed")
    for stage in new:
        require(stage in listed, f"leaves out the new stage {stage.name}")
        former = protocol.stages.get(stage.spec.name)
        told = stage.entry.body["supersedes"]
        require(told == (former and former.id), f"hides what {stage.name} supersedes")
        _check_seen(protocol, works, stage)
        if stage.spec.role == "confirmation":
            _check_reuse(outline, stage, listed[: listed.index(stage)], body["follows"])


def _check_seen(protocol: FrozenProtocol, works: Mapping[int, Work], stage: FrozenStage) -> None:
    for other in protocol.shown_stages:
        require(
            other.spec.name in stage.entry.body["seen"] or not works[other.seq].yielded,
            f"hides that {stage.name} was frozen after {other.name} had results",
        )


def _check_reuse(
    outline: Outline, stage: FrozenStage, above: list[FrozenStage], follows: str | None
) -> None:
    lineage = outline.lineage(follows, stage.protocol.name)
    admitted = {use["stage"] for use in stage.entry.body["reused"]} if stage.spec.reuse else set()
    for other in outline.by_seq.values():
        if other.name != stage.name and (other.start or other.imported or other in above):
            related = other.protocol in lineage and not other.superseded
            shared = (related and reuse.shared_seeds(stage.spec, other.spec)) or (
                reuse.shared_holdouts(stage.spec, stage.inputs, other.spec, other.inputs)
            )
            require(
                not shared or other.name in admitted,
                f"hides that {stage.name} reuses the seeds or holdout of {other.name}",
            )
