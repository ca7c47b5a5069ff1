"""Expand a stage to its cells, in grid order."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ledger.canonical import Json, dumps
from ledger.protocol.model import Stage, selection_named


def levels(setting: Any) -> Sequence[Any]:
    """The values that a `grid` or `seeds` setting takes."""
    if isinstance(setting, list):
        return setting
    if isinstance(setting, dict) and setting.keys() == {"range"}:
        return range(setting["range"])
    return [setting]


def blocks(stage: Stage) -> Iterator[dict[str, Sequence[Any]]]:
    """For each block of the grid, the levels of its keys and then of the seeds."""
    for block in stage.grid or [[]]:
        yield {key: levels(setting) for key, setting in [*block, *stage.seeds]}


def count(stage: Stage) -> int:
    return sum(math.prod(map(len, block.values())) for block in blocks(stage))


def expand(stage: Stage) -> Iterator[Json]:
    """Each cell's parameters and seeds, `{selected: ...}` left in place. Seeds vary fastest."""
    for block in blocks(stage):
        for values in itertools.product(*block.values()):
            yield stage.params | dict(zip(block, values, strict=True))


def fill(setting: Any, chosen: Callable[[str], Any]) -> Any:
    """`setting` with each `{selected: reference}` in it replaced by `chosen(reference)`."""
    if (reference := selection_named(setting)) is not None:
        return chosen(reference)
    if isinstance(setting, dict):
        return {key: fill(item, chosen) for key, item in setting.items()}
    if isinstance(setting, list):
        return [fill(item, chosen) for item in setting]
    return setting


def seed_levels(stage: Stage) -> dict[str, Sequence[Any]]:
    """The values of each seed key. `seed` is one wherever it is written."""
    seeds = {key: levels(setting) for key, setting in stage.seeds}
    if "seed" not in seeds:
        fixed = [stage.params["seed"]] if "seed" in stage.params else []
        found = [level for block in blocks(stage) for level in block.get("seed", fixed)]
        if found:
            seeds["seed"] = list({dumps(level): level for level in found}.values())
    return seeds
