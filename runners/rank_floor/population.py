"""The distribution that samples are drawn from: a reference file's, or a synthetic stand-in."""

from __future__ import annotations

import zipfile
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from ledger.runners.rank_floor.arrays import Floats, Indices, Shared

SITES = 367
GENES = 131

_REFERENCE_SHAPES = {
    "cov_M": (SITES, SITES),
    "cov_expr": (GENES, GENES),
    "mean_M": (SITES,),
    "mean_expr": (GENES,),
    "methyl_gene_level_mean": (GENES,),
    "rho_methyl_expr": (GENES,),
    "incidence_cpg_gene": (SITES, GENES),
}
_STAND_IN_SEED = 2026
_GENES_BY_SITE_COUNT = {1: 22, 2: 83, 3: 8, 4: 3, 5: 1, 6: 2, 7: 6, 11: 2} | dict.fromkeys(
    (13, 14, 16, 19), 1
)


@dataclass(frozen=True)
class Population(Shared):
    """Two independent normal blocks, each with covariance `factor @ factor.T`."""

    site_mean: Floats
    site_factor: Floats
    gene_mean: Floats
    gene_factor: Floats
    gene_of_site: Indices


@cache
def stand_in() -> Population:
    """A factor model with about the reference's spectrum and its spread of sites over genes."""
    rng = np.random.default_rng(_STAND_IN_SEED)

    def factor(size: int, common: float, shares: Floats, log_sd: float) -> Floats:
        loadings = rng.standard_normal((size, len(shares))) * np.sqrt(shares)
        covariance = common + loadings @ loadings.T + (1 - common - shares.sum()) * np.eye(size)
        scale = np.exp(rng.normal(log_sd, 0.33, size)) / np.sqrt(np.diag(covariance))
        # Unlike an SVD, a Cholesky factor is unique, so every machine draws the same samples.
        return np.asarray(np.linalg.cholesky(covariance * np.outer(scale, scale)), np.float64)

    def harmonic(count: int, offset: int, total: float) -> Floats:
        weights = 1 / (np.arange(1.0, count + 1) + offset)
        return np.asarray(total * weights / weights.sum())

    site_counts = np.repeat(list(_GENES_BY_SITE_COUNT), list(_GENES_BY_SITE_COUNT.values()))
    return Population(
        site_mean=np.zeros(SITES),
        site_factor=factor(SITES, 0.47, harmonic(60, 1, 0.40), -0.40),
        gene_mean=np.zeros(GENES),
        gene_factor=factor(GENES, 0.0, harmonic(40, 3, 0.70), -0.35),
        gene_of_site=np.repeat(np.arange(GENES), site_counts),
    )


def from_reference(path: Path) -> Population:
    """The population in MOTCO's `intersim_reference.npz`, read once while the file is unchanged."""
    status = path.stat()
    version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    try:
        return _read_reference(path.resolve(), version)
    except (ValueError, OSError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"the input `reference` ({path}) is unusable: {error}. Point it at "
            "intersim_reference.npz from motco 0.10.0, or remove it to use the stand-in."
        ) from None


@lru_cache(maxsize=2)
def _read_reference(path: Path, version: tuple[int, ...]) -> Population:
    if not zipfile.is_zipfile(path):
        raise ValueError("it is not an .npz archive")
    arrays: dict[str, Floats] = {}
    with np.load(path) as archive:
        for name, shape in _REFERENCE_SHAPES.items():
            if name not in archive:
                raise ValueError(f"it has no array {name}")
            arrays[name] = archive[name].astype(np.float64)
            if arrays[name].shape != shape or not np.isfinite(arrays[name]).all():
                raise ValueError(f"{name} must hold finite numbers in shape {shape}")

    incidence, rho = arrays["incidence_cpg_gene"], arrays["rho_methyl_expr"]
    gene_of_site = incidence.argmax(axis=1)
    if not np.array_equal(incidence, np.eye(GENES)[gene_of_site]):
        raise ValueError("incidence_cpg_gene must give each site exactly one gene")
    if (np.abs(rho) > 1).any():
        raise ValueError("rho_methyl_expr must lie between -1 and 1")
    gene_mean = rho * arrays["methyl_gene_level_mean"] + np.sqrt(1 - rho**2) * arrays["mean_expr"]
    return Population(
        site_mean=arrays["mean_M"],
        site_factor=_svd_factor(arrays["cov_M"], "cov_M"),
        gene_mean=gene_mean,
        gene_factor=_svd_factor(arrays["cov_expr"], "cov_expr"),
        gene_of_site=gene_of_site,
    )


def _svd_factor(covariance: Floats, name: str) -> Floats:
    """Any factor gives the same law, but only this one gives the published samples."""
    vectors, values, _ = np.linalg.svd(covariance)
    factor: Floats = vectors * np.sqrt(values)
    if not np.allclose(factor @ factor.T, covariance, rtol=0, atol=1e-8 * values[0]):
        raise ValueError(f"{name} is not a covariance matrix")
    return factor
