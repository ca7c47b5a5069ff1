"""Views, scales and summaries, on cells made in memory."""

import hashlib
import math
import statistics

from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.audit.report.charts import pieces
from ledger.audit.report.completeness import matrix
from ledger.audit.report.design import Design
from ledger.audit.report.results import results
from ledger.audit.report.scales import Scale
from ledger.audit.report.views import view_chart
from ledger.protocol.cells import expand
from ledger.protocol.model import Stage
from ledger.state.cells import CellState, StageCells
from ledger.state.outline import FrozenStage

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
finite = st.floats(allow_nan=False, allow_infinity=False)


def design(y, *blocks, seeds=(0,)):
    """`y(**params)` gives a cell's metric, or a dict of its fields."""
    grid = [list(map(list, block.items())) for block in blocks]
    spec = Stage("main", grid=grid, seeds=[["seed", list(seeds)]], metrics=["y"])
    cells = StageCells(FrozenStage(None, spec, None, {}))
    for index, params in enumerate(expand(spec)):
        found = y(**params)
        fields = found if isinstance(found, dict) else {"state": "ok", "metrics": {"y": found}}
        id = hashlib.sha256(b"%d" % index).hexdigest()
        cells.cells.append(CellState(params, id, index=index, **fields))
    return Design(cells)


def drawn(design, **view):
    return view_chart(design, {"title": "T", "y": "y"} | view)


def titles(chart):
    return [mark.title for panel in chart["panels"] for mark in panel["marks"]]


def test_text_is_categorical_in_grid_order_with_each_colour_joined():
    cells = design(lambda net, **_: len(net), {"rule": ["b", "a"], "net": ["small", "big"]})
    chart = drawn(cells, x="net", color="rule")
    assert [tick.label for tick in chart["x_ticks"]] == ["small", "big"]
    assert chart["legend"] == ["b", "a"]
    assert [(line.colour, path.count(",")) for line, path in chart["panels"][0]["lines"]] == [
        (0, 2),
        (1, 2),
    ]


def test_relative_pairs_each_seed_with_its_own_first_level():
    def y(rule, net, seed, **_):
        return 100 * seed + (net == "big") * (seed + len(rule))

    blocks = [
        {"epochs": 5, "rule": ["a", "bb"], "net": "small"},
        {"epochs": 9, "rule": ["a", "bb", "new"], "net": "big"},
    ]
    chart = drawn(design(y, *blocks, seeds=[1, 2]), x="net", relative=True)
    assert [title.rpartition(" ")[2] for title in titles(chart)] == [
        *["0.0"] * 4,
        *["2.0", "3.0", "3.0", "4.0"],
    ]
    ((why, names),) = chart["left_out"].items()
    assert why.startswith("2 cells") and names.count("rule=new") == 2


def test_diverged_and_capped_cells_keep_their_last_finite_value_and_the_rest_are_named():
    cases = [
        1.0,
        {"state": "nonfinite", "metrics": {"y": math.nan}, "last_finite": {"y": 2.0}},
        {"state": "timeout", "metrics": {}, "last_finite": {"y": 3.0}},
        {"state": "nonfinite", "metrics": {"y": -math.inf}},
        {"state": "failed", "last_finite": {"y": 4.0}},
        {"state": "ok", "metrics": {"y": None}, "last_finite": {"y": 5.0}},
        -1.0,
        10**400,
    ]
    chart = drawn(design(lambda n, seed: cases[n], {"n": list(range(8))}), x="n", log_y=True)
    assert [(mark.state, mark.title[-3:]) for mark in chart["panels"][0]["marks"]] == [
        ("ok", "1.0"),
        ("nonfinite", "2.0"),
        ("timeout", "3.0"),
    ]
    assert {why.partition("because ")[2]: name[:3] for why, name in chart["left_out"].items()} == {
        "y is -inf": "n=3",
        "there is no record (failed)": "n=4",
        "y is null": "n=5",
        "y is not positive, on a log scale": "n=6",
        "y is too large": "n=7",
    }


def test_a_list_is_drawn_against_its_position_and_breaks_at_a_gap():
    layers = {"small": [1, 2], "big": [1, 2, None, 4, 5]}
    chart = drawn(design(lambda net, seed: layers[net], {"net": list(layers)}), facet="net")
    small, big = chart["panels"]
    assert (small["name"], big["name"]) == ("net=small", "net=big")
    assert [[x for x, _ in piece] for piece in big["lines"][0][0].pieces] == [[1, 2], [4, 5]]


def test_a_log_scale_spaces_decades_evenly():
    cells = design(lambda rate, seed: 1, {"rate": [0.001, 0.01, 0.1]})
    marks = drawn(cells, x="rate", log_x=True)["panels"][0]["marks"]
    assert [mark.x for mark in marks] == [4, 50, 96]


def test_many_cells_are_sampled_without_hiding_the_one_that_diverged():
    def y(arm, seed):
        odd = {"state": "nonfinite", "metrics": {"y": math.nan}, "last_finite": {"y": 1.0}}
        return odd if (arm, seed) == (3, 321) else seed

    cells = design(y, {"arm": list(range(100))}, seeds=range(400))
    chart = drawn(cells, x="arm")
    assert len(titles(chart)) <= 600 and "(diverged)" in titles(chart)[-1]
    assert any("Of 40,000 cells, a sample" in note for note in chart["notes"])
    strips = matrix(cells)["strips"]
    assert len(strips) <= 40 and sum(strip["cells"] for strip in strips) == 40_000
    assert [run[0] for strip in strips for run in strip["runs"]].count("nonfinite") == 1
    table = results(cells)
    assert "The first 60 of 100 rows" in table.caption
    assert table.rows[3][1][1].endswith("(n = 399; 1 × nan)")


def test_a_thinned_line_keeps_its_ends_and_its_spike():
    (line,) = pieces([(x, 9.0 if x == 5_001 else 1.0) for x in range(10_000)])
    assert len(line) <= 82
    assert {(0, 1.0), (5_001, 9.0), (9_999, 1.0)} <= set(line)


def test_a_mean_and_its_deviation_agree_with_the_standard_library():
    values = [99.99931, 99.99945, 99.99902]
    mean, deviation = statistics.mean(values), statistics.stdev(values)
    cells = design(lambda seed: values[seed], seeds=range(3))
    assert results(cells).rows == [([], ["3", f"{mean:.5f} ± {deviation:.5f}"])]
    huge = design(lambda seed: 2**53 + seed, seeds=range(2))
    assert results(huge).rows[0][1][1] == f"{2**53} to {2**53 + 1}"


@seeded
@given(st.lists(finite, min_size=1, max_size=4), st.booleans())
def test_a_scale_keeps_order_and_bounds_for_any_floats(values, log):
    values = sorted(abs(value) or 1.0 for value in values) if log else sorted(values)
    scale = Scale(values, log)
    places = list(map(scale.at, values))
    assert places == sorted(places) and places[0] >= 4 and places[-1] <= 96
    assert 1 <= len(scale.ticks()) <= 5
    assert all(4 <= tick.at <= 96 for tick in scale.ticks())


odd = st.one_of(st.floats(), st.integers(), st.none(), st.booleans(), st.text(max_size=2))


@seeded
@given(
    st.lists(odd | st.lists(odd, max_size=3) | st.just(10**400), min_size=4, max_size=4),
    st.fixed_dictionaries(
        {},
        optional={"x": st.sampled_from(["arm", "seed", "y", "wall_seconds"])}
        | dict.fromkeys(["color", "facet"], st.sampled_from(["arm", "seed"]))
        | dict.fromkeys(["log_x", "log_y", "relative"], st.just(True)),
    ),
)
def test_any_cell_is_either_drawn_or_named(values, view):
    cells = design(lambda arm, seed: values[2 * len(arm) + seed], {"arm": ["", "b"]}, seeds=[0, 1])
    chart = drawn(cells, **view)
    named = [name for names in chart["left_out"].values() for name in names.split("; ")]
    shown = {title.partition(":")[0] for title in titles(chart)}
    assert sorted([*named, *shown]) == sorted(map(cells.label, cells.cells))
    assert len(results(cells).rows) == 2
