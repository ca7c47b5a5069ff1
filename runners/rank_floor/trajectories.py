"""Compares the two groups' paths through their stage means, and tests by permuting residuals."""

from __future__ import annotations

import numpy as np

from ledger.runners.rank_floor.arrays import Floats, Indices
from ledger.runners.rank_floor.design import COHORT, COHORT_SIZES, GROUP, ROWS, STAGE, STAGES

STATISTICS = ("delta", "angle", "shape")
_NEGLIGIBLE = 1e-15

_AVERAGING = np.eye(len(COHORT_SIZES))[COHORT] / COHORT_SIZES
_ADDITIVE_MODEL = np.column_stack([GROUP, np.eye(STAGES)[STAGE]])


def draw_orders(seed: int, permutations: int) -> Indices:
    """Row orders: the observed one, then the stream's successive `permutation(ROWS)`."""
    orders = np.tile(np.arange(ROWS), (permutations + 1, 1))
    np.random.default_rng(seed).permuted(orders[1:], axis=1, out=orders[1:])
    return orders


def permuted_means(scores: Floats, orders: Indices) -> Floats:
    """(group, stage, component, order): means after reordering the additive model's residuals."""
    fitted = _ADDITIVE_MODEL @ np.linalg.lstsq(_ADDITIVE_MODEL, scores)[0]
    reordered = np.take((scores - fitted).T, orders, axis=1)
    means = _AVERAGING.T @ reordered.reshape(-1, ROWS).T
    shape = (2, STAGES, scores.shape[1], -1)
    shifted: Floats = means.reshape(shape) + (_AVERAGING.T @ fitted).reshape(shape)
    return shifted


def compare(means: Floats) -> Floats:
    """(statistic, order), in the order of STATISTICS. An undefined angle is NaN."""
    start, middle, end = means.swapaxes(0, 1)
    path = _length(middle - start) + _length(end - middle)
    net = end - start
    net_length = _length(net)
    direction = net / np.where(net_length > _NEGLIGIBLE, net_length, np.nan)[:, None]
    cosine = np.clip((direction[0] * direction[1]).sum(axis=0), -1, 1)
    shape = _procrustes_distance(net / np.sqrt(2), (start + end - 2 * middle) / np.sqrt(6))
    return np.array([np.abs(path[0] - path[1]), np.degrees(np.arccos(cosine)), shape])


def summarise(values: Floats) -> dict[str, float | None]:
    """The observed statistics and their tests. What cannot be computed is None."""
    observed, null = values[:, 0], values[:, 1:]
    summary: dict[str, float | None] = {}
    for name, value, draws in zip(STATISTICS, observed, null, strict=True):
        defined = bool(np.isfinite(value))
        p_value = (1 + int(np.count_nonzero(draws >= value))) / (1 + len(draws))
        summary[name] = float(value) if defined else None
        summary[f"p_{name}"] = p_value if defined and len(draws) else None
    angles = null[STATISTICS.index("angle")]
    angles = angles[np.isfinite(angles)]
    summary["angle_null_sd"] = float(angles.std(ddof=1)) if len(angles) > 1 else None
    summary["angle_null_q95"] = float(np.quantile(angles, 0.95)) if len(angles) else None
    return summary


def _length(vectors: Floats) -> Floats:
    lengths: Floats = np.sqrt((vectors**2).sum(axis=1))
    return lengths


def _procrustes_distance(trend: Floats, bend: Floats) -> Floats:
    """From two orthonormal stage contrasts, which are all that is left of three centred means.

    The best rotation attains the sum of the singular values of S_Bᵀ S_A. There are at most two,
    so the sum follows from each group's 2 x 2 Gram matrix, with no SVD.
    """
    gram = np.array([trend**2, trend * bend, bend**2]).sum(axis=2)
    size = gram[0] + gram[2]
    trends, cross, bends = gram / np.where(size > _NEGLIGIBLE**2, size, 1)
    squared_sum = trends.prod(axis=0) + 2 * cross.prod(axis=0) + bends.prod(axis=0)
    if trend.shape[1] > 1:  # on a line the determinants are rounding noise, which a root magnifies
        squared_sum += 2 * np.sqrt(np.maximum(trends * bends - cross**2, 0).prod(axis=0))
    squared = (trends + bends).sum(axis=0) - 2 * np.sqrt(np.maximum(squared_sum, 0))
    distance: Floats = np.sqrt(np.maximum(squared, 0))
    return distance
