"""Tiles against what `Ledger.cells` says, at sizes that need merging."""

import math
from collections import Counter

import pytest

from ledger.api import Ledger
from ledger.api.watch import Watch
from ledger.registry import claims
from ledger.tui import tiles
from ledger.tui.feed.shapes import Query
from ledger.tui.feed.tiling import Tiler
from ledger.tui.text import length


@pytest.fixture
def ledger(project):
    with Ledger.open(project.path, create=True) as opened:
        yield opened


def freeze(project, ledger, **stage):
    frozen = ledger.freeze(project.path / project.study(command="true", **stage))
    return Query(frozen["stages"][0]["id"], width=60, height=12)


def finish(ledger, scores, name="study"):
    """Gives the next cells these scores; the text "crash" is a crash."""
    with ledger.registry.writing() as transaction:
        stage = transaction.outline.named(name)[0]
        cells = claims.claimable(transaction, stage, None, len(scores))
        claim = claims.claim(transaction, stage, cells, host="here")
        attempts = []
        for cell, score in zip(cells, scores, strict=True):
            state = "nonfinite" if isinstance(score, float) and not math.isfinite(score) else "ok"
            ending = {
                "outcome": "finished",
                "record": {"state": state, "metrics": {"score": score}},
            }
            attempts.append(
                {"index": cell.cell, "started": 0, "wall_seconds": 1, "cores": 1}
                | {"device": "here", "environment": ""}
                | ({"outcome": "crashed", "error": "no"} if score == "crash" else ending)
            )
        claims.add_attempts(transaction, claim, attempts)
        claims.end(transaction, claim, {"sha256": "", "size": 0}, left=[])


def whole(tiler, query):
    while (grid := tiler.grid(query)).read < 1:
        pass
    return grid


def placed(grid):
    return [
        ((r, c), tile) for r, row in enumerate(grid.tiles) for c, tile in enumerate(row) if tile
    ]


@pytest.mark.parametrize(
    "design",
    [
        {"grid": {"a": [1, 2, 3]}, "seeds": {"seed": {"range": 400}}},
        {"seeds": {"seed": {"range": 1500}}},
        {"grid": {"a": list(range(150)), "b": ["x", "y"]}, "seeds": {"seed": [1, 2, 3]}},
        {"grid": [{"a": [1, 2], "b": ["x"]}, {"a": [3], "c": [0.5, 5]}], "seeds": {"seed": [7, 8]}},
    ],
    ids=["long rows", "one axis", "many rows", "ragged"],
)
def test_drilling_down_reaches_each_cell_under_its_own_levels(project, ledger, design):
    query, tiler = freeze(project, ledger, **design), Tiler(Watch(ledger.registry))
    cells, reached = ledger.cells("study"), []

    def visit(query):
        grid = whole(tiler, query)
        for number in range(len(grid.tiles)):
            assert length(tiles.row(grid, number, None)[:-1]) <= query.width
        for place, tile in placed(grid):
            if sum(tile.counts) > 1:
                visit(query._replace(within=(query, *place)))
                continue
            reached.append(tile.cell)
            levels = set(tiles.where(grid, place).split())
            own = {f"{key}={level}" for key, level in cells[tile.cell]["params"].items()}
            assert {level for level in levels if not level.endswith("–")} == own

    visit(query)
    assert sorted(reached) == list(range(len(cells)))


def test_new_rows_change_the_marks_and_one_bad_cell_shows_in_its_tile(project, ledger):
    query = freeze(project, ledger, grid={"a": [1, 2]}, seeds={"seed": {"range": 3000}}, retries=1)
    tiler = Tiler(Watch(ledger.registry))
    assert tiles.by_mark(whole(tiler, query).counts) == {"queued": 6000}
    finish(ledger, ["crash", "crash", *[1.0] * 4000, math.nan])
    assert tiles.by_mark(whole(tiler, query).counts)["requeued"] == 2
    finish(ledger, ["crash", 3.0])
    grid = whole(tiler, query._replace(metric="score"))
    expected = {"ok": 4000, "retried": 1, "nonfinite": 1, "failed": 1, "queued": 1997}
    assert tiles.by_mark(grid.counts) == expected
    states = Counter(cell["state"] for cell in ledger.cells("study"))
    assert states == {"ok": 4001, "nonfinite": 1, "failed": 1, "queued": 1997}
    troubled = [tile for _, tile in placed(grid) if tiles.trouble(tile)]
    assert list(map(tiles.trouble, troubled)) == ["failed", "nonfinite"]
    assert troubled[0].value.item == pytest.approx(1 + 2 / troubled[0].value.cells)
    assert math.isnan(troubled[1].value.item)  # a mean never drops a NaN
    assert sum(whole(tiler, query._replace(filter="missing a=1")).counts) == 1


def test_odd_values_show_as_what_they_are(project, ledger):
    scores = [
        math.nan,
        math.inf,
        -math.inf,
        None,
        -0.0,
        1e308,
        -1e308,
        2**64 - 1,
        True,
        "[/x]",
        [1],
    ]
    query = freeze(project, ledger, seeds={"seed": {"range": len(scores)}})
    finish(ledger, scores)
    grid = whole(Tiler(Watch(ledger.registry)), query._replace(metric="score", width=200))
    faces = "".join(text for text, _ in tiles.row(grid, 0, None)).split()
    assert " ".join(faces) == "nan inf -inf null -0 1e308 -1e308 18446744… true [/x] [1] 11/11"
    assert tiles.contents(grid, grid.tiles[0][7])[-1][0] == "score = 18446744073709551615"


def test_selected_levels_appear_once_they_are_chosen(project, ledger):
    usual = {"command": "true", "metrics": ["score"]}
    choice = {"rate": {"value": "cells().rate", "order": ["-cells().score"]}}
    screen = usual | {"role": "development", "grid": {"rate": [1, 2]}, "select": choice}
    later = usual | {"after": ["screen"], "grid": {"rate": [0, {"selected": "screen.rate"}]}}
    frozen = ledger.freeze(project.path / project.protocol({"screen": screen, "later": later}))
    query, tiler = Query(frozen["stages"][1]["id"], 60, 12), Tiler(Watch(ledger.registry))
    assert whole(tiler, query).column_labels == ["0", "‹screen.rate›"]
    finish(ledger, [0.1, 0.9], "study/screen")
    assert whole(tiler, query).column_labels == ["0", "2"]
