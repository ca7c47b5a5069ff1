"""`ledger import`: judge results that exist already, as a stage that was not preregistered."""

from __future__ import annotations

import copy
import hashlib
from pathlib import Path

from ledger import limits
from ledger.canonical import Json
from ledger.errors import BadInput
from ledger.imports import ImportOptions
from ledger.protocol.model import HEADER_KEYS, Stage
from ledger.provenance.hashes import HashCache
from ledger.registry.draft import Draft, Materials
from ledger.registry.importing import Plan, add_import
from ledger.registry.registry import Registry
from ledger.state.report import verdict_report

__all__ = ["ImportOptions", "import_results", "is_file"]


def is_file(protocol: str) -> bool:
    """Whether PROTOCOL means a file rather than a frozen NAME."""
    return protocol.endswith((".yaml", ".yml")) or Path(protocol).is_file()


def import_results(
    registry: Registry,
    protocol: str | Path,
    results: Path,
    stage: str | None = None,
    options: ImportOptions | None = None,
) -> Json:
    """`protocol` is a file or a frozen NAME. Returns the verdict, as `Ledger.gate` gives it."""
    read_plan = _plan_in_file if is_file(str(protocol)) else _frozen_plan
    plan = read_plan(registry, str(protocol), stage)
    with results.open("rb") as file:
        data = file.read(limits.IMPORT_BYTES + 1)
    added = add_import(registry, plan, str(results), data, options or ImportOptions())
    outline = registry.outline()
    (imported,) = outline.named(added["name"])
    return copy.deepcopy(verdict_report(outline, imported, registry.cells)) | {"import": added}


def _chosen(protocol: str, stages: dict[str, Stage], name: str | None) -> Stage:
    if name is None:
        judged = [stage for stage in stages.values() if stage.gates] or list(stages.values())
        if len(judged) == 1:
            return judged[0]
    elif name in stages:
        return stages[name]
    problem = "has several stages" if name is None else f"has no stage {name!r}"
    raise BadInput(f"{protocol} {problem}. Choose with --stage: {', '.join(stages)}.")


def _plan_in_file(registry: Registry, file: str, stage: str | None) -> Plan:
    from ledger.protocol.load import load

    source = load(Path(file), will_run=False)
    protocol, layout = source.protocol, registry.layout
    spec = _chosen(file, protocol.stages, stage)
    with HashCache(layout.hash_cache) as hashes:
        materials = Materials(Path(file), layout, registry.objects, hashes)
        inputs = {
            name: materials.input(protocol.inputs[name])
            for name in spec.opens
            if (materials.folder / protocol.inputs[name].path).exists()
        }
    draft, text = Draft(source, materials), source.text.encode()
    texts = (text,) if source.document is None else (text, source.document)
    sha256 = hashlib.sha256(text).hexdigest()
    return Plan(
        protocol.name, spec, protocol.stages, draft.header, inputs, draft.document, sha256, texts
    )


def _frozen_plan(registry: Registry, name: str, stage: str | None) -> Plan:
    protocol = registry.outline().named(name)[0].protocol
    if not protocol.versions:
        raise BadInput(f"{protocol.name} was never frozen. Give its protocol file instead.")
    in_name = name.partition("/")[2]
    if in_name and stage not in (None, in_name):
        raise BadInput(f"{name} and --stage {stage} name different stages. Give one.")
    stages = {key: each.spec for key, each in protocol.stages.items()}
    frozen = protocol.stages[_chosen(protocol.name, stages, in_name or stage).name]
    return Plan(
        protocol.name,
        frozen.spec,
        stages,
        {key: protocol.body[key] for key in HEADER_KEYS},
        {name: frozen.inputs[name] for name in frozen.spec.opens},
        frozen.entry.body["document"],
        protocol.body["source"],
    )
