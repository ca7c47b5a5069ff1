"""The nested cross-validation's folds. They depend on the stages alone, so all units share them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from ledger.runners.rank_floor.arrays import Flags, Indices, Shared
from ledger.runners.rank_floor.design import ROWS, STAGE, STAGES

REPEATS = 5
OUTER_FOLDS = 4
INNER_FOLDS = 3
_SHUFFLE_SEED = 1203


@dataclass(frozen=True)
class Folds(Shared):
    """An outer fold's inner splits, then its own; outer folds follow in order, repeat by repeat."""

    training: Flags
    """(split, row)"""
    held_out: Indices
    """(split, 20) row numbers, by stage. Stage sizes divide evenly, so every split has the same
    stage at each position."""


@cache
def nested_folds() -> Folds:
    shuffler = np.random.RandomState(_SHUFFLE_SEED)
    splits = []
    for _ in range(REPEATS):
        outer = _stratified_labels(STAGE, OUTER_FOLDS, shuffler)
        for test in range(OUTER_FOLDS):
            kept = outer != test
            inner = np.full(ROWS, -1)
            inner[kept] = _stratified_labels(STAGE[kept], INNER_FOLDS)
            splits += [(kept & (inner != fold), inner == fold) for fold in range(INNER_FOLDS)]
            splits.append((kept, ~kept))
    by_stage = np.argsort(STAGE, kind="stable")
    return Folds(
        training=np.array([training for training, _ in splits]),
        held_out=np.array([by_stage[held_out[by_stage]] for _, held_out in splits]),
    )


def _stratified_labels(
    stages: Indices, folds: int, shuffler: np.random.RandomState | None = None
) -> Indices:
    """Each row's fold, as scikit-learn's StratifiedKFold deals them."""
    labels = np.empty_like(stages)
    dealt = 0
    for stage in sorted(range(STAGES), key=stages.tolist().index):
        rows = np.flatnonzero(stages == stage)
        hand = np.sort(np.arange(dealt, dealt + len(rows)) % folds)
        if shuffler is not None:
            shuffler.shuffle(hand)
        labels[rows] = hand
        dealt += len(rows)
    return labels
