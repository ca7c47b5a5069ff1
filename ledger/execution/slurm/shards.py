"""Dealing cells out to shards."""

from __future__ import annotations

import heapq
import random
from collections.abc import Sequence
from itertools import groupby

from ledger.store.queue import Waiting

Unit = tuple[Waiting, ...]
"""Cells that cannot be parted: a group, or one cell."""


def units_of(cells: Sequence[Waiting]) -> list[Unit]:
    """A group's cells must be adjacent, as the queue gives them."""
    runs = groupby(cells, lambda each: -1 - each.cell if each.group is None else each.group)
    return [tuple(run) for _, run in runs]


def deal(units: Sequence[Unit], shards: int) -> list[list[Unit]]:
    """At most so many shards, with even numbers of cells from every part of the grid.

    Cost often follows an axis. Slices would follow the slowest axis, and dealing in turn any
    whose length divides the number of shards, so each round goes in a new random order.
    """
    hands: list[list[Unit]] = [[] for _ in range(min(shards, len(units)))]
    chance = random.Random(0).random
    loads = [(0, 0.0, number) for number in range(len(hands))]
    for unit in sorted(units, key=len, reverse=True):
        load, _, number = loads[0]
        hands[number].append(unit)
        heapq.heapreplace(loads, (load + len(unit), chance(), number))
    return [sorted(hand, key=lambda unit: unit[0].cell) for hand in hands]
