"""What may change: the one place that allows or refuses a freeze."""

from __future__ import annotations

import itertools
import shlex
from dataclasses import dataclass, field, replace

from ledger.canonical import Json
from ledger.protocol.faults import Faults
from ledger.protocol.model import Stage
from ledger.registry import drift, exposure
from ledger.registry.draft import Draft
from ledger.registry.refusal import Refusal, WayOn
from ledger.registry.registry import Reader
from ledger.state import reuse
from ledger.state.outline import FrozenProtocol, FrozenStage
from ledger.store import queue
from ledger.wording import listed, typed_path

_SEEDS_KEPT = 5


@dataclass
class NewStage:
    spec: Stage
    supersedes: FrozenStage | None = None
    changes: list[str] = field(default_factory=list)
    reused: list[Json] = field(default_factory=list)


@dataclass
class Amendment:
    """What freezing a draft would do."""

    stages: dict[str, FrozenStage | NewStage] = field(default_factory=dict)
    changed: bool = False
    remarks: list[str] = field(default_factory=list)


def review(reader: Reader, draft: Draft, reuse_reason: str | None = None) -> Amendment:
    """Raises `Refusal` where the rules forbid it."""
    return _Review(reader, draft, reuse_reason).run()


class _Review:
    def __init__(self, reader: Reader, draft: Draft, reuse_reason: str | None) -> None:
        self.reader = reader
        self.draft = draft
        self.reuse_reason = reuse_reason
        self.name = draft.protocol.name
        self.file = typed_path(draft.materials.file)
        self.frozen = reader.outline.protocols.get(self.name) or FrozenProtocol(self.name)
        self.amendment = Amendment()
        self._binding: dict[int, str | None] = {}

    def run(self) -> Amendment:
        amendment, specs = self.amendment, self.draft.protocol.stages
        self._check_follows()
        for name, stage in self.frozen.stages.items():
            if name not in specs and (binding := self._binds(stage)):
                raise self._refusal(f"{stage.name} {binding}, so it stays.", [f"{name}: removed"])
        amendment.stages = {name: self._review_stage(spec) for name, spec in specs.items()}
        self._check_order()
        has_new = any(isinstance(stage, NewStage) for stage in amendment.stages.values())
        header = self._review_header(has_new) if self.frozen.versions else []
        amendment.changed = has_new or bool(header) or list(specs) != list(self.frozen.stages)
        if amendment.changed:
            if self.frozen.closed:
                changes = drift.of_protocol(self.frozen, self.draft, self.reader.registry.objects)
                raise self._refusal(f"{self.name} was closed, and that is final.", changes)
            for name, planned in amendment.stages.items():
                if isinstance(planned, NewStage):
                    exposure.require_none(self.reader.outline, self.draft, planned.spec)
                self._review_reuse(name)
        amendment.changed = amendment.changed or self._file_has_moved()
        return amendment

    def _file_has_moved(self) -> bool:
        """Then a new version says where it is now, for the commands that compare and copy it."""
        was = self.draft.materials.layout.project / self.frozen.body["file"]
        return not (self.frozen.closed or was.exists())

    def _check_order(self) -> None:
        """A protocol's verdict is its last stage's, so a result must not choose which is last."""
        now = [each for each in self.amendment.stages.values() if isinstance(each, FrozenStage)]
        before = [stage for stage in self.frozen.stages.values() if stage in now]
        for pair in itertools.combinations(before, 2) if now != before else ():
            for stage in pair if now.index(pair[0]) > now.index(pair[1]) else ():
                if binding := self._binds(stage):
                    sides = (", ".join(each.spec.name for each in side) for side in (before, now))
                    reason = f"{stage.name} {binding}, so it keeps its place among the stages."
                    raise self._refusal(reason, [f"order of stages: {' -> '.join(sides)}"])

    def _check_follows(self) -> None:
        follows, outline = self.draft.protocol.follows, self.reader.outline
        if follows is None:
            return
        if follows not in outline.protocols:
            known = listed([name for name in outline.protocols if name != self.name]) or "none"
            problem, hint = f"this ledger has no protocol {follows!r}", f"It has: {known}."
        elif self.frozen in outline.ancestors(follows):
            problem, hint = f"{follows} itself follows {self.name}", "Remove this line."
        else:
            return
        raise Faults([self.draft.source.fault(("follows",), problem, hint)])

    def _binds(self, stage: FrozenStage) -> str | None:
        """Why the stage can no longer be replaced, if that is so. Asks the chain, not the index."""
        if stage.seq not in self._binding:
            self._binding[stage.seq] = self._find_binding(stage)
        return self._binding[stage.seq]

    def _find_binding(self, stage: FrozenStage) -> str | None:
        if stage.finished:
            return "has its verdict" if stage.verdict else "was abandoned"
        if stage.start is None:
            return None
        cells = self.reader.cells(stage)
        if cells.yielded:
            return "has yielded metrics"
        if queue.has_open_claim(self.reader.connection, stage.seq):
            return "has a live claim"
        if any(cell.unaccounted for cell in cells.cells):
            return "has unaccounted cells"
        return None

    def _review_stage(self, spec: Stage) -> FrozenStage | NewStage:
        stage = self.frozen.stages.get(spec.name)
        if stage is None:
            return NewStage(spec, changes=self._since_dropped(spec))
        moved = drift.of_stage(stage, spec, self.draft, self.reader.registry.objects)
        if not moved.all:
            return stage
        binding = self._binds(stage)
        if binding is None:
            return NewStage(replace(spec, reuse=spec.reuse or stage.spec.reuse), stage, moved.all)
        if moved.plan:
            raise self._refusal(f"{stage.name} {binding}, so its plan is fixed.", moved.plan, stage)
        if moved.materials and not stage.finished:
            reason = f"{stage.name} {binding} and is unfinished, so what it runs on is fixed."
            raise self._refusal(reason, moved.materials, stage)
        if moved.materials:
            self.amendment.remarks.append(
                f"{stage.name} is finished and keeps its own code, prose and inputs. "
                f"Since then: {listed(moved.materials, 3, '; ')}."
            )
        return stage

    def _since_dropped(self, spec: Stage) -> list[str]:
        for stage in reversed(self.frozen.all_stages):
            if stage.superseded and stage.spec.name == spec.name:
                moved = drift.of_stage(stage, spec, self.draft, self.reader.registry.objects)
                return [*moved.all, "it was dropped, and added again"]
        return []

    def _review_header(self, has_new_stage: bool) -> list[str]:
        changes = drift.of_header(self.frozen, self.draft)
        # A later stage may bring limits and citations of its own.
        if changes and not (
            has_new_stage and drift.header_only_grew(self.frozen.body, self.draft.header)
        ):
            for stage in self.frozen.stages.values():
                if binding := self._binds(stage):
                    reason = f"{stage.name} {binding}, so what the protocol says of it is fixed."
                    raise self._refusal(reason, changes)
        return changes

    def _review_reuse(self, name: str) -> None:
        stage = self.amendment.stages[name]
        if stage.spec.role != "confirmation":
            return
        if isinstance(stage, FrozenStage) and self._binds(stage):
            return
        uses = self._earlier_uses(stage.spec)
        if isinstance(stage, FrozenStage):
            if uses == stage.entry.body["reused"]:
                return
            stage = NewStage(stage.spec, stage, ["what it reuses has changed"])
            self.amendment.stages[name] = stage
        if uses:
            reason = self.draft.protocol.stages[name].reuse or self.reuse_reason or stage.spec.reuse
            if reason is None:
                raise self._reuse_refusal(name, uses)
            stage.spec = replace(stage.spec, reuse=reason)
        stage.reused = uses

    def _earlier_uses(self, spec: Stage) -> list[Json]:
        outline, draft, names = self.reader.outline, self.draft, list(self.draft.protocol.stages)
        lineage = outline.lineage(draft.protocol.follows, self.name)
        # Each is (name, plan, inputs, whether its seeds count). Stages above it will have run.
        others = [
            (f"{self.name}/{name}", each.spec, self._inputs(each), True)
            for name in names[: names.index(spec.name)]
            for each in [self.amendment.stages[name]]
        ]
        others += [
            (
                other.name,
                other.spec,
                other.inputs,
                other.protocol in lineage and not other.superseded,
            )
            for other in outline.by_seq.values()
            if (other.start or other.imported) and other.name != f"{self.name}/{spec.name}"
        ]
        uses = {}
        for name, other, inputs, related in others:
            seeds = reuse.shared_seeds(spec, other) if related else {}
            holdouts = reuse.shared_holdouts(spec, draft.inputs(spec), other, inputs)
            if (seeds or holdouts) and name not in uses:
                kept = {
                    key: {"values": values[:_SEEDS_KEPT], "count": len(values)}
                    for key, values in seeds.items()
                }
                uses[name] = {"stage": name, "seeds": kept, "holdouts": holdouts}
        return list(uses.values())

    def _inputs(self, stage: FrozenStage | NewStage) -> dict[str, Json]:
        return stage.inputs if isinstance(stage, FrozenStage) else self.draft.inputs(stage.spec)

    def _reuse_refusal(self, name: str, uses: list[Json]) -> Refusal:
        ways_on = [
            ("Give it untouched seeds and data in the file, then", f"ledger freeze {self.file}"),
            (
                "Or reuse them openly, with a reason that its verdict will show",
                f'ledger freeze {self.file} --reuse "REASON"',
            ),
        ]
        reason = f"{self.name}/{name} would confirm on seeds or a holdout that are not untouched."
        return Refusal(self.name, "freeze", reason, list(map(reuse.describe, uses)), ways_on)

    def _refusal(
        self, reason: str, changes: list[str], stage: FrozenStage | None = None
    ) -> Refusal:
        name = shlex.quote(self.name)
        follow_up = f"ledger init --follows {self.file}"
        ways_on: list[WayOn] = []
        if stage is not None and not stage.finished:
            if self._binds(stage) == "has a live claim":
                again = f"ledger collect && ledger freeze {self.file}"
                ways_on.append(("If it has yielded nothing, stop its workers, then", again))
            work = f"ledger worker {name}"
            if self.reader.tally(stage).failed > stage.spec.max_failed:
                work = f'ledger retry {shlex.quote(stage.name)} --reason "REASON" && {work}'
            ways_on.append(("Go on with what was frozen", work))
            follow_up = f'ledger close {name} --reason "REASON" && {follow_up}'
        ways_on += [
            ("Make the change in a new protocol, shown beside this one", follow_up),
            ("See the file as it was frozen", f"ledger show {name} --source"),
        ]
        return Refusal(self.name, "freeze", reason, changes, ways_on)
