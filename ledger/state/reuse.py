"""Which other stages have already seen a stage's seeds or holdout."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ledger import canonical
from ledger.canonical import Json
from ledger.protocol.cells import seed_levels
from ledger.protocol.model import Stage
from ledger.wording import listed


def shared_seeds(stage: Stage, other: Stage) -> dict[str, list[Any]]:
    """The seeds of `stage` that `other` has too: of `seed`, and of the keys that `stage` varies."""
    theirs = seed_levels(other)
    shared = {
        key: _common(values, theirs[key])
        for key, values in seed_levels(stage).items()
        if key in theirs and (key == "seed" or len(values) > 1)
    }
    return {key: values for key, values in shared.items() if values}


def _common(ours: Sequence[Any], theirs: Sequence[Any]) -> list[Any]:
    def identity(seed: Any) -> Any:
        return canonical.dumps(seed) if isinstance(seed, (dict, list)) else seed

    known = set(map(identity, theirs))
    return [seed for seed in ours if identity(seed) in known]


def shared_holdouts(
    stage: Stage, inputs: dict[str, Json], other: Stage, other_inputs: dict[str, Json]
) -> list[str]:
    """What both stages can read and either holds out, by its name in `stage`.

    An input is known by its content, so neither a new name nor unsealing it hides anything.
    """
    readable = {each["sha256"] for each in other_inputs.values()}
    sealed = {each["sha256"] for each in other_inputs.values() if each["sealed"]}
    shared = {
        name
        for name, each in inputs.items()
        if each["sha256"] in (readable if each["sealed"] else sealed)
    }
    if stage.holdout is not None and stage.holdout == other.holdout:
        shared.add(stage.holdout)
    return sorted(shared)


def describe(use: Json) -> str:
    parts = [
        f"{key} {listed(seeds['values'])}"
        + (f" ({seeds['count']:,} in all)" if seeds["count"] > len(seeds["values"]) else "")
        for key, seeds in use["seeds"].items()
    ]
    parts += [f"the holdout {name}" for name in use["holdouts"]]
    return f"{use['stage']} used {' and '.join(parts)}"
