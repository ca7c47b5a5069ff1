"""Imported results are judged, marked everywhere, and kept apart from what was frozen."""

import pytest

from ledger.api import Ledger
from ledger.api.importing import ImportOptions, import_results
from ledger.errors import BadInput, Refused
from ledger.registry import claims

MAIN = {
    "grid": {"arm": ["plain", "dropout"]},
    "seeds": {"seed": [1, 2]},
    "metrics": ["test.score"],
    "let": {
        "gain": 'cells(arm="dropout").test.score - cells(stage="main", arm="plain").test.score'
    },
    "gates": {"margin": "all(gain >= 10)"},
    "outcomes": {"pass": "adopt", "fail": "keep"},
}
RUNNABLE = MAIN | {"command": "true"}
RESULTS = "arm,seed,test.score\nplain,1,62.35\nplain,2,60\ndropout,1,72.35\ndropout,2,71\n"


@pytest.fixture
def api(project):
    Ledger.open(project.path, create=True).registry.close()
    yield project.api
    assert project.api.verify()["verified"]


@pytest.fixture
def imported(project, api):
    def run(text=RESULTS, protocol=project.path / "study.yaml", stage=None, **options):
        file = project.write("results.csv", text)
        return import_results(api.registry, protocol, file, stage, ImportOptions(**options))

    return run


def caveats(report):
    return "\n".join(caveat["text"] for caveat in report["caveats"])


def test_the_command_judges_a_file_by_a_protocol_that_could_not_run(project):
    top = {"limits": ["One data set."], "inputs": {"data": "gone.npz"}}
    project.protocol({"main": MAIN}, **top)
    project.write("my results.csv", RESULTS)
    shown = project.ledger("import", "study.yaml", "my results.csv").stdout
    for words in ("PASS: adopt  NOT PREREGISTERED", "Does it work?", "One data set.", "Receipt"):
        assert words in shown

    api = project.api
    assert api.gate("study")["preregistered"] is False
    (protocol,) = api.status()["protocols"]
    assert (protocol["question"], protocol["stages"][0]["imported"]) == ("Does it work?", True)
    assert [cell["imported"] for cell in api.cells("study")] == [True] * 4
    assert [row["test.score"] for row in api.records("study")] == [62.35, 60, 72.35, 71]
    cell = api.show(api.cells("study")[0]["id"])
    assert (cell["imported"], cell["attempts"]) == (True, [])
    assert "NOT PREREGISTERED" in api.history("study")[0]["summary"]
    kept = api.show("study")["body"]["imported"]["sha256"]
    assert api.registry.objects.get(kept).decode() == RESULTS
    for refused in (api.retry, api.close):
        with pytest.raises(Refused):
            refused("study", "a second thought")


def test_missing_rows_leave_it_incomplete_and_no_worker_fills_them(project):
    project.protocol({"main": RUNNABLE})
    project.write("results.csv", RESULTS.replace("dropout,2,71\n", ""))
    done = project.ledger("import", "study.yaml", "results.csv", code=3)
    assert "arm=dropout seed=2" in done.stdout
    project.ledger("worker", "study/main-imported")
    assert project.states() == ["ok", "ok", "ok", "queued"]
    with project.api.registry.reading() as reader:
        assert claims.claimable(reader, reader.outline.named("study")[0], None, 9) == []
    assert project.api.retry("study", "go on")["requeued"] == 0
    project.api.close("study/main-imported", "the last run is lost")
    assert project.api.gate("study")["verdict"] == "abandoned"


def test_a_fault_leaves_nothing_behind(project, api, imported):
    project.protocol({"main": MAIN | {"gates": {"sound": "all(cells().test.score)"}}})
    before = api.receipt()
    with pytest.raises(BadInput, match="duplicate row"):
        imported(RESULTS + "plain,1,5\n")
    with pytest.raises(BadInput, match=r"cannot judge this file.*WAHR"):
        imported("arm,seed,test.score\nplain,1,WAHR\nplain,2,WAHR\ndropout,1,WAHR\ndropout,2,WAHR")
    assert api.receipt() == before
    assert not list(api.registry.layout.objects.rglob("*"))


def test_every_import_shows_the_others_and_how_its_plan_differs(project, api, imported):
    project.protocol({"main": MAIN})
    worse = RESULTS.replace("71", "65")
    assert imported(worse)["verdict"] == "fail"
    receipt = api.receipt()
    assert not imported(worse)["import"]["changed"]
    assert api.receipt() == receipt

    project.protocol({"main": MAIN | {"gates": {"margin": "all(gain >= 5)"}}}, limits=["New."])
    second = imported(worse + "other,1,0\n", skip_undeclared=True)
    assert (second["stage"], second["verdict"]) == ("main-imported-2", "pass")
    for words in ("main-imported (fail, NOT PRE", ">= 10) -> all(gain >= 5)", "undeclared: line 6"):
        assert words in caveats(second)
    first = api.gate("study/main-imported")
    assert (first["limits"], second["limits"]) == ([], ["New."])
    assert "main-imported-2 (pass, NOT PREREGISTERED)" in caveats(first)


def test_an_import_never_fills_a_frozen_cell(project, api, imported):
    api.freeze(project.path / project.protocol({"main": RUNNABLE | {"blind": True}}))
    assert imported(protocol="study")["verdict"] == "pass"
    assert project.states() == ["queued"] * 4
    frozen = api.gate("study")
    assert (frozen["stage"], frozen["verdict"]) == ("main", "incomplete")
    assert "Other results for main: main-imported (pass, NOT PREREGISTERED)" in caveats(frozen)


def test_a_later_freeze_may_not_quietly_confirm_on_what_was_imported(project, api, imported):
    project.write("test.txt", "held out")
    top = {"inputs": {"test": {"path": "test.txt", "sealed": True}}}
    file = project.path / project.protocol({"main": RUNNABLE | {"opens": ["test"]}}, **top)
    imported()
    with pytest.raises(Refused, match="main-imported used seed 1, 2 and the holdout test"):
        api.freeze(file)
    project.protocol({"main-imported": RUNNABLE | {"let": {"gain": "10"}}})
    with pytest.raises(BadInput, match="kept for `ledger import`"):
        api.freeze(file)
    project.protocol({"main": RUNNABLE | {"seeds": {"seed": [3, 4]}}}, limits=["Frozen."])
    api.freeze(file)
    assert "Frozen after results could be seen: main-imported" in caveats(api.gate("study"))
    assert api.gate("study/main-imported")["limits"] == []


def test_a_stage_reads_the_imported_stage_before_it(project, api, imported):
    screen = {
        "grid": {"rate": [0.1, 0.3]},
        "metrics": ["score"],
        "select": {"rate": {"value": "cells().rate", "order": ["-cells().score"]}},
    }
    confirm = {
        "after": ["screen"],
        "params": {"rate": {"selected": "screen.rate"}},
        "seeds": {"seed": [1, 2]},
        "metrics": ["score"],
        "gates": {
            "holds": 'min(cells().score) >= max(cells(stage="screen").score)',
            "one_revision": "same(cells().revision)",
        },
    }
    project.protocol({"screen": screen, "confirm": confirm})
    results = "seed,rate,score,revision\n1,0.3,8,abc\n2,0.3,7,abc\n"
    with pytest.raises(BadInput, match="--stage screen"):
        imported(results)
    imported("rate,score\n0.1,5\n0.3,7\n", stage="screen")
    with pytest.raises(BadInput, match=r"`rate` is `0.1`, and the stage has `0.3`"):
        imported(results.replace("0.3", "0.1"))
    report = imported(results)
    assert report["verdict"] == "pass"
    assert "Reads screen from study/screen-imported" in caveats(report)
    assert imported(results.replace("7,abc", "7,def"))["verdict"] == "fail"
    assert imported(results.partition("2,")[0])["verdict"] == "incomplete"

    api.export("study", project.outside / "audit")
    assert "NOT PREREGISTERED" in (project.outside / "audit" / "report.html").read_text()
    stages = project.json("verify", project.outside / "audit")["stages"]
    assert [stage["preregistered"] for stage in stages] == [False] * 4
