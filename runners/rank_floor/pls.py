"""Many PLS regressions of stage on one data set, each with its own training rows, as one batch.

The fits are those of NIPALS with scaled X and Y, in kernel form. With Z the data under a fit's
scaling, a score is Z Zᵀ Y c for some c, less its projection on the earlier scores. Fits differ in
Z only by column weights and by centring, so all their products with Z Zᵀ are two matrix products
with the shared data, and centring is one more score to project out.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ledger.runners.rank_floor.arrays import Flags, Floats, Shared
from ledger.runners.rank_floor.design import STAGE, STAGES

# NIPALS stops when successive unit weight vectors differ by less than this in squared norm.
_TOLERANCE = 1e-6
_MAX_PASSES = 1000
_STOPPING_TANGENT = math.tan(2 * math.asin(math.sqrt(_TOLERANCE) / 2))


@dataclass(frozen=True)
class Targets(Shared):
    """The scaled stage indicators of each fit. Once centred, the three span only a plane."""

    training: Floats
    """(fit, row): 1 on training rows, else 0."""
    response: Floats
    """(fit, 2, row): coordinates in that plane, 0 outside the training rows."""
    plane: Floats
    """(fit, stage, 2): orthonormal axes, the first being the one that NIPALS starts from."""

    @classmethod
    def of(cls, training: Flags) -> Targets:
        indicators = np.eye(STAGES)[:, STAGE]
        rows = training[:, None, :]
        stacked = np.broadcast_to(indicators, (len(training), *indicators.shape))
        centred = stacked - stacked.mean(axis=2, where=rows, keepdims=True)
        spread = stacked.std(axis=2, where=rows, ddof=1, keepdims=True)
        # The centred indicators sum to zero, so `spread` is normal to the scaled ones' plane.
        first_two = np.broadcast_to(np.eye(STAGES, 2), (len(training), STAGES, 2))
        plane = np.linalg.qr(np.concatenate([spread, first_two], axis=2)).Q[:, :, 1:]
        return cls(training.astype(np.float64), plane.mT @ (rows * centred / spread), plane)


@dataclass(frozen=True)
class Fits:
    scores: Floats
    """(fit, component, row), for training and held-out rows alike. Signs are arbitrary."""
    loadings: Floats
    """(fit, component, stage). A rank-k prediction sums score times loading over k components."""


def fit(data: Floats, targets: Targets, rank: int) -> Fits:
    training = targets.training
    fits, rows = training.shape
    data = data - data.mean(axis=0)
    transposed = np.ascontiguousarray(data.T)
    precision = _inverse_variances(data, training)
    features = np.empty_like(precision)

    def kernel_times(vectors: Floats) -> Floats:
        np.matmul(vectors, data, out=features)
        np.multiply(features, precision, out=features)
        product: Floats = features @ transposed
        return product

    response = targets.response.copy()
    kernel_response = np.stack([kernel_times(response[:, axis]) for axis in range(2)], axis=1)
    # Scores at unit length over the training rows, after the constant one that centres them.
    basis = np.empty((fits, rank + 1, rows))
    basis[:, 0] = 1 / np.sqrt(training.sum(axis=1, keepdims=True))
    lengths = np.empty((fits, rank, 1))
    loadings = np.empty((fits, rank, 2))

    for component in range(rank):
        mixture = nipals_mixture(np.vecdot(response[:, :, None], kernel_response[:, None]))
        score = (mixture[:, None] @ kernel_response)[:, 0]
        earlier = basis[:, : component + 1]
        score -= ((earlier @ (score * training)[:, :, None]).mT @ earlier)[:, 0]
        fitted = score * training
        lengths[:, component] = length = np.sqrt(np.vecdot(fitted, fitted))[:, None]
        np.divide(score, length, out=basis[:, component + 1])
        fitted /= length
        loadings[:, component] = loading = np.vecdot(response, fitted[:, None])
        if component + 1 < rank:
            response -= np.einsum("fa,fr->far", loading, fitted)
            kernel_response -= np.einsum("fa,fr->far", loading, kernel_times(fitted))
    return Fits(basis[:, 1:] * lengths, (loadings / lengths) @ targets.plane.mT)


def nipals_mixture(moments: Floats) -> Floats:
    """Where the iteration c <- M c from (1, 0) stops, for each 2 x 2 M = Yᵀ Z Zᵀ Y, with cᵀMc = 1.

    The study depends on NIPALS stopping early, so the leading eigenvector will not do. But each
    pass only multiplies the tangent of the angle between the weights Zᵀ Y c and their limit by
    the ratio of M's eigenvalues, which gives the number of passes without making them.
    """
    first, cross, second = moments[:, 0, 0], moments[:, 0, 1], moments[:, 1, 1]
    middle, half_gap = (first + second) / 2, (first - second) / 2
    radius = np.hypot(half_gap, cross)
    leading = middle + radius
    ratio = np.maximum((middle - radius) / leading, 1e-300)
    slope = np.tan(np.arctan2(cross, half_gap) / 2)  # of the leading eigenvector

    # A pass from tangent x turns the weights by an angle whose tangent is x(1 - r) / (1 + r x²).
    tangent, gap = np.abs(slope) * np.sqrt(ratio), 1 - ratio
    still_moving = tangent * gap >= _STOPPING_TANGENT * (1 + ratio * tangent**2)
    with np.errstate(divide="ignore", invalid="ignore"):  # only where it is not moving
        settled = 2 * _STOPPING_TANGENT / (gap + np.sqrt(gap**2 - 4 * _STOPPING_TANGENT**2 * ratio))
        steps = np.floor(np.log(settled / tangent) / np.log(ratio)) + 2
    remainder = slope * ratio ** np.where(still_moving, np.minimum(steps, _MAX_PASSES - 1), 1)

    norm = np.sqrt(leading * (1 + slope**2) * (1 + ratio * remainder**2))
    mixture: Floats = (np.array([1 + remainder * slope, slope - remainder]) / norm).T
    return mixture


def _inverse_variances(data: Floats, training: Floats) -> Floats:
    """(fit, column), with 0 for a column that is constant on the training rows."""
    count = training.sum(axis=1, keepdims=True)
    squares = training @ data**2
    deviations = squares - (training @ data) ** 2 / count
    inverse: Floats = (count - 1) / np.where(deviations > 1e-12 * squares, deviations, np.inf)
    return inverse
