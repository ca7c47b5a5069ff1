import pytest
from gates.gate_tables import INF, NAN, grid, selected

from ledger.gates import Rules, chosen_for, select


def rates(*values):
    return grid({"rate": [0.1, 0.3, 0.5, 0.7][: len(values)]}, x=values)


@pytest.mark.parametrize("bad", [NAN, INF, -INF, None, [1]])
@pytest.mark.parametrize("key", ["t.x", "-t.x"])
def test_an_unusable_key_sorts_last(bad, key):
    (group,) = selected(rates(bad, 5.0), "t.rate", [key])["groups"]
    assert [(c["id"], c["chosen"]) for c in group["candidates"]] == [("0.3", True), ("0.1", False)]
    assert "against no finite value" in group["why"]


@pytest.mark.parametrize("where", ["t.x > 0", "not t.x < 0"])
def test_an_unusable_condition_excludes(where):
    (group,) = selected(rates(NAN, None, INF, 1.0), "t.rate", where=where)["groups"]
    assert group["value"] == 0.7
    assert [candidate["eligible"] for candidate in group["candidates"]] == [True] + [False] * 3


def test_a_nonfinite_value_is_never_selected():
    assert chosen_for(selected(rates(NAN, INF, 2.0), "t.x"), {}) == 2


def test_ties_go_to_the_next_key_and_then_to_grid_order():
    (group,) = selected(rates(1, 2, 2), "t.rate", ["-t.x", "-t.rate"])["groups"]
    assert (group["value"], group["candidates"][0]["order"]) == (0.5, [-2, -0.5])
    assert "by -t.rate (-0.5 against -0.3), after a tie" in group["why"]
    (group,) = selected(rates(1, 2, 2), "t.rate", ["-t.x"])["groups"]
    assert (group["value"], "grid order" in group["why"]) == (0.3, True)


def test_otherwise_applies_per_group():
    table = grid({"method": [1, True], "rate": [0.1, 0.3]}, x=[1.0, 2.0, NAN, NAN])
    rule = {"order": ["-t.x"], "where": "t.x > 0", "per": ["method"]}
    selection = selected(table, "t.rate", **rule, otherwise=None)
    assert [group["source"] for group in selection["groups"]] == ["rule", "otherwise"]
    assert chosen_for(selection, {"method": 1.0, "net": "large"}) == 0.3
    assert chosen_for(selection, {"method": True}) is None
    for params in ({"method": True}, {"method": 2}, {}):
        with pytest.raises(LookupError):
            chosen_for(selected(table, "t.rate", **rule), params)


def test_the_smallest_offset_that_costs_ten_points():
    table = grid({"ratio": [0, 0.3, 1, 3]}, x=[72.35, 65.0, 62.35, NAN])
    where = "cells(ratio=0).x - t.x >= 10"
    assert chosen_for(selected(table, "t.ratio", ["t.ratio"], where, otherwise=10), {}) == 1


@pytest.mark.parametrize(
    ("best", "loss", "rate"),
    [([5, 9, 9], [1, NAN, 1], 0.5), ([5, 9, 9], [1, 2, 1], 0.3), ([NAN] * 3, [NAN] * 3, 0.1)],
)
def test_best_accuracy_then_finite_loss_then_the_lower_rate(best, loss, rate):
    table = grid({"method": ["fa"], "rate": [0.5, 0.3, 0.1]}, best=best[::-1], loss=loss[::-1])
    order = ["-t.best", "not finite(t.loss)", "t.rate"]
    assert chosen_for(selected(table, "t.rate", order, per=["method"]), {"method": "fa"}) == rate


def test_selecting_on_a_mean_over_seeds():
    table = grid({"widths": [[8], [8, 8]], "seed": [0, 1]}, x=[9, 0, 5, 5])
    assert chosen_for(selected(table, "t.widths", ['-mean(t.x, by=["widths"])']), {}) == [8, 8]


def test_candidates_are_capped():
    table = grid({"k": range(300)}, x=range(300))
    (group,) = selected(table, "t.k", ["-t.x"])["groups"]
    assert (group["value"], len(group["candidates"]), group["count"]) == (299, 100, 300)


def test_a_faulty_rule_selects_nothing_even_with_otherwise():
    rules = Rules("s", select={"v": {"value": "cells().y", "otherwise": 1}})
    (group,) = select(rules, {"s": rates(1)})["v"]["groups"]
    assert (group["source"], "no metric" in group["why"]) == ("none", True)
