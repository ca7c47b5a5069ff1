"""How a draft differs from what is frozen."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ledger import canonical, wording
from ledger.canonical import Json
from ledger.protocol.model import Stage
from ledger.provenance.manifest import changes, read_manifest
from ledger.provenance.objects import Objects
from ledger.registry.draft import Draft
from ledger.state.outline import FrozenProtocol, FrozenStage


@dataclass(frozen=True)
class StageDrift:
    plan: list[str]
    """Seeds, cells, parameters, gates: anything under the stage's key in the file."""
    materials: list[str]
    """Its code, prose and the inputs that it froze."""
    placing: list[str]
    """Inputs that moved or were added, which matters only to a stage that has not begun."""

    @property
    def all(self) -> list[str]:
        return [*self.plan, *self.materials, *self.placing]


def of_stage(frozen: FrozenStage, spec: Stage, draft: Draft, objects: Objects) -> StageDrift:
    from ledger.protocol.diff import differences

    before = frozen.spec.to_json()
    # A reason given once with --reuse need not be repeated.
    after = replace(spec, reuse=spec.reuse or frozen.spec.reuse).to_json()
    plan = []
    if canonical.dumps(before) != canonical.dumps(after):
        plan = differences(before, after) or ["its keys are in another order"]

    materials, placing = [], []
    taken, tree = draft.snapshot(spec), frozen.revision["tree"]
    if taken.tree != tree:
        edits = changes(read_manifest(objects, tree), taken.manifest)
        materials += [f"code: {edit}" for edit in edits]
    place = draft.materials.place(draft.protocol, spec)
    if place != frozen.entry.body["place"]:
        placing.append(f"the protocol's folder is now {place['folder']}")
    old_prose, new_prose = frozen.entry.body["document"] or {}, draft.document or {}
    if old_prose.get("sha256") != new_prose.get("sha256"):
        materials.append(f"prose: changed {new_prose.get('path') or old_prose['path']}")
    inputs = draft.inputs(spec)
    for name, old in frozen.inputs.items():
        if name not in inputs:
            materials.append(f"inputs.{name}: removed, or now sealed")
        elif inputs[name]["sha256"] != old["sha256"]:
            hashes = (wording.short(each["sha256"]) for each in (old, inputs[name]))
            materials.append(f"inputs.{name}: its content changed, {' -> '.join(hashes)}")
        elif inputs[name]["path"] != old["path"]:
            placing.append(f"inputs.{name}: {old['path']} -> {inputs[name]['path']}")
    placing += [f"inputs.{name}: added" for name in inputs if name not in frozen.inputs]
    return StageDrift(plan, materials, placing)


def of_header(frozen: FrozenProtocol, draft: Draft) -> list[str]:
    return [
        f"{key}: {wording.value(frozen.body[key], None)} -> {wording.value(now, None)}"
        for key, now in draft.header.items()
        if frozen.body[key] != now
    ]


def header_only_grew(frozen: Json, now: Json) -> bool:
    return bool(
        (frozen["question"], frozen["follows"]) == (now["question"], now["follows"])
        and set(frozen["limits"]) <= set(now["limits"])
        and all(now["cites"].get(name) == cite for name, cite in frozen["cites"].items())
    )


def of_protocol(frozen: FrozenProtocol, draft: Draft, objects: Objects) -> list[str]:
    """Every difference, whether or not the rules would allow it."""
    specs = draft.protocol.stages
    found = of_header(frozen, draft)
    found += [f"{name}: added" for name in specs if name not in frozen.stages]
    for name, stage in frozen.stages.items():
        if name in specs:
            drift = of_stage(stage, specs[name], draft, objects)
            found += [f"{name}: {line}" for line in drift.plan] + drift.materials + drift.placing
        else:
            found.append(f"{name}: removed")
    return list(dict.fromkeys(found))
