"""The table of what may change after a freeze, row by row."""

import shlex

import pytest
from support.project import wait_for

from ledger.errors import BadInput, Refused

GATES = {"high": "mean(cells().score) >= 10"}
CRASHES = "raise RuntimeError('a bug')"
SECOND_CRASHES = "return {'score': 1 // (cell.params['seed'] - 2)}"


def freeze(project, file="study.yaml", **options):
    return project.api.freeze(project.path / file, **options)


def refusal(project, file="study.yaml"):
    """Freeze, expect a refusal that is chained and changes nothing else, and return its text."""
    before = len(project.api.history(everything=True))
    with pytest.raises(Refused) as refused:
        freeze(project, file)
    assert [row["kind"] for row in project.api.history(everything=True)[before:]] == ["refusal"]
    return str(refused.value)


def caveats(project, name="study"):
    return {caveat["kind"]: caveat["text"] for caveat in project.api.gate(name)["caveats"]}


def paste(project, text, start):
    """Run the suggested command that starts so, as a user would."""
    line = next(line.strip() for line in text.splitlines() if line.strip().startswith(start))
    return [project.ledger(*shlex.split(part)[1:]) for part in line.split("&&")][-1]


@pytest.fixture
def failed(project):
    project.write("study.md", "We expect ten.")
    project.ledger(
        "run", project.study(gates=GATES, top={"document": "study.md", "limits": "Toy."})
    )
    assert project.api.gate("study")["verdict"] == "fail"
    return project


def test_freezing_the_same_thing_again_does_nothing(project):
    first = project.json("freeze", project.study())
    text = (project.path / "study.yaml").read_text()
    (project.path / "study.yaml").write_bytes(
        f"\ufeff# again\n{text}".replace("\n", "\r\n").encode()
    )
    project.protocol({"main": {"run": "train:main", "metrics": ["score"]}}, name="another")
    again = project.json("freeze", "study.yaml")
    assert first["changed"] and not again["changed"] and again["receipt"] == first["receipt"]


def test_a_stage_without_metrics_is_superseded_and_both_versions_stay(project):
    project.ledger("run", project.study(CRASHES), code=6)
    project.ledger("run", project.study(seeds={"seed": [1, 2, 4]}))
    assert project.states() == ["ok"] * 3
    assert len(project.rows("stage")) == 2 and len(project.rows("cell")) == 6
    said = caveats(project)["superseded"]
    assert "[1, 2, 3] -> [1, 2, 4]" in said and "changed train.py" in said


def test_progress_counts_as_a_metric(project):
    file = project.study(f"cell.report(1, loss=0.5)\n{CRASHES}", seeds={"seed": 1}, retries=0)
    project.ledger("run", file, code=3)
    project.edit("train.py", CRASHES, "return {'score': 1}")
    assert "has yielded metrics" in refusal(project)


def test_a_live_claim_holds_a_stage(project):
    project.ledger("freeze", project.study("(OUTSIDE / 'began').write_text('y')\ntime.sleep(300)"))
    worker = project.start("worker")
    project.mark("began")
    project.study()
    assert "has a live claim" in refusal(project)
    worker.terminate()
    worker.wait()
    assert freeze(project)["stages"][0]["change"] == "superseded"


def test_after_a_result_the_plan_is_fixed(failed):
    original = (failed.path / "study.yaml").read_text()
    for old, new, difference in [
        (">= 10", ">= 1", "gates.high"),
        ("[1, 2, 3]", "[1, 2, 30]", "[1, 2, 3] -> [1, 2, 30]"),
        ("[1, 2, 3]", "[1, 2]", "seeds.seed"),
        ('"metrics"', '"params": {"rate": 1}, "metrics"', "params.rate"),
        ('"metrics"', '"role": "development", "metrics"', "role"),
        ('"main":', '"renamed":', "main: removed"),
        ("Does it work?", "Does it fail?", "question"),
        ('"Toy."', "[]", "limits"),
    ]:
        failed.edit("study.yaml", old, new)
        assert difference in refusal(failed)
        failed.write("study.yaml", original)
    assert failed.api.gate("study")["verdict"] == "fail"
    assert "8 requests refused" in caveats(failed)["refused"]


def test_a_finished_stage_keeps_its_own_code_and_says_so(failed):
    failed.edit("train.py", "cell.params['seed']", "100")
    failed.write("study.md", "We expected two.")
    rerun = failed.ledger("run", "study.yaml")
    assert "keeps its own code" in rerun.stdout and "FAIL" in rerun.stdout
    assert len(failed.rows("attempt")) == 3
    failed.ledger("gate", "study", code=1)


@pytest.mark.parametrize("name", ["train.py", "study.md", "untracked.txt", "data.txt"])
def test_an_unfinished_stage_refuses_other_code_prose_or_data(project, name):
    for file in ("study.md", "data.txt"):
        project.write(file, "before")
    top = {"document": "study.md", "inputs": {"data": "data.txt"}}
    project.ledger("run", project.study(SECOND_CRASHES, top=top), code=3)
    with (project.path / name).open("a") as file:
        file.write("# after")
    said = project.ledger("run", "study.yaml", code=4).stderr
    assert name.removesuffix(".txt") in said and "ledger worker study" in said
    assert project.api.drift("study")


def test_the_suggested_way_on_works_and_shows_the_old_verdict(failed):
    failed.edit("study.yaml", ">= 10", ">= 1")
    paste(failed, failed.ledger("freeze", "study.yaml", code=4).stderr, "ledger init")
    reuse = failed.ledger("freeze", "study-2.yaml", code=4).stderr
    assert "study/main used seed 1, 2, 3" in reuse
    paste(failed, reuse, "ledger freeze study-2.yaml --reuse")
    shown = failed.ledger("run", "study-2.yaml").stdout
    assert "PASS" in shown and "study/main: fail" in shown
    assert "Reuse (REASON): study/main used seed 1, 2, 3" in shown
    assert ">= 10" in failed.ledger("show", "study", "--source").stdout


def test_fresh_seeds_need_no_excuse_but_a_siblings_are_not_fresh(failed):
    failed.ledger("run", failed.study(name="b", top={"follows": "study"}, seeds={"seed": [7, 8]}))
    assert "reuse" not in caveats(failed, "b")
    failed.study(name="c", top={"follows": "study"}, seeds={"seed": [8, 9]})
    assert "b/main used seed 8" in refusal(failed, "c.yaml")
    failed.study(name="d", top={"follows": "stduy"})
    with pytest.raises(BadInput, match=r"d.yaml:3.*no protocol 'stduy'"):
        freeze(failed, "d.yaml")


def test_the_same_seeds_under_a_new_name_show_in_both_verdicts(failed):
    shown = failed.ledger(
        "run", failed.study(name="again", gates={"low": "min(cells().score) > 0"})
    )
    assert "Shares its runner and seeds with study/main (fail)" in shown.stdout
    assert "again/main (pass)" in caveats(failed)["shared"]


def test_only_seed_and_the_seed_keys_that_vary_count_as_reuse(project):
    project.ledger("init", "--bare")
    project.study()
    stage = {"run": "train:main", "metrics": ["score"]}
    screen = stage | {"role": "development", "seeds": {"seed": 0, "split": 5}}
    for seeds, shared in [
        ({"seed": 0, "split": 6}, "seed 0"),
        ({"seed": 1, "split": [5, 6]}, "split 5"),
    ]:
        project.protocol({"screen": screen, "confirm": stage | {"seeds": seeds}})
        assert f"study/screen used {shared}" in refusal(project)
    project.protocol({"screen": screen, "confirm": stage | {"seeds": {"seed": [1, 2], "split": 5}}})
    assert freeze(project)["changed"]


def test_a_holdout_is_known_by_its_content_under_any_name(project):
    project.write("test.txt", "the holdout")
    sealed = {"inputs": {"test": {"path": "test.txt", "sealed": True}}, "code": "train.py"}
    project.ledger("run", project.study(top=sealed, opens=["test"], holdout="cohort B"))
    project.write("copy.txt", "the holdout")
    fresh = {"seeds": {"seed": 50}, "name": "other"}
    project.study(
        top={"inputs": {"new": {"path": "copy.txt", "sealed": True}}}, opens="new", **fresh
    )
    assert "study/main used the holdout new" in refusal(project, "other.yaml")
    project.study(top={"inputs": {"unsealed": "copy.txt"}}, **fresh)
    assert "the holdout unsealed" in refusal(project, "other.yaml")
    project.study(holdout="cohort B", **fresh)
    assert "the holdout cohort B" in refusal(project, "other.yaml")
    project.ledger(
        "run", project.study(holdout="cohort B", reuse="No other cohort exists.", **fresh)
    )
    assert "No other cohort exists." in caveats(project, "other")["reuse"]


def test_a_stage_added_later_is_marked_with_what_had_been_seen(project):
    project.ledger("run", project.study(role="development"))
    stage = {"run": "train:main", "metrics": ["score"]}
    first = stage | {"role": "development", "seeds": {"seed": [1, 2, 3]}}
    project.edit("train.py", "cell.params['seed']", "100")
    later = stage | {"after": "main", "seeds": {"seed": 4}}
    project.ledger("run", project.protocol({"main": first, "later": later}, limits="One seed."))
    assert [cell["metrics"]["score"] for cell in project.api.cells("study")] == [1, 2, 3, 100]
    assert "main (3 of 3 records, complete)" in caveats(project)["amended"]


def test_failed_cells_can_be_retried_but_a_record_never_runs_again(project):
    body = "assert cell.params['seed'] != 2 or (OUTSIDE / 'mended').exists()\nreturn {'score': 1}"
    project.ledger("run", project.study(body, gates={"all": "min(cells().score) > 0"}), code=3)
    assert "seed=2 (failed)" in project.ledger("gate", "study", code=3).stdout
    assert project.api.gate("study")["gates"][0]["passed"] is None
    recorded = project.api.cells("study")[0]["id"]
    assert "has a record" in project.ledger("retry", recorded, "--reason", "luck", code=4).stderr
    (project.outside / "mended").touch()
    assert project.json("retry", "study", "--reason", "the disk was back")["requeued"] == 1
    project.ledger("worker")
    assert project.outcomes() == [["finished"], ["crashed"] * 3 + ["finished"], ["finished"]]
    assert "the disk was back" in caveats(project)["retry"]
    project.ledger("retry", "study", "--reason", "once more", code=4)


def test_closing_stops_the_work_and_is_final(project):
    project.ledger("freeze", project.study("(OUTSIDE / 'began').write_text('y')\ntime.sleep(300)"))
    worker = project.start("worker")
    project.mark("began")
    project.ledger("close", "study", "--reason", "wrong data")
    assert worker.wait() == 0
    wait_for(lambda: project.states() == ["queued"] * 3)
    report = project.json("gate", "study", code=1)
    assert (report["verdict"], report["reason"]) == ("abandoned", "wrong data")
    project.study(seeds={"seed": 9})
    assert "was abandoned" in refusal(project)


def test_a_verdict_cannot_be_closed_away_but_takes_notes(failed):
    failed.ledger("close", "study", "--reason", "I dislike it", code=4)
    failed.ledger("note", "study", "The GPU was [red]throttled\x1b[2J.")
    shown = failed.ledger("gate", "study", code=1).stdout
    assert "[red]throttled\\x1b[2J" in shown and "\x1b" not in shown
    failed.ledger("note", "study", " ", code=2)
