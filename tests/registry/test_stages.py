"""Screens select, confirmations wait, and failure is final."""

import json

import pytest

SCORE = """
p = cell.params
return {'score': float('nan') if p['rate'] == 9 else p['rate'] * (-1 if p.get('arm') == 'b' else 1)}
"""
STAGE = {"run": "train:main", "metrics": ["score"]}


def staged(project, *, screen=None, confirm=None, **selector):
    project.study(SCORE)
    select = {"value": "cells().rate", "order": ["-cells().score"]} | selector
    first = {"role": "development", "grid": {"rate": [1, 9, 3]}, "seeds": {"seed": 0}}
    second = {
        "after": "screen",
        "params": {"rate": {"selected": "screen.rate"}},
        "seeds": {"seed": [1, 2]},
        "gates": {
            "as_screened": "min(cells().score) >= min(available(cells(stage='screen').score))"
        },
    }
    stages = {
        "screen": STAGE | first | {"select": {"rate": select}} | (screen or {}),
        "confirm": STAGE | second | (confirm or {}),
        "last": STAGE | {"after": "confirm", "params": {"rate": 1}, "seeds": {"seed": 3}},
    }
    project.ledger("freeze", project.protocol(stages))
    assert project.api.gate("study")["verdict"] == "incomplete"
    project.ledger("worker")
    return [project.api.gate(f"study/{name}") for name in stages]


def rates(project):
    return [cell["params"]["rate"] for cell in project.api.cells("study/confirm")]


def test_one_worker_carries_a_study_through_a_selection(project):
    screen, confirm, last = staged(project)
    assert [each["verdict"] for each in (screen, confirm, last)] == ["complete", "pass", "complete"]
    assert rates(project) == [3, 3]
    selection = screen["selections"]["rate"]
    (group,) = selection["groups"]
    assert [each["value"] for each in group["candidates"]] == [3, 1, 9] and group["why"]
    cell = project.api.show(project.api.cells("study/confirm")[0]["id"])
    assert cell["selections"] == {"screen.rate": selection["id"]}
    assert project.api.show(selection["id"])["kind"] == "selection"


def test_a_selection_per_group_is_looked_up_by_the_cells_own_level(project):
    arms = {"arm": ["a", "b"]}
    screen = {"grid": arms | {"rate": [1, 9, 3]}}
    where = "cells().score > 0"
    staged(project, screen=screen, confirm={"grid": arms}, per="arm", where=where, otherwise=0.5)
    assert rates(project) == [3, 3, 0.5, 0.5]


def test_nothing_selected_is_an_outcome_that_blocks_what_needs_it(project):
    screen, confirm, last = staged(project, where="cells().score > 100")
    assert screen["outcome"] == "nothing selected"
    assert (confirm["verdict"], last["verdict"]) == ("blocked", "blocked")
    assert len(project.rows("attempt")) == 3
    assert "nothing selected" in project.ledger("gate", "study/confirm", code=1).stdout


def test_a_failed_stage_blocks_those_after_it(project):
    _, confirm, last = staged(project, confirm={"gates": {"high": "min(cells().score) > 100"}})
    assert (confirm["verdict"], last["verdict"], last["reason"]) == (
        "fail",
        "blocked",
        "confirm failed",
    )
    assert project.states("study/last") == ["queued"] and project.outcomes("study/last") == [[]]


def test_an_abandoned_stage_blocks_those_after_it(project):
    project.study()
    stages = {
        "a": STAGE | {"seeds": {"seed": 1}},
        "b": STAGE | {"seeds": {"seed": 2}, "after": "a"},
    }
    project.ledger("freeze", project.protocol(stages))
    project.api.close("study/a", "no time")
    project.ledger("worker")
    assert project.api.gate("study")["reason"] == "a is abandoned" and not project.rows("claim")


def test_a_sealed_input_exists_only_where_it_is_opened(project):
    project.write("data/test.txt", "secret")
    project.study("return {'score': [os.path.exists('data/test.txt'), 'test' in cell.inputs]}")
    stages = {
        "screen": STAGE | {"role": "development", "seeds": {"seed": 0}},
        "confirm": STAGE | {"after": "screen", "opens": ["test"], "seeds": {"seed": 1}},
    }
    file = project.protocol(stages, inputs={"test": {"path": "data/test.txt", "sealed": True}})
    tried = project.json("try", file, "--stage", "confirm")
    assert tried["record"]["metrics"]["score"] == [False, False] and not project.rows("opening")
    project.ledger("run", file)
    assert [record["score"] for record in project.api.records("study")] == [[False] * 2, [True] * 2]
    (opening,) = project.rows("opening")
    assert (opening["stage"], opening["body"]["input"]) == ("confirm", "test")
    assert ["opens" in row["body"] for row in project.rows("claim")] == [False, True]
    stored = (project.path / ".ledger" / "objects").rglob("*")
    assert not any(path.is_file() and path.read_text() == "secret" for path in stored)


@pytest.mark.parametrize("as_json", [[], ["--json"]])
def test_a_blind_stage_hides_its_values_until_it_is_complete(project, as_json):
    body = """
    secret = 86000000 + 420864
    print('loss', secret)
    cell.report(1, score=secret)
    Path(f'best-{secret}.pt').touch()
    if cell.params['seed'] == 2 and not (OUTSIDE / 'mended').exists():
        raise MemoryError('too big')
    return {'score': secret}
    """
    file = project.study(body, blind=True, retries=0, gates={"high": "max(cells().score) > 0"})
    seen = project.ledger("run", file, *as_json, code=3)
    seen = seen.stdout + seen.stderr
    good, bad, _ = (cell["id"] for cell in project.api.cells("study"))
    record = project.api.show(good)["record"]
    looks = [("cells", "study"), ("gate", "study"), ("status",), ("history", "--all")]
    looks += [("show", good), ("show", bad), ("show", record), ("logs", good), ("logs", bad)]
    for look in looks:
        seen += project.ledger(*look, *as_json, code=None).stdout
    seen += json.dumps(project.api.records("study"))
    assert "86420864" not in seen and "too big" in seen
    assert project.states() == ["ok", "failed", "ok"]
    (project.outside / "mended").touch()
    project.api.retry("study", "more memory")
    project.ledger("worker")
    assert project.api.logs(good)["log"] == "loss 86420864\n"
    assert project.api.gate("study")["gates"][0]["value"] == 86420864
