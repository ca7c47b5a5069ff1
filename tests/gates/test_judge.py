import decimal
import subprocess
import sys
from dataclasses import replace

import pytest
from gates.gate_tables import INF, NAN, PAIR, arms, breaking, grid, judged, problems, ragged, seeds

from ledger.canonical import dumps
from ledger.gates import Row, Rules, Table, describe, judge, same_level


@pytest.mark.parametrize(
    "true",
    [
        "count(cells()) == 4 and count(x) == 4",
        "sum(x) == 10 and mean(x) == 2.5 and median(x) == 2.5 and min(x) == 1 and max(x) == 4",
        "1.29 < std(x) < 1.3",
        "sum(x > 2) == 2 and mean(x > 1) == 0.75",
        "all(sqrt(x * x) == abs(-x)) and all(sqrt(x) ** 2 == x)",
        "any(x > 3) and not all(x > 3) and not same(x)",
        "all(x > 2 or x < 3)",
        "sum(x if x > 2 else 0) == 7",
        "all(-x // 3 < 0) and all(-x % 3 >= 0) and all(-x / 2 % 1.5 >= 0)",
        'all(cells().state in ["ok", "timeout"]) and all(x not in [0, 5])',
        "all(cells().attempts == 1) and sum(cells().wall_seconds) == 8 and same(cells().revision)",
        "sum(x * cells().seed) == 20",
        "sum(cells(seed=[0, 3.0]).x) == 5",
        "all((x > 0) == true)",
        "sum(x / 3 - mean(x / 3)) == 0",
        "max(x) == 4\n  and min(x) == 1",
    ],
)
def test_language(true):
    table, let = seeds(1, 2, 3, 4), {"x": "cells().x"}
    assert judged(table, true, let)["passed"]
    opposite = judged(table, f"not ({true})", let)
    assert (opposite["passed"], opposite["reason"]) == (False, None)


@pytest.mark.parametrize(
    ("a", "b", "left", "right"),
    [
        ([72.35], [62.35], "a.x - b.x", "10"),
        ([0.1], [0.2], "a.x + b.x", "0.3"),
        ([102.1, 102.2, 102.4], [92.1, 92.2, 92.4], "mean(a.x) - mean(b.x)", "10"),
        ([102.1, 102.2, 102.4], [92.1, 92.2, 92.4], "mean(a.x) - mean(b.x) - 10", "0"),
        ([3.45, 3.45, 4.6], [3, 3, 4], "mean(a.x) / mean(b.x)", "1.15"),
        ([72.35, 80.1], [62.35, 70.1], "lower_bound(a.x - b.x, 0.95)", "10"),
        ([1e16, 1.0, -1e16], [0, 0, 0], "sum(a.x)", "1"),
        ([1e23], [10**23], "a.x", "b.x"),
        ([-0.0], [0], "a.x", "b.x"),
    ],
)
def test_a_value_on_a_threshold_sits_on_it(a, b, left, right):
    for op, holds in {">=": True, "<=": True, "<": False, ">": False}.items():
        result = judged(arms(a, b), f"{left} {op} {right}", PAIR)
        assert (result["passed"], result["margin"], result["reason"]) == (holds, 0, None)


def test_large_integers_are_exact():
    table = grid({"seed": [2**53, 2**53 + 1, 2**64 - 1]}, x=[2**53, 2**53 + 1, 2**64 - 1])
    result = judged(table, f"cells(seed={2**53 + 1}).x - 0 > cells(seed={2**53}).x")
    assert (result["passed"], result["value"], result["margin"]) == (True, 2**53 + 1, 1)


@pytest.mark.parametrize("bad", [NAN, INF, -INF, None, [1.0], {"a": 1}, "high"])
@pytest.mark.parametrize(
    "gate",
    [
        "min(x) > 0",
        "not mean(x) < 0",
        "any(x > 0)",
        "not any(x < 0)",
        "all(x != 7)",
        "any(x > 0 or true)",
        "all(true if x > 0 else true)",
        "lower_bound(x, 0.9) > -99",
    ],
)
def test_an_unusable_operand_fails_the_gate_and_is_named(gate, bad):
    result = judged(seeds(1.0, bad, 3.0), gate, {"x": "cells().x"})
    assert not result["passed"]
    assert result["reason"]
    assert breaking(result) == ["1"]


def test_nonfinite_values_stay_distinct():
    result = judged(seeds(NAN, INF, -INF, None, -0.0, 1e16), "all(cells().x >= 0)")
    shown = [repr(point["value"]) for point in result["clauses"][0]["points"]]
    assert shown == ["nan", "inf", "-inf", "None", "-0.0", "1e+16"]
    assert [cell["why"] for cell in result["breaking"]] == [
        "x is NaN",
        "x is infinite",
        "x is infinite",
        "x is not available",
    ]


@pytest.mark.parametrize(
    ("gate", "reason"),
    [
        ("all(1 / x > 0)", "1 / x divides by zero"),
        ("all(x / x > 0)", "x / x is undefined"),
        ("all(sqrt(x - 1) >= 0)", "sqrt(x - 1) is undefined"),
        ("all((2 - x) * 1e308 > 0)", "(2 - x) * 1e308 overflows"),
        ("all(2 ** (2000 - 2000 * x) > 0)", "2 ** (2000 - 2000 * x) overflows"),
        ("all(x ** -1 > 0)", "x ** -1 divides by zero"),
    ],
)
def test_undefined_arithmetic_fails_the_gate(gate, reason):
    result = judged(seeds(1.0, 0.0), gate, {"x": "cells().x"})
    assert (result["passed"], result["reason"], breaking(result)) == (False, reason, ["1"])


def test_only_available_drops_and_only_finite_tests():
    table, let = seeds(1.0, NAN, None, 3.0), {"x": "cells().x"}
    assert judged(table, "mean(available(x)) == 2 and count(available(x)) == 2", let)["passed"]
    assert judged(table, "all(x > 0 if finite(x) else true)", let)["passed"]
    assert judged(table, "sum(finite(x)) == 2", let)["passed"]
    assert not judged(table, "count(x) == 4", let)["passed"]
    assert breaking(judged(table, "all(finite(x))", let)) == ["1", "2"]
    assert breaking(judged(table, "mean(available(x)) > 2", let)) == ["0", "3"]
    assert not judged(seeds(1.0, [2.0]), "mean(available(x)) > 0", let)["passed"]


def test_dropped_values_keep_their_pairs_aligned():
    table = arms([NAN, 5.0, 9.0], [0.0, NAN, 8.0])
    assert judged(table, "sum(available(a.x) - available(b.x)) == 1", PAIR)["passed"]
    assert breaking(judged(table, "sum(available(a.x) - b.x) == 1", PAIR)) == ["b/1"]


@pytest.mark.parametrize("gate", ["all(v > 0)", "not any(v > 0)", "count(v) >= 0", "same(v)"])
def test_an_empty_group_fails(gate):
    result = judged(seeds(NAN, None), gate, {"v": "available(cells().x)"})
    assert (result["passed"], breaking(result)) == (False, ["0", "1"])


def test_a_bound_needs_two_values_left():
    result = judged(seeds(NAN, 1.0), "lower_bound(available(cells().x), 0.9) < 5")
    assert "needs two" in result["reason"]


@pytest.mark.parametrize(
    ("state", "passed"), [("nonfinite", True), ("timeout", True), ("running", False), ("ok", False)]
)
def test_last_finite_reads_only_diverged_and_capped_cells(state, passed):
    table = seeds(5.0, None)
    table.rows[0].last_finite = {"x": 100.0}
    table.rows[1].state, table.rows[1].last_finite = state, {"x": 2.0}
    assert judged(table, "sum(last_finite(cells().x)) == 7")["passed"] is passed
    assert not judged(table, "sum(cells().x) == 7")["passed"]


def test_cells_without_a_record_are_named():
    table = seeds(1, 2, 3)
    table.rows[1:] = [Row({"seed": 1}, "1"), Row({"seed": 2}, "2", "failed")]
    whys = [cell["why"] for cell in judged(table, "mean(cells().x) > 0")["breaking"]]
    assert whys == ["the cell is queued", "the cell failed"]
    assert breaking(judged(table, 'all(cells().state == "ok")')) == ["1", "2"]


def test_metrics_as_booleans():
    assert judged(seeds(True, 1), "all(cells().x)")["passed"]
    assert breaking(judged(seeds(True, False), "all(cells().x)")) == ["1"]
    assert "not true or false" in judged(seeds(True, 0.7), "all(cells().x)")["reason"]
    assert "refuses booleans" in judged(seeds(True, False), "count(cells().x) == 2")["reason"]


def test_one_seed_breaks_every_seed_while_the_mean_is_fine():
    table = arms([70.0, 59.0, 75.0], [60.0, 60.0, 60.0])
    assert judged(table, "mean(a.x - b.x) > 5", PAIR)["passed"]
    result = judged(table, "all(a.x > b.x)", PAIR)
    assert (result["value"], result["operator"], result["threshold"]) == (59, ">", 60)
    assert (result["margin"], result["clauses"][0]["levels"]) == (-1, {"seed": 1})
    assert breaking(result) == ["a/1", "b/1"]
    assert result["breaking"][0]["levels"] == {"arm": "a", "seed": 1}


def test_pairs_are_matched_by_level_not_by_position():
    table = arms([11.0, 52.1, 90.9], [10.0, 51.0, 90.0])
    table.rows[3:] = table.rows[:2:-1]
    clause = judged(table, "lower_bound(a.x - b.x, 0.95) >= 0.5", PAIR)["clauses"][0]
    assert clause["passed"]
    assert [point["value"] for point in clause["points"]] == [1, 1.1, 0.9]
    lower = pytest.approx(0.83141, abs=1e-5)
    assert clause["interval"] == {"mean": 1, "lower": lower, "upper": None, "level": 0.95, "n": 3}


def test_the_smaller_value_is_broadcast():
    table = grid({"arm": "abc", "seed": [0, 1]}, x=[1, 10, 2, 11, 3, 9])
    result = judged(table, 'all(cells(arm=["b", "c"]).x > a.x)', PAIR)
    assert (breaking(result), result["clauses"][0]["count"]) == (["c/1"], 4)
    assert judged(table, 'all(mean(cells().x, by=["seed"]) == 2 + 8 * a.seed)', PAIR)["passed"]


def test_a_ragged_design_pairs_on_the_axes_that_vary():
    cells = [{"arm": "a", "seed": s} for s in (0, 1)]
    cells += [{"arm": "b", "rate": r, "seed": s} for r in (0.1, 0.2) for s in (0, 1)]
    table = ragged(*cells, x=[1, 5, 2, 6, 3, 7])
    assert judged(table, 'all(std(b.x - a.x, by="rate") == 0)', PAIR)["passed"]


def test_a_selected_setting_cannot_change_the_pairing():
    gate = 'all(lower_bound(a.x - b.x, 0.9, by=["net"]) > 0)'
    axes = {"arm": "ab", "net": "mn", "seed": [0, 1]}
    table = grid(axes, {"rate": {"selected": "screen.rate"}}, x=[2] * 4 + [1] * 4)
    table = replace(table, axes=[*axes, "rate"], selected=["rate"])
    assert problems(table, gate, PAIR) == []
    for number, row in enumerate(table.rows):
        row.params["rate"] = number // 2
    assert judged(table, gate, PAIR)["passed"]


def test_an_earlier_stage():
    result = judged(seeds(3, 1), 'all(cells().x > cells(stage="old").x)', old=seeds(2, 2))
    assert (result["passed"], result["breaking_count"]) == (False, 2)


def test_names_that_are_nested_odd_or_shared():
    params = {"lambda": 1, "opt": {"lr": 0.1}, "epochs": 3, "device": "x", "stage": "early"}
    table = grid({"seed": [0]}, params, epochs=[2], rms=[{"last": 4}], **{"val/acc": [5]})
    table = replace(table, metrics=["epochs", "rms.last", "val/acc"])
    gate = 'c.metrics.epochs + c.params.epochs + c.rms.last + c["val/acc"] + c.opt.lr == 14.1'
    assert judged(table, gate, {"c": 'cells(**{"lambda": 1, "stage": "early"})'})["passed"]


@pytest.mark.parametrize(
    ("gate", "passed", "operator", "value", "margin", "cells"),
    [
        ("all(x > 0)", True, ">", 1, 1, []),
        ("any(x > 2)", True, ">", 9, 7, []),
        ("any(x > 10)", False, ">", 9, -1, ["0", "1", "2"]),
        ("not any(x > 8)", False, "<=", 9, -1, ["2"]),
        ("6 <= min(x)", False, ">=", 1, -5, ["0", "1"]),
        ("max(x) < 9", False, "<", 9, 0, ["2"]),
        ("all(0 < x < 7)", False, "<", 9, -2, ["2"]),
        ("mean(x) > 1 and max(x) < 10", True, "<", 9, 1, []),
        ("mean(x) > 6 or max(x) < 12", True, "<", 9, 3, []),
        ("all(x < 3 or x > 4)", True, ">", 5, 1, []),
        ("all(x < 3 or x > 6)", False, "<", 5, -2, ["1"]),
        ("all(x < 0 if x < 2 else x > 0)", False, "<", 1, -1, ["0"]),
        ("all(x >= mean(x))", False, ">=", 1, -4, ["0"]),
        ("sum(x > 2) >= 3", False, ">=", 2, -1, ["0"]),
        ("mean(x > 2) < 0.5", False, "<", 2 / 3, -1 / 6, ["1", "2"]),
        ("all(x == 5)", False, "==", 1, -4, ["0", "2"]),
    ],
)
def test_the_deciding_clause(gate, passed, operator, value, margin, cells):
    result = judged(seeds(1, 5, 9), gate, {"x": "cells().x"})
    found = [result[key] for key in ("passed", "operator", "value", "margin")]
    assert (found, breaking(result)) == ([passed, operator, value, margin], cells)


def test_nested_all_and_any_are_decided_by_the_worst_groups_best():
    result = judged(arms([1, 9], [3, 2]), 'all(any(cells().x > 0, by=["arm"]))')
    assert (result["value"], result["clauses"][0]["levels"]) == (3, {"arm": "b", "seed": 0})


def test_each_clause_has_its_own_result_and_same_names_the_odd_cell():
    table = seeds(1, 2, 3)
    table.rows[0].revision = "r2"
    result = judged(table, "mean(cells().x) > 1 and same(cells().revision)")
    assert [clause["passed"] for clause in result["clauses"]] == [True, False]
    assert breaking(result) == ["0"]


def test_unused_lets_are_descriptive():
    let = PAIR | {"gain": "d * 2", "d": "a.x - b.x", "means": 'mean(cells().x, by=["arm"])'}
    rules = Rules("s", let | {"b2": "b"}, {"g": "all(gain > 0)"})
    (value,) = judge(rules, {"s": arms([1, 2], [NAN, 1])})["values"]
    assert (value["name"], value["axes"], value["reason"]) == ("means", ["arm"], "x is NaN")
    assert [point["value"] for point in value["points"]] == [1.5, None]


def test_results_are_capped_and_keep_their_totals():
    rules = Rules("s", {"x": "cells().x"}, {"g": "all(cells().x < 900)"})
    result = judge(rules, {"s": seeds(*range(1_000))})
    (gate,), (value,) = result["gates"], result["values"]
    assert (len(gate["breaking"]), gate["breaking_count"]) == (20, 100)
    points = gate["clauses"][0]["points"]
    assert (len(points), gate["clauses"][0]["count"], points[-1]["value"]) == (60, 1_000, 999)
    assert (len(value["points"]), value["count"]) == (200, 1_000)


def test_the_callers_decimal_context_does_not_matter():
    table, gate = seeds(1.2345, 2.3456, 4.1), "lower_bound(cells().x / 3, 0.9) > 0"
    expected = dumps(judged(table, gate))
    with decimal.localcontext(prec=2, traps=[decimal.Inexact, decimal.FloatOperation]):
        assert dumps(judged(table, gate)) == expected


@pytest.mark.parametrize(("rejections", "passed"), [(34, True), (35, False)])
def test_a_rejection_rate_against_its_binomial_bound(rejections, passed):
    let = {
        "p": "available(cells().x)",
        "r": 'count(p, by=["arm"])',
        "rate": 'sum(p <= 0.05, by=["arm"]) / r',
    }
    table = arms([0.05] * rejections + [0.5] * (500 - rejections) + [None], [0.5] * 501)
    result = judged(table, "all(rate <= 0.05 + 2 * sqrt(0.05 * 0.95 / r))", let)
    assert (result["passed"], round(result["threshold"], 7)) == (passed, 0.0694936)


def test_an_empty_table_fails():
    result = judge(Rules("s", {}, {"g": "all(cells().x > 0)"}), {"s": Table([], ["x"], [])})
    assert not result["gates"][0]["passed"]


def test_same_level():
    assert same_level(1, 1.0) and same_level([1, {"a": 2}], [1.0, {"a": 2.0}])
    assert not any(same_level(*pair) for pair in [(True, 1), ([0], [False]), ("1", 1)])
    assert judged(grid({"k": [1, True]}, x=[5, 6]), "cells(k=true).x == 6")["passed"]


def test_describe():
    gates = {"g": "lower_bound(a.x - 1, 0.95) >= 1 and not any(a.x < 0)", "bad": "1 +"}
    assert describe(Rules("s", PAIR, gates)) == {
        "g": "the one-sided 95% lower t bound on the mean of (a.x - 1) is at least 1 and it is "
        'false that (in at least one case, a.x is below 0) (here a is the cells with arm "a")',
        "bad": "1 +",
    }


def test_importing_loads_no_numerical_library():
    code = "import sys, ledger.gates; sys.exit('numpy' in sys.modules or 'scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
