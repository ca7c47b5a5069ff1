"""A shrunken copy of the rank-floor protocol, through the real commands."""

import numpy as np
import pytest

from ledger import Cell
from ledger.runners.rank_floor import main

FILE = "rank-floor.yaml"


@pytest.fixture
def study(project):
    project.ledger("init", "--from", "rank-floor")
    project.edit(FILE, "range: 20", "range: 1")
    project.edit(FILE, "range: 500", "range: 2")
    project.edit(FILE, "base_seed: 2026", "base_seed: 1")
    return project


def test_it_reaches_a_verdict_on_the_stand_in(study):
    study.ledger("run", FILE)
    cells = study.api.cells("rank-floor/full")
    assert [cell["state"] for cell in cells] == ["ok"] * 56
    last = cells[-1]
    assert last["metrics"]["population"] == "stand-in"
    assert last["metrics"]["floor_2"] == pytest.approx(main(Cell(last["params"]))["floor_2"])

    # Of two replicates, the bound allows no rejection.
    holds = all(
        cell["metrics"]["floor_2"][f"p_{statistic}"] > 0.05
        for cell in cells
        if cell["params"]["mode"] in ("anchor", "translation")
        for statistic in ("delta", "angle", "shape")
    )
    verdict = study.json("gate", "rank-floor", code=0 if holds else 1)
    assert verdict["outcome"] == ("adopt_floor" if holds else "diagnose_floor_excess")
    assert [(value["count"], value["reason"]) for value in verdict["values"]] == [(28, None)] * 7
    assert "reuse" in [caveat["kind"] for caveat in verdict["caveats"]]


def test_uncommenting_the_input_switches_to_the_reference_file(study):
    np.savez(
        study.path / "intersim_reference.npz",
        cov_M=np.eye(367),
        cov_expr=np.eye(131),
        mean_M=np.zeros(367),
        mean_expr=np.zeros(131),
        methyl_gene_level_mean=np.zeros(131),
        rho_methyl_expr=np.zeros(131),
        incidence_cpg_gene=np.eye(131)[np.arange(367) % 131],
    )
    study.edit(FILE, "# inputs:\n#   reference:", "inputs:\n  reference:")
    study.ledger("run", FILE)
    assert {cell["metrics"]["population"] for cell in study.api.cells("rank-floor")} == {
        "reference"
    }
