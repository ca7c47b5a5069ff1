"""Simulates a unit's data. The order of the draws is part of the study: do not rearrange them."""

from __future__ import annotations

import math

import numpy as np

from ledger.runners.rank_floor.arrays import Flags, Floats, Indices
from ledger.runners.rank_floor.design import GROUP, ROWS, STAGE, STAGES, Unit
from ledger.runners.rank_floor.population import GENES, SITES, Population

_SHIFTED_SHARE = 0.1
_PROTEINS = 160
# Methylation proportions are kept a millionth away from 0 and 1; this is that limit as a logit.
_SITE_LIMIT = math.log(999_999)


def simulate(unit: Unit, population: Population) -> Floats:
    """A row for each sample: methylation sites, then genes."""
    rng = np.random.default_rng(unit.seed("generator"))
    shifted = shifted_sites(unit, population.gene_of_site, rng)
    strengths = (unit.strength, unit.strength * (1 + unit.effect * (unit.mode == "magnitude")))

    data = np.empty((ROWS, SITES + GENES))
    for group, (sites, strength) in enumerate(zip(shifted, strengths, strict=True)):
        rows = np.flatnonzero(group == GROUP)
        genes = _shifted_genes(sites, population.gene_of_site)
        for columns, mean, factor, shifts in (
            (slice(SITES), population.site_mean, population.site_factor, sites),
            (slice(SITES, None), population.gene_mean, population.gene_factor, genes),
        ):
            noise = rng.standard_normal((len(rows), len(mean))) @ factor.T
            data[rows, columns] = noise + (mean + strength * shifts.T)[STAGE[rows]]
        # No analysis sees the protein block, but drawing it moves the stream.
        rng.standard_normal((len(rows), _PROTEINS))
    np.clip(data[:, :SITES], -_SITE_LIMIT, _SITE_LIMIT, out=data[:, :SITES])
    return data


def shifted_sites(
    unit: Unit, gene_of_site: Indices, rng: np.random.Generator
) -> tuple[Flags, Flags]:
    """For groups A and B, which sites (rows) are shifted at which stages (columns)."""
    baseline = rng.random((SITES, STAGES)) < _SHIFTED_SHARE
    active = np.asarray(baseline.any(axis=1))
    altered = baseline.copy()

    def pick(pool: Flags, count: int) -> Indices:
        if count > pool.sum():
            raise ValueError(
                f"{unit.mode} at effect {unit.effect} needs {count} sites, but replicate "
                f"{unit.replicate} has only {pool.sum()} to choose from. Use a smaller effect."
            )
        return rng.choice(np.flatnonzero(pool), count, replace=False)

    if unit.mode == "translation":
        untouched = ~np.isin(gene_of_site, gene_of_site[active])
        altered[pick(untouched, round(unit.effect * _SHIFTED_SHARE * SITES))] = True
    elif unit.mode in ("orientation", "shape"):
        stages = slice(None) if unit.mode == "orientation" else slice(1, 2)
        movable = active if unit.mode == "orientation" else baseline[:, 1]
        count = round(unit.effect * np.count_nonzero(movable))
        sources, targets = pick(movable, count), pick(~active, count)
        altered[targets, stages] = baseline[sources, stages]
        altered[sources, stages] = False
    return baseline, altered


def _shifted_genes(sites: Flags, gene_of_site: Indices) -> Flags:
    genes = np.zeros((GENES, STAGES), dtype=bool)
    site, stage = np.nonzero(sites)
    genes[gene_of_site[site], stage] = True
    return genes
