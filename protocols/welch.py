"""How often a two-sample t test rejects a true null hypothesis, by simulation."""

import numpy as np
from scipy.special import stdtr

import ledger

BATCHES = 10


def main(cell: ledger.Cell) -> dict[str, float]:
    p = cell.params
    random = np.random.default_rng(p["seed"])  # both tests of a seed see the same samples
    rejections = trials = 0
    for _ in range(BATCHES):
        small = random.normal(0, p["spread"], (p["trials"] // BATCHES, p["small"]))
        large = random.normal(0, 1, (p["trials"] // BATCHES, p["large"]))
        rejections += int(np.sum(p_values(small, large, p["test"]) <= 0.05))
        trials += len(small)
        cell.report(trials, false_positives=100 * rejections / trials)
    return {"false_positives": 100 * rejections / trials}


def p_values(a: np.ndarray, b: np.ndarray, test: str) -> np.ndarray:
    """Two-sided, for each row of `a` against the same row of `b`."""
    m, n = a.shape[1], b.shape[1]
    var_a, var_b = a.var(axis=1, ddof=1), b.var(axis=1, ddof=1)
    if test == "student":
        freedom = m + n - 2
        variance = ((m - 1) * var_a + (n - 1) * var_b) / freedom * (1 / m + 1 / n)
    else:
        variance = var_a / m + var_b / n
        freedom = variance**2 / ((var_a / m) ** 2 / (m - 1) + (var_b / n) ** 2 / (n - 1))
    t = (a.mean(axis=1) - b.mean(axis=1)) / np.sqrt(variance)
    return np.asarray(2 * stdtr(freedom, -np.abs(t)))
