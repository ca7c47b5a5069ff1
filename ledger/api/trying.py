"""`ledger try`: one cell as a worker would run it, on substitute seeds, without sealed inputs."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ledger import wording
from ledger.api import drafting
from ledger.canonical import Json
from ledger.errors import BadInput
from ledger.execution import once, setups
from ledger.gates import same_level
from ledger.protocol import cells
from ledger.protocol.model import Protocol, Stage
from ledger.provenance.environment import find_python
from ledger.registry import exposure, tries
from ledger.registry.registry import Registry
from ledger.starting import oversights

_FIRST_SUBSTITUTE = 900_001
_ENDING_BYTES = 1_000  # enough for the last lines of a traceback


@dataclass(frozen=True)
class TryOptions:
    stage: str | None = None
    settings: Json = field(default_factory=dict)
    """These choose the cell where they name its levels, and otherwise override its parameters."""
    python: str | None = None
    gpu: str | None = None
    share: bool = False


def try_cell(
    registry: Registry,
    file: Path,
    options: TryOptions,
    on_start: Callable[[Json], None] = lambda body: None,
    on_output: Callable[[bytes], None] = lambda output: None,
) -> Json:
    draft = drafting.read(registry, file, options.python, probe=False)
    protocol, layout = draft.protocol, registry.layout
    stage = protocol.stages.get(options.stage or next(iter(protocol.stages)))
    if stage is None:
        raise BadInput(
            f"{file} has no stage {options.stage!r}. It has: {', '.join(protocol.stages)}."
        )
    exposure.require_none(registry.outline(), draft, stage, trying=True)
    params = _params(registry, protocol, stage, options.settings)
    inputs = {name: each for name, each in draft.inputs(stage).items() if not each["sealed"]}
    place, tree = draft.materials.place(protocol, stage), draft.snapshot(stage).tree
    python = find_python(options.python)
    setup = setups.setup_of(layout, stage, tree, place, inputs, python)
    ending = bytearray()

    def relay(output: bytes) -> None:
        ending.extend(output)
        del ending[:-_ENDING_BYTES]
        on_output(output)

    with once.on_devices(setup, stage, options.gpu, options.share) as setup:
        begun = tries.begin(registry, draft, stage, params)
        on_start(begun.body)
        attempt = once.run_once(layout, begun.id, setup, params, stage.wall_cap, relay)
    ended = tries.end(registry, begun, attempt)
    remarks = [*oversights.of_protocol(protocol), *draft.remarks()]
    error = ending.decode(errors="replace") + attempt.get("error", "")
    if "record" not in attempt and "No module named" in error:
        elsewhere = f"Cells run in {python}; --python chooses another."
        remarks.append(drafting.lacking_torch(stage, error, python) or elsewhere)
    return attempt | {
        "environment": ended.body["environment"],
        "remarks": remarks,
        "id": ended.id,
        "stage": stage.name,
        "params": params,
        "cells": cells.count(stage),
        "folder": str(layout.attempt(begun.id, 0).path),
    }


def _params(registry: Registry, protocol: Protocol, stage: Stage, settings: Json) -> Json:
    seed_keys = cells.seed_levels(stage)
    known = {*stage.params, *stage.axes}
    for key in settings.keys() - known:
        offered = ", ".join(sorted(known)) or "none"
        raise BadInput(f"--set {key}: {stage.name} has no such parameter. It has: {offered}.")
    wanted = {key: level for key, level in settings.items() if key not in seed_keys}
    # The cell that agrees best; seeds vary fastest and are replaced, so one of each will do.
    unseeded = Stage(stage.name, params=stage.params, grid=stage.grid)
    params = max(
        cells.expand(unseeded),
        key=lambda cell: sum(key in cell and same_level(cell[key], wanted[key]) for key in wanted),
    )
    frozen = registry.outline().lineage(protocol.name, protocol.follows)
    specs = [*protocol.stages.values(), *(s.spec for each in frozen for s in each.all_stages)]
    for offset, (key, levels) in enumerate(seed_keys.items()):
        planned = [cells.seed_levels(spec).get(key, ()) for spec in specs]

        def is_free(seed: Any, planned: list[Any] = planned) -> bool:
            return not any(seed in values for values in planned)

        if key == "seed" and type(settings.get(key, 0)) is not int:  # a script reads 011 as 11
            raise BadInput(f"--set seed={settings[key]}: give a whole number, such as 7.")
        if key in settings and not is_free(settings[key]):
            raise BadInput(
                f"--set {key}={wording.value(settings[key], None)} is one of the protocol's own "
                "seeds, and a try must not show what they give. Choose another, or leave it out."
            )
        spell = str if isinstance(levels[0], str) else int
        params[key] = next(filter(is_free, map(spell, itertools.count(_FIRST_SUBSTITUTE + offset))))
    filled: Json = cells.fill(params | settings, lambda reference: _stand_in(protocol, reference))
    return filled


def _stand_in(protocol: Protocol, reference: str) -> Any:
    """A value for a selection: its fallback, else its first candidate's."""
    source, _, name = reference.partition(".")
    selector = protocol.stages[source].select[name]
    if "otherwise" in selector:
        return selector["otherwise"]
    key = selector["value"].rpartition(".")[2]
    for candidate in cells.expand(protocol.stages[source]):
        if key in candidate:
            return cells.fill(candidate[key], lambda earlier: _stand_in(protocol, earlier))
    raise BadInput(f"This cell needs the selection {reference}. Give a value with --set KEY=VALUE.")
