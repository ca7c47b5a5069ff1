"""Chooses the latent rank by nested cross-validation. Every floor reads one table of AUROCs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from ledger.runners.rank_floor import pls
from ledger.runners.rank_floor.arrays import Floats, Indices
from ledger.runners.rank_floor.design import MAX_RANK, ROWS, STAGE, STAGES
from ledger.runners.rank_floor.folds import INNER_FOLDS, OUTER_FOLDS, REPEATS, nested_folds

# Exact ties are common, and rounding must not decide them.
_TIE = 1e-12


@dataclass(frozen=True)
class CrossValidation:
    inner_auroc: Floats
    """(repeat, outer fold, inner fold, rank - 1)"""
    outer_auroc: Floats
    """(repeat, outer fold, rank - 1)"""
    scores: Floats
    """(row, component), from the fit to all rows."""

    def fold_ranks(self, floor: int) -> Indices:
        """Each outer fold's best rank of at least `floor`; the smallest, in a tie."""
        means = self.inner_auroc.mean(axis=2)[..., floor - 1 :]
        best: Indices = (means >= means.max(axis=2, keepdims=True) - _TIE).argmax(axis=2)
        return best + floor

    def select(self, floor: int) -> tuple[int, float]:
        """The mode of the repeats' modal ranks, and the test AUROC of the folds' own choices."""
        choices = self.fold_ranks(floor)
        rank = np.bincount([np.bincount(repeat).argmax() for repeat in choices]).argmax()
        tested = np.take_along_axis(self.outer_auroc, choices[..., None] - 1, axis=2)
        return int(rank), float(tested.mean())


def cross_validate(data: Floats) -> CrossValidation:
    # Components are nested, so a split's fit at the largest rank holds every smaller one.
    fits = pls.fit(data, _targets(), MAX_RANK)
    held_out = nested_folds().held_out
    # Rows go first, so that comparing two of them runs over all splits and ranks at once.
    scores = fits.scores[np.arange(len(held_out)), :, held_out.T]
    terms = scores * np.ascontiguousarray(fits.loadings[:-1].transpose(2, 0, 1))[:, None]
    table = mean_auroc(terms.cumsum(axis=-1), STAGE[held_out[0]])
    table = table.reshape(REPEATS, OUTER_FOLDS, INNER_FOLDS + 1, MAX_RANK)
    return CrossValidation(table[:, :, :-1], table[:, :, -1], fits.scores[-1].T)


def mean_auroc(predictions: Floats, stages: Indices) -> Floats:
    """The mean one-against-rest area, from predictions shaped (stage, row, ...)."""
    total = np.zeros(predictions.shape[2:])
    for stage, prediction in enumerate(predictions):
        own, rest = prediction[stages == stage, None], prediction[stages != stage]
        half_wins = (own > rest).view(np.uint8) + (own >= rest).view(np.uint8)
        total += half_wins.sum(axis=(0, 1), dtype=np.uint16) / (2 * len(own) * len(rest))
    return total / STAGES


@cache
def _targets() -> pls.Targets:
    """Every split, then all rows."""
    return pls.Targets.of(np.vstack([nested_folds().training, np.ones(ROWS, dtype=bool)]))
