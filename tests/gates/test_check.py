import pytest
from gates.gate_tables import PAIR, grid, judged, problems, ragged, seeds

from ledger.gates import Rules, stages_read

TABLE = grid(
    {"arm": ["a", "b", "dropout"], "rate": [0, 0.3], "seed": [1, 2]},
    {"epochs": 3, "widths": [8, 8], "decay": {"selected": "screen.decay"}, "top-k": 5},
    accuracy=[0] * 12,
    epochs=[0] * 12,
)


@pytest.mark.parametrize(
    ("gate", "message", "suggestion"),
    [
        ("", "empty", ""),
        ("mean(a.accuracy >", "cannot be read", ""),
        ("mean(a.accuracy) = 1", "cannot be read", "=="),
        ('all(a.state = "ok")', "cannot be read", "=="),
        ("mean(a.accuracy) ≥ 1", "cannot be read", ">="),
        ("all(a.state == “ok”)", "cannot be read", "straight quotes"),
        ("mean(a.accuracy) > 70%", "cannot be read", "without %"),
        ("all(a.lambda > 1)", "cannot be read", '["lambda"]'),
        ("count(cells(top-k=5)) > 1", "cannot be read", "**"),
        ("all(a.accuracy > 1) # why\n and false", "comment", ""),
        ("all((a.accuracy > 1) & (b.accuracy > 1))", "not part of", "`and`"),
        ("all(x > 1 for x in a.accuracy)", "not part of", "No loop"),
        ("all(a.accuracy is None)", "not part of", "finite"),
        ("all(a.accuracy != None)", "not a value", "finite"),
        ("mean(a.accuracy) < 1e999", "not a finite number", ""),
        ('__import__("os")', "not a function", ""),
        ("np.mean(a.accuracy) > 1", "not a function", "mean?"),
        ("len(a) > 1", "not a function", "count?"),
        ("mean(a.acuracy) > 1", "no metric or parameter", "accuracy?"),
        ("mean(a.top_k) > 1", "no metric or parameter", '["top-k"]'),
        ("mean(accuracy) > 1", "not defined", "cells().accuracy"),
        ("all(a.state == ok)", "not defined", '"ok"'),
        ("mean(a) > 1", "set of cells", "a.accuracy"),
        ("mean(a.accuracy[0]) > 1", "indexes", "cells(...)"),
        ("mean(a.epochs) > 1", "ambiguous", ".metrics.epochs or .params.epochs"),
        ('count(cells(arm="dropuot")) > 1', "No cell", '"dropout"?'),
        ('count(cells(arm=["a", "dropuot"])) > 1', "No cell", '"dropout"?'),
        ("count(cells(arm=dropout)) > 1", "not defined", '"dropout"?'),
        ('count(cells(seed="1")) > 1', "No cell", "1"),
        ("count(cells(seed=true)) > 1", "No cell", "1, 2"),
        ("count(cells(seed=[])) > 1", "matches no cell", ""),
        ("count(cells(seed=1, seed=2)) > 1", "twice", ""),
        ("count(cells(sede=1)) > 1", "no parameter", "seed?"),
        ('count(cells(state="ok")) > 1', "no parameter", "never on results"),
        ("count(cells(decay=0.1)) > 1", "comes from a selection", ""),
        ('count(cells(stage="scren")) > 1', "not this stage", "screen?"),
        ('all(a.state != "timout")', "not a state", '"timeout"?'),
        ('all(a.state in ["ok", "non-finite"])', "not a state", '"nonfinite"?'),
        ('all(cells().arm != "dropuot")', "No cell", '"dropout"?'),
        ("all(a.state == 1)", "compares text", ""),
        ('mean(a.accuracy) > "70"', "is text", ""),
        ("all(a.accuracy > a.widths)", "is a list", ""),
        ("all(a.widths > 1 if finite(a.accuracy) else true)", "is a list", ""),
        ("(0 < " * 40 + "1" + " < 2)" * 40, "10,000 terms", ""),
        ("all(a.accuracy / a.rate > 1)", "divides by zero", ""),
        ("all(a.accuracy / 0 > 1)", "divides by zero", ""),
        ("all(a.accuracy ** 1001 > 1)", "limit of 1,000", ""),
        ("all(cells(seed=1).accuracy > a.accuracy)", "cannot be paired", "by="),
        ('all(cells(arm=["a", "b"]).accuracy > cells().accuracy)', 'arm="dropout"', "same levels"),
        ('all(cells().accuracy > mean(cells(arm=["a", "b"]).accuracy, by="arm"))', "paired", ""),
        ("a.accuracy > 1", "one true or false", "all(...)"),
        ("mean(a.accuracy)", "is a number", "> 0"),
        ("all(a.accuracy - b.accuracy)", "is a number", "> 0"),
        ("lower_bound(a.accuracy, 0.95) > 1", "would pool rate, seed", 'by=["rate"]'),
        ("std(a.accuracy) > 1", "would pool", ""),
        ("std(mean(a.accuracy)) > 1", "single value", ""),
        ('all(std(a.accuracy, by=["rate", "seed"]) > 1)', "single value", ""),
        ('all(mean(a.accuracy, by=["rat"]) > 1)', "no axis", "rate?"),
        ('mean(mean(a.accuracy), by=["seed"]) > 1', "no axis", ""),
        ("count(a.accuracy > 1) > 1", "would count false", "sum(a.accuracy > 1)"),
        ("lower_bound(one) > 1", "lacks its `level`", "lower_bound(x, level"),
        ("lower_bound(one, 95) > 1", "not between", "0.95?"),
        ("lower_bound(one, 0.05) > 1", "not between", "0.95?"),
        ("lower_bound(one, mean(one)) > 1", "not a fixed number", ""),
        ("lower_bound(one, 0.9, sides=3) > 1", "neither 1 nor 2", ""),
        ("mean(one, axis=0) > 1", "takes no `axis`", "by="),
        ("all(min(one, one) > 1)", "too many", "if a < b"),
        ("all(last_finite(one + 1) > 1)", "reads a metric", ""),
        ("count(cells()) == 27", "false whatever the results", ""),
        ("1 + " * 1_000 + "1 > 0", "4,000 characters", ""),
        ("1 + " * 900 + "1 > 0", "100 levels", ""),
        ("(" * 900 + "true" + ")" * 900, "nested", ""),
    ],
    ids=lambda text: text[:30],
)
def test_a_fault_is_found_before_anything_runs(gate, message, suggestion):
    let = PAIR | {"one": 'cells(arm="a", rate=0.3).accuracy'}
    (problem,) = problems(TABLE, gate, let, screen=TABLE)
    assert problem.path == ("gates", "g")
    assert message in problem.message
    assert suggestion in (problem.suggestion or "")


def test_all_faults_come_at_once_each_where_it_is_written():
    let = {"bad": 'cells(arm="c")', "uses": "bad.accuracy", "a-b": "1"}
    rule = {"value": "cells().rate", "where": "1", "order": ["uses", "cells().los"], "per": []}
    found = problems(TABLE, "all(uses > cells().acc) and all(cells().stat == 1)", let, rule)
    assert [problem.path for problem in found] == [
        ("let", "bad"),
        ("let", "a-b"),
        ("gates", "g"),
        ("gates", "g"),
        ("select", "v", "where"),
        ("select", "v", "order", 1),
    ]


def test_a_placeholder_is_an_unknown_value():
    assert problems(TABLE, "all(cells().decay == 0.1) and mean(cells().decay) < 1") == []


def test_ragged_faults():
    cells = (
        {"arm": "a", "seed": 1},
        {"arm": "b", "seed": 1, "k": 2},
        {"arm": "b", "seed": 2, "k": 2},
    )
    table = ragged(*cells, x=[0, 0, 0])
    for gate, message in {
        'count(cells(arm="a", seed=2)) > 0': 'has arm="a", seed=2',
        'count(cells(arm=["a", "b"], seed=2)) > 0': 'arm="a" matches',
        "all(cells().x > cells().k)": "k is missing",
        'all(std(cells().x, by=["arm", "k"]) > 0)': "single value in a group",
    }.items():
        (problem,) = problems(table, gate)
        assert message in problem.message


@pytest.mark.parametrize(
    ("changes", "path", "message"),
    [
        ({"per": ["amr"]}, ("per",), "no axis `amr`"),
        ({"per": ["arm", "rate", "seed"]}, ("per",), "nothing to order"),
        ({"order": ["cells().widths"]}, ("order", 0), "is a list"),
        ({"where": 'cells().state == "done"'}, ("where",), "not a state"),
        ({"value": "cells(seed=1).rate", "order": ['cells(arm="a").accuracy']}, (), "paired"),
    ],
)
def test_faults_in_a_selection(changes, path, message):
    rule = {"value": "cells().rate", "where": None, "order": ["cells().accuracy"], "per": []}
    (problem,) = problems(TABLE, rule=rule | changes)
    assert problem.path == ("select", "v", *path)
    assert message in problem.message


def test_lets_in_a_circle():
    (problem,) = problems(TABLE, "p > 0", {"p": "q + 1", "q": "p + 1"})
    assert (problem.path, problem.message) == (("let", "p"), "`p` is defined by itself, through q.")


@pytest.mark.parametrize("step", ["n{0} and n{0}", "not n{0}"])
@pytest.mark.parametrize("order", [1, -1])
def test_lets_cannot_multiply_past_the_limits(step, order):
    let = [("n0", "true"), *((f"n{n + 1}", step.format(n)) for n in range(300))]
    found = problems(TABLE, "n300", dict(let[::order]))
    assert {"past the limit" in problem.message for problem in found} == {True}


def test_the_deepest_allowed_expression_is_judged():
    assert not judged(seeds(1, 2), "mean(" * 96 + "cells().x" + ")" * 96 + " > 2")["passed"]


def test_stages_read():
    rule = {"value": 'cells(stage="c").x', "where": None, "order": ['cells(stage="s").x']}
    rules = Rules(
        "s", {"p": 'cells(stage="a")', "q": "1 +"}, {"g": 'f(cells(stage="b"))'}, {"v": rule}
    )
    assert stages_read(rules) == ["a", "b", "c"]
