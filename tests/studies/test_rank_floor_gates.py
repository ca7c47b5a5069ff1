"""The rank-floor protocol has the published design, and its gates can both pass and fail."""

from collections import Counter
from importlib.resources import files

import pytest

from ledger import gates
from ledger.protocol.cells import expand
from ledger.protocol.load import load
from ledger.protocol.planned import rules
from ledger.runners.rank_floor.design import Unit

CONTROLS = ("anchor", "translation")


@pytest.fixture(scope="module")
def stages():
    return load(files("ledger.protocols") / "rank-floor.yaml").protocol.stages


def failed_gates(stage, metrics_of):
    # Magnitude 0.25 stands for all the cells that are not controls.
    rows = [
        gates.Row(params, id=str(number), state="ok", metrics=metrics_of(params))
        for number, params in enumerate(expand(stage))
        if params["mode"] in CONTROLS or (params["mode"], params["effect"]) == ("magnitude", 0.25)
    ]
    judged = gates.judge(rules(stage), {stage.name: gates.Table(stage.axes, stage.metrics, rows)})
    return [gate["name"] for gate in judged["gates"] if not gate["passed"]]


def arm(p_value):
    return {"rank": 2, "cv_auroc": 0.5, "p_delta": p_value, "p_angle": p_value, "p_shape": p_value}


def with_one_check(p_values, strength=0.1, mode="anchor", statistic="angle"):
    """No other judged test rejects, and every descriptive one does."""

    def metrics_of(params):
        floored = arm(0.5 if params["mode"] in CONTROLS else 0.001)
        if (params["strength"], params["mode"]) == (strength, mode):
            floored[f"p_{statistic}"] = p_values[params["replicate"]]
        return {"population": "stand-in", "floor_1": arm(0.001), "floor_2": floored}

    return metrics_of


def test_the_design(stages):
    assert list(stages) == ["calibration", "smoke", "full"]
    for stage, cells, replicates, permutations in [
        (stages["calibration"], 1, 20, 0),
        (stages["smoke"], 14, 20, 99),
        (stages["full"], 14, 500, 999),
    ]:
        units = [Unit.parse(params) for params in expand(stage)]
        assert Counter((unit.strength, unit.replicate) for unit in units) == {
            (strength, replicate): cells
            for strength in (0.05, 0.1)
            for replicate in range(replicates)
        }
        assert {(unit.permutations, unit.base_seed) for unit in units} == {(permutations, 2026)}
        assert stage.gpus == 0
    assert not stages["smoke"].gates
    assert stages["full"].outcomes == {"pass": "adopt_floor", "fail": "diagnose_floor_excess"}


@pytest.mark.parametrize(
    ("counts", "holds"),
    [
        ({0.001: 34, 0.5: 466}, True),
        ({0.05: 35, 0.5: 465}, False),
        ({0.051: 500}, True),
        # The rate and the bound both follow the available replicates: 2 of 20 hold, 3 do not.
        ({0.01: 2, 0.5: 18, None: 480}, True),
        ({0.01: 3, 0.5: 17, None: 480}, False),
        ({None: 500}, False),
    ],
    ids=["34 of 500", "35 at p = 0.05", "p just over", "2 of 20", "3 of 20", "none available"],
)
def test_the_size_bound(stages, counts, holds):
    metrics_of = with_one_check(list(Counter(counts).elements()))
    assert failed_gates(stages["full"], metrics_of) == ([] if holds else ["angle_holds"])


@pytest.mark.parametrize("statistic", ["delta", "angle", "shape"])
@pytest.mark.parametrize("mode", CONTROLS)
@pytest.mark.parametrize("strength", [0.05, 0.1])
def test_any_one_of_the_twelve_checks_prevents_adoption(stages, strength, mode, statistic):
    metrics_of = with_one_check([0.05] * 35 + [0.5] * 465, strength, mode, statistic)
    assert failed_gates(stages["full"], metrics_of) == [f"{statistic}_holds"]


@pytest.mark.parametrize(("at_rank_1", "failed"), [(10, []), (9, ["rank_1_is_usual"])])
def test_calibration_needs_half_at_each_strength(stages, at_rank_1, failed):
    def metrics_of(params):
        lowest = params["strength"] == 0.05 or params["replicate"] < at_rank_1
        return {"population": "stand-in", "floor_1": {"rank": 1 if lowest else 3, "cv_auroc": 0.5}}

    assert failed_gates(stages["calibration"], metrics_of) == failed
