"""Chains with every hash redone, which the registry could not have written: no receipt needed."""

import pytest

from ledger.errors import VerificationFailed

FORGERIES = {}


def forgery(fault):
    def register(forge):
        FORGERIES[forge.__name__] = (forge, fault)

    return register


def drop(rows, *dropped):
    for row in dropped:
        rows.remove(row)


def respecify(stage, **keys):
    stage.set(spec=stage.body["spec"] | keys)


def freeze_again(rows, stage, **fields):
    """A new version of a stage of `study`, at the chain's end."""
    new, header = stage.copy(**fields), rows.last("protocol")
    new.seq, new.hash = 10_000, b"\1" * 32
    seeds = rows.last("seeds", stage=stage.hash.hex()).copy(stage=new.hash.hex())
    seeds.stage = new.seq
    listed = [new.hash.hex() if id == stage.hash.hex() else id for id in header.body["stages"]]
    rows += [new, seeds, header.copy(version=3, stages=listed)]


@forgery("gates.0.* is stored as .* but works out as")
def better_metric_under_the_old_verdict(rows):
    rows.last("record").set(metrics={"score": 15.001})


@forgery("has the state ok, but its metrics make it nonfinite")
def divergence_called_ok(rows):
    rows.last("record", state="nonfinite").set(state="ok")


@forgery("does not match its attempt's outcome")
def timeout_given_metrics(rows):
    rows.last("record", state="timeout").set(state="ok", metrics={"score": 0})


@forgery("leaves out the declared metric score")
def metric_left_out(rows):
    rows.last("record").set(metrics={})


@forgery(r"\(selection of study\) does not follow from the records")
def other_candidate_selected(rows):
    selection = rows.last("selection")
    selection.set(groups=[group | {"value": 1} for group in selection.body["groups"]])


@forgery("comes before a selection")
def selection_dropped(rows):
    drop(rows, rows.last("selection"))


@forgery("caveats is stored as")
def caveats_dropped(rows):
    rows.all("verdict")[0].set(caveats=[])


@forgery("neighbours is stored as")
def shared_runner_hidden(rows):
    rows.last("verdict").set(neighbours=[])


@forgery(r"\(seeds of study\) does not follow from the frozen plan")
def other_seeds(rows):
    rows.last("seeds").set(seeds={"seed": [11, 12, 14]})


@forgery("params.seed is stored as 13.0, but works out as 13")
def cell_off_the_plan(rows):
    rows.last("cell").set(params={"rate": 2, "seed": 13.0})


@forgery("sequel/again lacks cells that it plans")
def cell_dropped(rows):
    drop(rows, rows.last("cell", "sequel"))


@forgery("is not the next cell")
def cell_added(rows):
    rows.after(cell := rows.last("cell"), cell.copy(index=3))


@forgery("does not come from an attempt")
def second_record(rows):
    rows.after(record := rows.last("record"), record.copy(metrics={"score": 99}))


@forgery("where the record of the attempt before it belongs")
def record_dropped(rows):
    drop(rows, rows.last("record"))


@forgery("belongs to no open claim")
def second_attempt_in_one_claim(rows):
    rows.after(rows.last("record"), rows.last("attempt").copy(outcome="crashed"))


@forgery("requeues cell 0, which had not failed")
def crash_dropped(rows):
    drop(rows, rows.last("attempt", outcome="crashed"))


@forgery("claims cell 0, which is already failed")
def retry_dropped(rows):
    drop(rows, rows.last("retry"))


@forgery("claims cell 1, which is already ok")
def recorded_cell_claimed_again(rows):
    rows.after(retry := rows.last("retry"), rows.all("claim")[0].copy(cells=[1], time=0))
    assert retry.stage == rows.all("claim")[0].stage


@forgery("misstates which of its cells are unaccounted")
def dead_claim_that_hides_its_cells(rows):
    drop(rows, rows.last("attempt"), rows.last("record"))
    rows.last("end").set(closed=False)


@forgery("misstates the sealed inputs")
def holdout_opened_quietly(rows):
    rows.last("claim").set(opens={})


@forgery("puts study/confirm to work, though it is fail")
def claim_after_the_verdict(rows):
    rows.append(rows.last("claim").copy(time=0))


@forgery("concludes study/confirm, which is incomplete")
def verdict_without_the_worst_cell(rows):
    drop(rows, rows.last("attempt"), rows.last("record"))


@forgery("study/confirm lacks its verdict")
def verdict_dropped(rows):
    drop(rows, rows.last("verdict"))


@forgery("abandons study/confirm, which was complete")
def failure_passed_off_as_abandoned(rows):
    verdict = rows.last("verdict")
    close = rows.last("note").copy(kind="close", stages=[verdict.body["stage"]], whole=False)
    close.kind = "close"
    rows[rows.index(verdict)] = close


@forgery("comes after the verdict of study/confirm")
def second_verdict(rows):
    rows.append(rows.last("verdict").copy(time=0))


@forgery("supersedes or drops study/confirm, which was finished")
def failed_stage_superseded(rows):
    freeze_again(rows, stage := rows.last("stage"), supersedes=stage.hash.hex())


@forgery("changes what the protocol says of study/screen")
def question_changed_afterwards(rows):
    rows.append(rows.last("protocol").copy(version=3, question="Did it fail?"))


@forgery("moves study/screen")
def failed_stage_moved_from_last_place(rows):
    header = rows.last("protocol")
    rows.append(header.copy(version=3, stages=header.body["stages"][::-1]))


@forgery("hides what study/screen supersedes")
def first_version_hidden(rows):
    rows.all("stage")[1].set(supersedes=None)


@forgery("hides that sequel/again reuses the seeds or holdout of study/confirm")
def seeds_reused_quietly(rows):
    respecify(rows.last("stage", "sequel"), seeds=[["seed", [11, 22]]])
    rows.last("seeds", "sequel").set(seeds={"seed": [11, 22]})


@forgery("more than a stage may")
def plan_too_large_to_expand(rows):
    respecify(rows.last("stage"), seeds=[["seed", {"range": 10**15}]])


@forgery("names a file outside its own folder")
def artifact_elsewhere(rows):
    rows.last("note").set(artifacts={"../../../x": {"sha256": "0" * 64, "size": 1}})


@forgery(r"\(claim of study\) is malformed")
def field_of_the_wrong_type(rows):
    rows.last("claim").set(cells=7)


@forgery("its body is not canonical JSON")
def one_body_spread_over_two_rows(rows):
    note = rows.last("note")
    rows.append(rest := note.copy())
    note.text, rest.text = note.text[:-1] + b',"more":[{}', b"{}]},{}"


@pytest.mark.parametrize("name", FORGERIES)
def test_forgery(either_copy, name):
    forge, fault = FORGERIES[name]
    rows = either_copy.rows()
    forge(rows)
    either_copy.store(rows.redo())
    with pytest.raises(VerificationFailed, match=fault):
        either_copy.verify()


def test_a_bound_may_differ_in_its_last_digits_as_scipy_versions_do(database_copy):
    rows = database_copy.rows()
    verdict = rows.last("verdict")
    (gate,) = verdict.body["gates"]
    verdict.set(gates=[gate | {"value": gate["value"] * (1 + 1e-14)}])
    database_copy.store(rows.redo())
    assert database_copy.verify()["verified"]
