"""Parameters, populations and simulated data of the rank-floor runner."""

import json

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from ledger import Cell
from ledger.runners.rank_floor import main, population
from ledger.runners.rank_floor.design import GROUP, STAGE, Unit
from ledger.runners.rank_floor.generator import shifted_sites, simulate

PARAMS = {
    "strength": 0.1,
    "mode": "anchor",
    "effect": 0,
    "permutations": 19,
    "base_seed": 1,
    "replicate": 0,
}


def unit(**changes):
    return Unit.parse({**PARAMS, **changes})


def sites_of(**changes):
    rng = np.random.default_rng(3)
    return shifted_sites(unit(**changes), population.stand_in().gene_of_site, rng)


def write_reference(path, **changes):
    rng = np.random.default_rng(0)
    arrays = {
        "cov_M": np.cov(rng.standard_normal((367, 400))),
        "cov_expr": np.cov(rng.standard_normal((131, 400))),
        "mean_M": np.linspace(-15, 15, 367),
        "mean_expr": np.full(131, 10.0),
        "methyl_gene_level_mean": np.full(131, 5.0),
        "rho_methyl_expr": np.full(131, -0.6),
        "incidence_cpg_gene": np.eye(131)[np.arange(367) % 131],
    } | changes
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})
    return path


def test_seeds_are_the_published_ones_whatever_the_mode():
    for changes in ({}, {"mode": "shape", "effect": 1, "strength": 0.05}):
        first = unit(base_seed=2026, **changes)
        assert (first.seed("generator"), first.seed("rrpp")) == (1417935720, 909657272)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"permutation": 9}, "did you mean 'permutations'"),
        ({"mode": "rotation"}, "'mode' is 'rotation'.*orientation"),
        ({"strength": "0.1"}, "'strength' is '0.1'"),
        ({"strength": float("nan")}, "'strength' is nan"),
        ({"replicate": 1.0}, "'replicate' is 1.0"),
        ({"replicate": True}, "'replicate' is True"),
        ({"permutations": 10**9}, "'permutations'.*99999"),
        ({"effect": 0.5}, "anchor allows at most 0"),
        ({"mode": "shape", "effect": 1.5}, "shape allows at most 1"),
        ({"mode": "translation", "effect": 9}, "needs 330 sites.*smaller effect"),
    ],
)
def test_bad_parameters_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        main(Cell({**PARAMS, **changes}))


def test_translation_shifts_new_genes_alike_at_every_stage():
    a, b = sites_of(mode="translation", effect=1)
    added = (a != b).any(axis=1)
    genes = population.stand_in().gene_of_site
    assert added.sum() == 37
    assert b[added].all()
    assert not set(genes[added]) & set(genes[a.any(axis=1)])


@pytest.mark.parametrize("effect", [0.25, 1])
def test_orientation_moves_whole_rows_to_unused_sites(effect):
    a, b = sites_of(mode="orientation", effect=effect)
    assert sorted(a.tolist()) == sorted(b.tolist())
    moved = round(effect * a.any(axis=1).sum())
    assert (b.any(axis=1) & ~a.any(axis=1)).sum() == moved
    assert (a != b).any(axis=1).sum() == 2 * moved


@pytest.mark.parametrize("effect", [0.25, 1])
def test_shape_moves_the_middle_stage_only(effect):
    a, b = sites_of(mode="shape", effect=effect)
    moved = round(effect * a[:, 1].sum())
    assert (a & ~b).sum(axis=0).tolist() == (b & ~a).sum(axis=0).tolist() == [0, moved, 0]
    assert not a[(b & ~a)[:, 1]].any()


def test_rows_are_mean_plus_shift_plus_noise_in_the_order_of_the_stream(tmp_path):
    path = write_reference(tmp_path / "reference.npz")
    source, saved = population.from_reference(path), dict(np.load(path))
    magnified = unit(mode="magnitude", effect=0.25)
    rng = np.random.default_rng(magnified.seed("generator"))
    sites = rng.random((367, 3)) < 0.1
    genes = saved["incidence_cpg_gene"].T @ sites > 0

    def noise(name, rows):
        vectors, values, _ = np.linalg.svd(saved[name])
        return rng.standard_normal((rows, len(values))) @ (vectors * np.sqrt(values)).T

    expected = []
    for group, strength in enumerate([0.1, 0.125]):
        stages = STAGE[group == GROUP]
        logits = saved["mean_M"] + strength * sites.T[stages] + noise("cov_M", len(stages))
        expression = -0.6 * 5 + 0.8 * 10 + strength * genes.T[stages]
        expression += noise("cov_expr", len(stages))
        rng.standard_normal((len(stages), 160))
        share = np.clip(1 / (1 + np.exp(-logits)), 1e-6, 1 - 1e-6)
        expected.append(np.hstack([np.log(share / (1 - share)), expression]))
    np.testing.assert_allclose(simulate(magnified, source), np.vstack(expected), atol=1e-8)


def test_the_stand_in_has_a_dominant_methylation_factor():
    stand_in = population.stand_in()
    assert len(stand_in.gene_of_site) == 367
    assert set(stand_in.gene_of_site) == set(range(131))
    spread = np.linalg.norm(stand_in.site_factor, axis=1, keepdims=True)
    assert np.log(spread).mean() == pytest.approx(-0.40, abs=0.06)
    assert np.linalg.norm(stand_in.site_factor / spread, 2) ** 2 / 367 == pytest.approx(0.47, 0.1)


def test_a_large_difference_is_detected():
    result = main(Cell({**PARAMS, "strength": 2, "mode": "orientation", "effect": 1}))
    assert result["floor_2"]["cv_auroc"] > 0.9
    assert result["floor_2"]["p_angle"] == 0.05


def test_without_permutations_the_tests_are_unavailable():
    arm = json.loads(json.dumps(main(Cell({**PARAMS, "permutations": 0}))))["floor_2"]
    assert arm["rank"] >= 2
    assert arm["delta"] > 0
    assert arm["p_delta"] is arm["p_angle"] is arm["p_shape"] is None


def test_a_unit_uses_one_thread_and_gives_the_others_back(monkeypatch):
    def threads():
        return [pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"]]

    if not threads():
        pytest.skip("NumPy's BLAS does not report its threads")
    stand_in, during = population.stand_in(), []
    monkeypatch.setattr(population, "stand_in", lambda: during.extend(threads()) or stand_in)
    with threadpool_limits(2):
        main(Cell(PARAMS))
        assert (during, threads()) == ([1], [2])


def test_cells_that_share_a_process_do_not_affect_each_other(tmp_path):
    path = write_reference(tmp_path / "reference.npz")
    with_file = Cell(PARAMS, inputs={"reference": path})
    first = main(Cell(PARAMS)), main(with_file)
    assert [result["population"] for result in first] == ["stand-in", "reference"]
    assert first[0]["floor_2"] != first[1]["floor_2"]

    main(Cell({**PARAMS, "mode": "shape", "effect": 1, "replicate": 4}))
    assert (main(Cell(PARAMS)), main(with_file)) == first
    with pytest.raises(ValueError, match="read-only"):
        population.stand_in().site_mean[0] = 1

    write_reference(path, cov_expr=np.eye(131))
    assert main(with_file)["floor_2"] != first[1]["floor_2"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cov_expr": None}, "no array cov_expr"),
        ({"mean_M": np.zeros(5)}, r"mean_M must hold finite numbers in shape \(367,\)"),
        ({"mean_expr": np.full(131, np.nan)}, "mean_expr must hold finite"),
        ({"incidence_cpg_gene": np.ones((367, 131))}, "exactly one gene"),
        ({"rho_methyl_expr": np.full(131, 2)}, "between -1 and 1"),
        ({"cov_M": -np.eye(367)}, "cov_M is not a covariance matrix"),
    ],
)
def test_a_faulty_reference_is_refused(tmp_path, changes, message):
    path = write_reference(tmp_path / "reference.npz", **changes)
    with pytest.raises(ValueError, match=f"`reference`.*{message}.*motco"):
        main(Cell(PARAMS, inputs={"reference": path}))


def test_a_truncated_reference_is_refused(tmp_path):
    path = write_reference(tmp_path / "reference.npz")
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(ValueError, match=r"not an \.npz archive"):
        main(Cell(PARAMS, inputs={"reference": path}))
