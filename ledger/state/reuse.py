"""Which other stages have already seen a stage's seeds or holdout."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from ledger import canonical
from ledger.canonical import Json
from ledger.gates.levels import key_of
from ledger.protocol.cells import levels, seed_levels
from ledger.protocol.model import Stage, selection_named
from ledger.wording import listed, value

_SCRIPT = re.compile(r"(?:^| )([^ -]\S*\.(?:py|sh|[Rr]|jl|js))(?= |$)")
_PROGRAM = re.compile(r"( -m [\w.]+|^\./\S+)(?= |$)")


def same_runner(runner: str, stage: Stage) -> bool:
    """A command is known by its script, whatever its options."""

    def identity(text: str) -> str:
        script = _SCRIPT.search(text) or _PROGRAM.search(text)
        return script[1].removeprefix("./") if script else text

    return bool(runner) and identity(runner) == identity(stage.runner)


def guarded_seeds(stage: Stage, also: Iterable[str] = ()) -> dict[str, Sequence[Any]]:
    """`seed`, and the seed keys that it varies; `also` names those that another calls seeds."""
    seeds = seed_levels(stage)
    seeds |= {key: _written(stage, key) for key in also if key not in seeds}
    return {
        key: values
        for key, values in seeds.items()
        if len(values) > 1 or (key == "seed" and values)
    }


def shared_seeds(stage: Stage, other: Stage) -> dict[str, list[Any]]:
    """The guarded seeds of `stage` that `other` has too, in whichever section it writes them."""
    theirs = seed_levels(other)
    shared = {
        key: _common(values, theirs.get(key) or _written(other, key), other.name)
        for key, values in guarded_seeds(stage, theirs).items()
    }
    return {key: values for key, values in shared.items() if values}


def _written(stage: Stage, key: str) -> list[Any]:
    """The levels of a key that stands in `params` or `grid`."""
    fixed = [stage.params[key]] if key in stage.params else []
    blocks = map(dict, stage.grid or [[]])
    found = (level for block in blocks for level in levels(block.get(key, fixed)))
    return list({key_of(level): level for level in found}.values())


def _common(ours: Sequence[Any], theirs: Sequence[Any], source: str) -> list[Any]:
    """A seed that is selected from the stage `source` is one of its own."""

    def identity(seed: Any) -> Any:
        return canonical.dumps(seed) if isinstance(seed, (dict, list)) else seed

    known = set(map(identity, theirs))
    return [
        seed
        for seed in (ours if known else ())
        if identity(seed) in known or (selection_named(seed) or "").startswith(f"{source}.")
    ]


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
        f"{key} {listed([value(seed, None) for seed in seeds['values']])}"
        + (f" ({seeds['count']:,} in all)" if seeds["count"] > len(seeds["values"]) else "")
        for key, seeds in use["seeds"].items()
    ]
    parts += [f"the holdout {name}" for name in use["holdouts"]]
    return f"{use['stage']} used {' and '.join(parts)}"
