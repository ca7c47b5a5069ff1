"""Importing: results that exist already become a stage of their own, marked as such."""

from __future__ import annotations

import hashlib
import itertools
import os
from dataclasses import asdict, dataclass, replace

from ledger import canonical, gates
from ledger.canonical import Json
from ledger.errors import BadInput
from ledger.imports import ImportOptions, Results, read_results
from ledger.imports.needs import mistyped
from ledger.protocol import cells
from ledger.protocol.diff import differences
from ledger.protocol.model import Stage
from ledger.registry import advancing, claims
from ledger.registry.registry import Registry, Transaction
from ledger.registry.stages import add_stage
from ledger.state import judging
from ledger.state.outline import FrozenStage, Outline
from ledger.wording import listed

# What later stages rely on when they read an earlier one.
_READ_BY_OTHERS = ("params", "grid", "seeds", "metrics", "let", "select")


@dataclass(frozen=True)
class Plan:
    """A stage to judge results by, from a protocol file or from a frozen protocol."""

    protocol: str
    spec: Stage
    stages: dict[str, Stage]
    """All the protocol's stages."""
    header: Json
    inputs: dict[str, Json]
    """The sealed inputs that the stage opens, which count as seen from now on."""
    document: Json | None
    source: str
    """The hash of the protocol's file."""
    texts: tuple[bytes, ...] = ()
    """That file and the prose, unless they are stored already."""


def add_import(
    registry: Registry, plan: Plan, file: str, data: bytes, options: ImportOptions
) -> Json:
    """Judge a file's results as a new stage. A fault in the file leaves nothing behind."""
    outline = registry.outline()
    _check_follows(outline, plan)
    read = _sources(outline, plan)
    results = read_results(file, data, plan.spec, _planned_cells(plan, read), options)
    imported = {
        "file": os.path.basename(file),
        "sha256": hashlib.sha256(data).hexdigest(),
        "source": plan.source,
        "stage": plan.spec.name,
        "header": plan.header,
        "sources": {name: stage.id for name, stage in read.items()},
        "options": {key: choice for key, choice in asdict(options).items() if choice},
    }
    with registry.writing() as transaction:
        protocol = transaction.outline.protocols.get(plan.protocol)
        twins = [
            stage
            for stage in (protocol.shown_stages if protocol else ())
            if stage.planned_name == plan.spec.name
        ]
        same = next((stage for stage in twins if _is_same(stage, plan, imported)), None)
        if same is None:
            imported["remarks"] = [*results.remarks, *_remarks(plan, twins, read, options)]
            stage = _add_imported_stage(transaction, plan, imported)
            _add_records(transaction, stage, results)
            for content in (data, *plan.texts):
                registry.objects.put(content)
        return {
            "name": (same or stage).name,
            "changed": same is None,
            "records": len(results.records),
            "unused_columns": results.unused,
            "receipt": str(transaction.receipt),
        }


def _sources(outline: Outline, plan: Plan) -> dict[str, FrozenStage]:
    """For each earlier stage that the plan reads, its latest results that have a verdict."""
    spec, protocol = plan.spec, outline.protocols.get(plan.protocol)
    found = {}
    for name in dict.fromkeys([*spec.reads, *spec.selects_from]):
        candidates = [
            stage
            for stage in (protocol.all_stages if protocol else ())
            if stage.planned_name == name
            and stage.verdict
            and all(
                getattr(stage.spec, k) == getattr(plan.stages[name], k) for k in _READ_BY_OTHERS
            )
        ]
        if not candidates:
            raise BadInput(
                f"{spec.name} reads the stage {name}, and this ledger has no complete results for "
                f"{name} as the protocol has it. Import them first, with --stage {name}."
            )
        found[name] = candidates[-1]
    return found


def _planned_cells(plan: Plan, read: dict[str, FrozenStage]) -> list[Json]:
    def filled(params: Json) -> Json:
        def chosen(reference: str) -> object:
            source, _, name = reference.partition(".")
            try:
                return gates.chosen_for(read[source].selections[name].body, params)
            except LookupError:
                why = f"{read[source].name} selected no {name}"
                raise BadInput(f"{why}, so {plan.spec.name} has no cells to import.") from None

        found: Json = cells.fill(params, chosen)
        return found

    expanded = cells.expand(plan.spec)
    return list(map(filled, expanded) if plan.spec.needed_selections else expanded)


def _check_follows(outline: Outline, plan: Plan) -> None:
    follows = plan.header["follows"]
    if follows is not None and follows not in outline.protocols:
        raise BadInput(
            f"{plan.protocol} follows {follows}, which this ledger lacks. "
            "Freeze or import that first, or remove `follows`."
        )
    if any(ancestor.name == plan.protocol for ancestor in outline.ancestors(follows)):
        raise BadInput(f"{follows} itself follows {plan.protocol}. Remove `follows`.")


def _comparable(spec: Stage, name: str = "") -> Stage:
    """Nothing is hidden or opened by an import, and a frozen stage may have gained a `reuse`."""
    return replace(spec, name=name, blind=False, opens=[], reuse=None)


def _is_same(stage: FrozenStage, plan: Plan, imported: Json) -> bool:
    def identity(spec: Stage, facts: Json) -> str:
        kept = ("sha256", "header", "sources", "options")
        return canonical.dumps([_comparable(spec).to_json(), [facts[key] for key in kept]])

    if stage.imported is None:
        return False
    return identity(stage.spec, stage.imported) == identity(plan.spec, imported)


def _remarks(
    plan: Plan, twins: list[FrozenStage], read: dict[str, FrozenStage], options: ImportOptions
) -> list[str]:
    remarks = [f"Reads {name} from {stage.name}" for name, stage in read.items()]
    given = [f"--{key} {it}" for key, it in asdict(options).items() if isinstance(it, str)]
    if given:
        remarks.append(f"The file was read with {' '.join(given)}")
    if twins:  # the frozen one if there is one, else the first import
        before, now = (_comparable(spec).to_json() for spec in (twins[0].spec, plan.spec))
        if changes := differences(before, now):
            remarks.append(f"Its plan differs from {twins[0].name}: {listed(changes, 3, '; ')}")
    return remarks


def _add_imported_stage(transaction: Transaction, plan: Plan, imported: Json) -> FrozenStage:
    protocol = transaction.outline.protocols.get(plan.protocol)
    taken = {stage.spec.name for stage in protocol.all_stages} if protocol else set()
    first = f"{plan.spec.name}-imported"
    names = itertools.chain([first], (f"{first}-{number}" for number in itertools.count(2)))
    spec = _comparable(plan.spec, next(name for name in names if name not in taken))
    return add_stage(
        transaction,
        plan.protocol,
        spec,
        revision=None,
        place=None,
        document=plan.document,
        inputs=plan.inputs,
        supersedes=None,
        changes=[],
        seen={},
        reused=[],
        imported=imported,
    )


def _add_records(transaction: Transaction, stage: FrozenStage, results: Results) -> None:
    name = stage.protocol.name
    advancing.add_cells(transaction, stage)
    ids = [cell.id for cell in transaction.cells(stage).cells]
    for index, record in results.records.items():
        body = record | {"kind": "record", "cell": ids[index], "attempt": None, "imported": True}
        transaction.append(name, body | {"salt": claims.salt()}, stage.seq, index)
    if not transaction.cells(stage).complete:
        return
    advancing.conclude(transaction, stage)
    assert stage.verdict is not None
    undecided = [gate["name"] for gate in stage.verdict.body["gates"] if gate["reason"]]
    for gate, why in mistyped(*judging.operands(stage, transaction.cells), undecided):
        raise BadInput(
            f"The gate {gate} cannot judge this file: {why}.\n"
            "Write plain numbers, or true and false, in that column. Nothing was imported."
        )
