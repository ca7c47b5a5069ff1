"""The lineage's story: its timeline, its deviations and the texts that were frozen."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ledger import wording
from ledger.audit.evidence import Evidence
from ledger.audit.report.design import clipped
from ledger.audit.report.scales import Scale
from ledger.audit.report.stages import ShownStage
from ledger.audit.stored import WHOLE_LEDGER
from ledger.canonical import Json
from ledger.protocol.model import HEADER_KEYS
from ledger.state import rows
from ledger.state.outline import FrozenProtocol, FrozenStage
from ledger.store.chain import Entry

_MOST_EVENTS = 200
_MOST_LINES = 100  # of one deviation, and of one kind of them
_MOST_CHARACTERS = 100_000
# The first three are told in full from their own rows; sharing a runner is no deviation.
_NOT_LISTED = ("refused", "superseded", "dropped", "shared")


class Deviation(NamedTuple):
    stage: FrozenStage | None
    protocol: str
    kind: str
    text: str
    details: list[str]
    time: float | None = None


def timeline(evidence: Evidence, stages: list[ShownStage]) -> Json:
    outline = evidence.outline
    events = [
        event for name in [WHOLE_LEDGER, *outline.protocols] for event in outline.events(name)
    ]
    events = sorted(
        (event for event in events if event.kind not in ("revision", "environment")),
        key=lambda event: event.seq,
    )
    left_out = max(len(events) - _MOST_EVENTS, 0)
    del events[_MOST_EVENTS // 2 : _MOST_EVENTS // 2 + left_out]
    shown = [
        rows.shown(outline, event) | {"frozen": outline.by_seq.get(event.stage or event.seq)}
        for event in events
    ]
    return {"events": shown, "left_out": left_out, "gap": _MOST_EVENTS // 2, **_spans(stages)}


def _spans(stages: list[ShownStage]) -> Json:
    """When each stage was frozen, and from when to when it ran."""
    moments = []
    for stage in sorted(stages, key=lambda each: each.frozen.seq):
        frozen, times = stage.frozen, [stage.frozen.entry.body["time"]]
        if frozen.start:
            started = frozen.start.body["time"]
            times += [started, max(stage.attempts.last_end or 0, started)]
        moments.append((stage, times))
    scale = Scale(time for _, times in moments for time in times)
    spans = [(stage, [scale.at(time) for time in times]) for stage, times in moments]
    return {"spans": spans, "first": scale.low, "last": scale.high}


def deviations(evidence: Evidence, stages: list[ShownStage]) -> list[Deviation]:
    found: list[Deviation] = []
    for protocol in evidence.outline.protocols.values():
        found += _of_protocol(evidence, protocol)
        for stage in stages:
            if stage.frozen.protocol is protocol:
                found += _of_stage(stage)
    return found


def _capped(lines: list[str], count: int | None = None) -> list[str]:
    more = (len(lines) if count is None else count) - _MOST_LINES
    return lines[:_MOST_LINES] + ([f"and {more:,} more, in the bundle's rows"] if more > 0 else [])


def _of_protocol(evidence: Evidence, protocol: FrozenProtocol) -> Iterator[Deviation]:
    name = protocol.name
    for before, after in itertools.pairwise(version.body for version in protocol.versions):
        for key in HEADER_KEYS:
            if before[key] != after[key]:
                text = f"Version {after['version']} changed the protocol's {key}"
                sides = [f"was: {wording.value(before[key])}", f"now: {wording.value(after[key])}"]
                yield Deviation(None, name, "amended", text, sides, after["time"])
    for stage in protocol.all_stages:
        body = stage.entry.body
        if body.get("supersedes"):
            text = f"Superseded version {wording.short(body['supersedes'])} before any metric"
            yield Deviation(stage, name, "superseded", text, body["changes"], body["time"])
        if stage.dropped:
            yield Deviation(stage, name, "dropped", "Dropped before any metric", [])
    for kind, label in (("refusal", "refused"), ("close", "abandoned"), ("note", "note")):
        events = [event for event in protocol.events if event.kind == kind]
        for event in events[:_MOST_LINES]:
            body, about = event.body, evidence.outline.by_seq.get(event.stage or 0)
            text = (
                f"{body['request']}: {body['reason']}" if kind == "refusal" else rows.summary(body)
            )
            details = list(body.get("differences", []))
            if "given_reason" in body:
                details.append(f"reason given: {body['given_reason']}")
            yield Deviation(about, name, label, text, details, body["time"])
        for line in _capped([], len(events)):
            yield Deviation(None, name, label, line, [])


def _of_stage(stage: ShownStage) -> Iterator[Deviation]:
    frozen = stage.frozen
    for caveat in stage.report["caveats"]:
        if caveat["kind"] not in _NOT_LISTED:
            details = _setbacks(stage) if caveat["kind"] == "repeated" else []
            yield Deviation(frozen, frozen.protocol.name, caveat["kind"], caveat["text"], details)
    if ends := stage.attempts.bad_ends:
        text = f"{wording.counted(len(ends), 'claim')} did not end cleanly"
        yield Deviation(frozen, frozen.protocol.name, "claim", text, _capped(ends))


def _setbacks(stage: ShownStage) -> list[str]:
    found = [(cell, attempt) for cell in stage.design.cells for attempt in cell.setbacks]
    lines = []
    for cell, attempt in found[:_MOST_LINES]:
        line = f"{stage.design.label(cell)}: {rows.summary(attempt)}"
        if attempt.get("error") and not stage.frozen.hidden:  # an error may quote a metric
            line += ": " + clipped(attempt["error"].strip().rpartition("\n")[2], 200)
        lines.append(line)
    return _capped(lines, len(found))


def environments(evidence: Evidence) -> list[Entry]:
    events = (event for each in evidence.outline.protocols.values() for event in each.events)
    return list({event.id: event for event in events if event.kind == "environment"}.values())


def frozen_texts(evidence: Evidence, protocol: FrozenProtocol) -> list[Json]:
    """Each version of the prose that a stage rests on, then the protocol's file."""
    users: dict[tuple[str, str], list[str]] = {}
    for stage in protocol.shown_stages:
        name = stage.spec.name + (" (NOT PREREGISTERED)" if stage.imported else "")
        if document := stage.entry.body["document"]:
            users.setdefault((document["path"], document["sha256"]), []).append(name)
        if stage.imported:
            users.setdefault(("protocol file", stage.imported["source"]), []).append(name)
    about = {key: f"for {wording.listed(names, 12)}" for key, names in users.items()}
    if protocol.versions:
        body = protocol.body
        about[body["file"], body["source"]] = f"version {body['version']} of {protocol.name}"
    texts = []
    for (path, sha256), words in about.items():
        whole = evidence.objects.get(sha256).decode("utf-8-sig", "replace")
        text, cut = whole[:_MOST_CHARACTERS].replace("\r\n", "\n"), len(whole) > _MOST_CHARACTERS
        texts.append({"path": path, "sha256": sha256, "about": words, "text": text, "cut": cut})
    return texts
