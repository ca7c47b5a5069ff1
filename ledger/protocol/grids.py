"""Check a stage's cells for number, size and repeats without building them."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

from ledger import limits
from ledger.canonical import dumps
from ledger.gates.levels import key_of
from ledger.protocol import cells
from ledger.protocol.faults import Report, Where, quote
from ledger.protocol.model import Stage


def check_size(stage: Stage, room: int, report: Report) -> bool:
    """Whether the stage's cells are few and small enough to build, with `room` cells left."""
    where: Where = ("stages", stage.name)
    count = _combinations(stage.seeds) * sum(map(_combinations, stage.grid or [[]]))
    if count > room:
        report.add(
            (*where, "grid" if stage.grid else "seeds"),
            f"with stage {quote(stage.name)} the protocol has more than {limits.CELLS:,} cells",
            "Use fewer levels, or let each cell do more.",
        )
        return False
    shared = {key: _bytes(key, [value]) for key, value in stage.params.items()}
    shared |= {key: _bytes(key, cells.levels(setting)) for key, setting in stage.seeds}
    largest = sum(shared.values()) + max(
        sum(_bytes(key, cells.levels(setting)) - shared.get(key, 0) for key, setting in block)
        for block in stage.grid or [[]]
    )
    keys = len(shared) + max(map(len, stage.grid), default=0)
    if largest > limits.CELL_BYTES:
        message = f"a cell's parameters take {largest:,} bytes; the limit is {limits.CELL_BYTES:,}"
    elif count * keys > limits.SETTINGS:
        message = f"{count:,} cells of {keys:,} settings each pass the limit of {limits.SETTINGS:,}"
    else:
        if stage.max_failed >= count:
            report.add(
                (*where, "max_failed"),
                f"`max_failed` lets all {count:,} cells fail, and a crash is not a result",
                f"Write at most {count - 1}.",
            )
        return True
    report.add((*where, "params"), message, "Move fixed data to a file under `inputs`.")
    return False


def check_repeats(stage: Stage, report: Report) -> None:
    """All cells must differ. Seeds multiply every block alike, so they are never expanded."""
    where: Where = ("stages", stage.name)
    seed_keys = dict(stage.seeds)
    _check_levels(stage.seeds, (*where, "seeds"), report)
    for index, block in enumerate(stage.grid):
        _check_levels(block, (*where, "grid", index), report)
    for key in dict.fromkeys(key for block in stage.grid for key, _ in block if key in seed_keys):
        message = f"{quote(key)} is in both `grid` and `seeds`"
        report.add((*where, "seeds", key), message, "Keep it in one of them.")
    if len(stage.grid) > 1:
        _check_blocks(stage, report)


def _combinations(pairs: list[list[Any]]) -> int:
    product = 1
    for _, setting in pairs:
        product = min(product * len(cells.levels(setting)), limits.CELLS + 1)
    return product


def _bytes(key: str, levels: Sequence[Any]) -> int:
    longest = levels[-1:] if isinstance(levels, range) else levels
    return len(dumps(key)) + max(len(dumps(level)) for level in longest) + len(":,")


def _check_levels(pairs: list[list[Any]], where: Where, report: Report) -> None:
    for key, setting in pairs:
        first: dict[Hashable, int] = {}
        for index, level in enumerate(setting if isinstance(setting, list) else ()):
            if first.setdefault(key_of(level), index) != index:
                report.add(
                    (*where, key, index),
                    f"{quote(key)} has the level {quote(level)} twice, which makes duplicate cells",
                    "Remove one. To repeat a cell, give it another seed.",
                )


def _check_blocks(stage: Stage, report: Report) -> None:
    # A cell is the numbers of its (key, level) pairs, less the zeros: what `params` already says.
    numbers = {(key, key_of(value)): 0 for key, value in stage.params.items()}
    seen: dict[tuple[int, ...], int] = {}

    def number(key: str, level: Any) -> int:
        return numbers.setdefault((key, key_of(level)), len(numbers) + 1)

    for index, block in enumerate(stage.grid):
        axes = [
            [number(key, level) for level in cells.levels(setting)]
            for key, setting in sorted(block, key=lambda pair: pair[0])
        ]
        for cell in itertools.product(*axes):
            if (other := seen.setdefault(tuple(filter(None, cell)), index)) != index:
                report.add(
                    ("stages", stage.name, "grid", index),
                    f"blocks {other + 1} and {index + 1} of the grid make duplicate cells"
                    + _example(block, axes, cell),
                    "Remove the shared levels from one of them.",
                )
                break


def _example(block: list[list[Any]], axes: list[list[int]], cell: tuple[int, ...]) -> str:
    pairs = zip(sorted(block, key=lambda pair: pair[0]), axes, cell, strict=True)
    shown = [f"{key}={cells.levels(s)[axis.index(number)]}" for (key, s), axis, number in pairs]
    return f", such as {quote(', '.join(shown))}" if shown else ""
