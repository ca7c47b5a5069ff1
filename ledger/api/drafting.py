"""From a protocol file to the ledger: freeze it, and tell how it has drifted since."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from pathlib import Path

from ledger.canonical import Json
from ledger.errors import BadInput
from ledger.protocol.model import Protocol, Stage
from ledger.provenance.environment import find_python
from ledger.provenance.hashes import HashCache
from ledger.registry import actions, freezing
from ledger.registry import drift as drifting
from ledger.registry.draft import Draft, Materials, RunnerCheck
from ledger.registry.registry import Registry
from ledger.starting import oversights
from ledger.starting.template import UNSET
from ledger.store.layout import Layout


def read(registry: Registry, file: Path, python: str | None, *, probe: bool = True) -> Draft:
    """The file as a draft, with its code stored."""
    layout = registry.layout
    with HashCache(layout.hash_cache) as hashes:
        materials = Materials(file, layout, registry.objects, hashes)
        return Draft.read(materials, runner_check(registry, layout, python) if probe else None)


def freeze(registry: Registry, file: Path, python: str | None, reuse: str | None) -> Json:
    from ledger.api import working

    if reuse is not None:
        actions.checked_text(reuse, "reason")
    draft = read(registry, file, python)
    working.catch_up(registry)  # a dead claim must not pass for a live one
    frozen = freezing.freeze(registry, draft, reuse)
    if frozen["changed"]:
        frozen["remarks"] += oversights.of_protocol(draft.protocol)
    return frozen


def drift(registry: Registry, name: str) -> list[str]:
    layout, protocol = registry.layout, registry.outline().named(name)[0].protocol
    if not protocol.versions:
        return []
    file = layout.project / protocol.body["file"]
    try:
        draft = Draft.read(Materials(file, layout, None, HashCache(layout.hash_cache)))
    except BadInput as error:
        return str(error).splitlines()
    if draft.protocol.name != protocol.name:
        return [f"name: {protocol.name} -> {draft.protocol.name}"]
    return drifting.of_protocol(protocol, draft, registry.objects)


def runner_check(registry: Registry | None, workplace: Layout, python: str | None) -> RunnerCheck:
    """Starts each runner from its snapshot, as a worker would, unless that pair is frozen."""
    frozen = registry.outline().by_seq.values() if registry else ()
    found: dict[tuple[str, str], str | None] = {
        (stage.spec.runner, stage.revision.get("tree", "")): None for stage in frozen
    }
    interpreter: Callable[[], str] = cache(lambda: find_python(python))

    def check(materials: Materials, protocol: Protocol, stage: Stage) -> str | None:
        if unset := [key for key, value in stage.params.items() if value == UNSET]:
            return f"give {', '.join(unset)} a value in `params`, in place of {UNSET}"
        needed = [*(protocol.code or ()), *(each.path for each in protocol.inputs.values())]
        if not all((materials.folder / path).exists() for path in needed):
            return None  # a fault already, and the import may depend on it
        try:
            tree = materials.snapshot(protocol, stage).tree
        except BadInput as error:
            return str(error)
        if (stage.runner, tree) not in found:
            from ledger.execution import once, setups

            inputs = {name: vars(each) for name, each in protocol.inputs_of(stage).items()}
            place = materials.place(protocol, stage)
            setup = setups.setup_of(materials.layout, stage, tree, place, inputs, interpreter())
            setup["objects"] = str(workplace.objects)
            failure = once.probe(workplace, setup)
            found[stage.runner, tree] = failure and _explained(stage, failure, interpreter())
        return found[stage.runner, tree]

    return check


def lacking_torch(stage: Stage, error: str, python: str) -> str | None:
    if stage.bundled and "No module named 'torch" in error:
        return (
            f"{stage.run} needs PyTorch in {python}: install prereg-ledger with the extra `torch`"
        )
    return None


def _explained(stage: Stage, error: str, python: str) -> str:
    if stage.run is None:
        return f"the command cannot start: {error}"
    return lacking_torch(stage, error, python) or (
        f"{stage.run} does not import from the snapshot with {python}. "
        f"Cells run in that Python; --python chooses another.\n{error}"
    )
