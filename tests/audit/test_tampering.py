"""Each kind of tampering, in the database and in a bundle whose manifests were redone."""

import pytest
from support.forging import BundleCopy, DatabaseCopy

import ledger
from ledger.errors import VerificationFailed


def caught(copy, fault, receipt=None, *, by_script=True):
    with pytest.raises(VerificationFailed, match=fault):
        copy.verify(receipt)
    if isinstance(copy, BundleCopy) and by_script:
        done = copy.run_script(*(["--receipt", receipt] if receipt else []))
        assert (done.returncode, done.stderr[:7]) == (5, "FAILED:")


def test_storing_the_same_rows_again_is_no_tampering(either_copy, eventful):
    either_copy.store(either_copy.rows().redo())
    assert either_copy.verify(eventful.receipt)["receipt"] == eventful.receipt


def test_edited_row(either_copy):
    rows = either_copy.rows()
    record = rows.last("record")
    record.set(metrics={"score": 99})
    either_copy.store(rows)
    caught(either_copy, rf"Row {record.seq} \(record\) was edited")


def test_edited_row_with_its_hash_redone(either_copy):
    rows = either_copy.rows()
    refusal, links = rows.last("refusal"), [row.link for row in rows]
    refusal.set(reason="nothing much")
    for row, link in zip(rows.redo(), links, strict=True):
        row.link = link
    either_copy.store(rows)
    caught(either_copy, f"chain breaks at row {refusal.seq}")


def test_dropped_row(either_copy):
    rows = either_copy.rows()
    rows.remove(refusal := rows.last("refusal"))
    either_copy.store(rows)
    caught(either_copy, f"where row {refusal.seq} belongs")


def test_reordered_rows(either_copy):
    rows = either_copy.rows()
    one, other = rows.all("record")[:2]
    rows[one.seq - 1], rows[other.seq - 1] = other, one
    one.seq, other.seq = other.seq, one.seq
    either_copy.store(rows)
    caught(either_copy, f"chain breaks at row {other.seq}")


def test_added_row(either_copy):
    rows, links = either_copy.rows(), [row.link for row in either_copy.rows()]
    rows.insert(-1, rows.last("note").copy(text="backdated"))
    rows.redo()[-1].link = links[-1]
    either_copy.store(rows)
    caught(either_copy, f"chain breaks at row {len(rows)}")


def test_row_added_before_the_first(database_copy):
    rows = database_copy.rows()
    smuggled = rows.last("note").copy()
    smuggled.seq = 0
    database_copy.store([smuggled, *rows])
    caught(database_copy, "Row 0 stands where row 1 belongs")


def test_truncated_chain(either_copy, eventful):
    either_copy.store(either_copy.rows()[:-1])
    caught(either_copy, "cut short", eventful.receipt)


def test_rebuilt_chain(database_copy, eventful, tmp_path):
    rows = database_copy.rows()
    rows.remove(rows.last("refusal"))
    database_copy.store(rows.redo())
    database_copy.reindex()
    with ledger.open(database_copy.path) as forged:
        forged.export("study", tmp_path / "forged")
    for copy in (database_copy, BundleCopy(tmp_path / "forged", tmp_path / "copy")):
        assert copy.verify(eventful.frozen)["verified"]  # what came before it still stands
        caught(copy, "cut short", eventful.receipt)
        caught(copy, "was rewritten", f"{len(rows)}:{eventful.receipt[-64:]}")


def test_forged_verdict_with_all_hashes_redone(either_copy):
    rows = either_copy.rows()
    verdict = rows.last("verdict")
    gates = [gate | {"passed": True} for gate in verdict.body["gates"]]
    verdict.set(verdict="pass", outcome="adopt", gates=gates)
    either_copy.store(rows.redo())
    fault = f'Row {verdict.seq} .* verdict is stored as "pass", but works out as "fail"'
    caught(either_copy, fault, by_script=False)


@pytest.mark.parametrize(
    ("column", "value"),
    [("kind", "note"), ("kind", "~record"), ("cell", 0), ("stage", None), ("protocol", "sequel")],
)
def test_refiled_row(either_copy, column, value):
    rows = either_copy.rows()
    setattr(rows.last("record"), column, value)
    either_copy.store(rows)
    caught(either_copy, r"[Rr]ows? (\d+|of study/confirm are withheld)", by_script=False)


@pytest.mark.parametrize(
    ("text", "what"),
    [
        ("def main(cell):\n    rate", "train.py in a code snapshot"),
        ('{"files":{"src', "object"),
        ("The prose of the study", "prose"),
        ('"seed": [11, 12, 13]', "protocol file"),
    ],
)
def test_changed_snapshot_prose_or_protocol_file(either_copy, text, what):
    path = either_copy.object_with(text)
    either_copy.overwrite(path, path.read_bytes() + b" ")
    caught(either_copy, f"{what}.* was altered")


@pytest.mark.parametrize("name", ["artifacts/notes.txt", "log.txt", "curve.jsonl"])
def test_changed_artifact_log_or_curve(either_copy, name):
    path = min(either_copy.files.glob(f"attempts/*/*/{name}"))
    either_copy.overwrite(path, path.read_bytes().swapcase())
    caught(either_copy, rf"{name}, the \w+ of row \d+, was altered")


def test_removed_log(either_copy):
    min(either_copy.files.glob("attempts/*/*/log.txt")).unlink()
    either_copy.cover_up()
    caught(either_copy, r"the log of row \d+, is missing")


@pytest.mark.parametrize("name", ["records.csv", "report.html", "table.md", "verify.py"])
def test_changed_csv_report_or_script(bundle_copy, name):
    path = bundle_copy.path / name
    path.write_bytes(path.read_bytes() + b"\n")
    caught(bundle_copy, f"{name} was altered: its hash")
    bundle_copy.cover_up()
    caught(bundle_copy, f"{name} was altered: the chain gives another", by_script=False)


def test_changed_report_blamed_on_another_version_is_named_as_unchecked(bundle_copy):
    bundle_copy.say(program="0.0.1")
    assert "NOT CHECKED" not in str(bundle_copy.verify()["remarks"])
    bundle_copy.overwrite(bundle_copy.path / "report.html", b"<p>It passed.")
    assert "NOT CHECKED against the chain: report.html." in bundle_copy.verify()["remarks"][-1]


@pytest.mark.parametrize("name", ["results.html", "data/results.csv"])
def test_added_file(bundle_copy, name):
    (bundle_copy.path / name).write_text("It passed.")
    caught(bundle_copy, f"{name} was added")
    bundle_copy.cover_up()
    caught(bundle_copy, f"{name} was added", by_script=False)


def test_withheld_row(bundle_copy):
    rows = bundle_copy.rows()
    rows.last("refusal").withhold()
    bundle_copy.store(rows)
    caught(bundle_copy, "belongs to study, but was withheld")


def test_withheld_failure_that_the_protocol_follows(bundle_copy):
    rows = bundle_copy.rows()
    for row in rows:
        if row.protocol == "study":
            row.withhold()
    bundle_copy.store(rows)
    bundle_copy.say(name="sequel", protocols=["sequel"])
    caught(bundle_copy, "sequel follows study, which was withheld", by_script=False)


def test_verdict_passed_off_as_blind(bundle_copy):
    rows = bundle_copy.rows()
    rows.last("verdict").kind = "~verdict"
    bundle_copy.store(rows)
    caught(bundle_copy, "may not be withheld", by_script=False)


def test_dropped_trigger(database_copy):
    with ledger.open(database_copy.path) as opened_before:
        database_copy.sql("DROP TRIGGER entries_never_change")
        with pytest.raises(VerificationFailed, match="trigger entries_never_change"):
            opened_before.verify()
    caught(database_copy, "trigger entries_never_change")


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM queue WHERE cell = 1",
        "UPDATE queue SET spent = 9",
        "UPDATE queue SET claim = 1",
        "UPDATE tallies SET ok = ok + 1",
    ],
)
def test_edited_queue_index(database_copy, statement):
    database_copy.sql(statement)
    caught(database_copy, "ledger reindex")
    database_copy.reindex()
    assert database_copy.verify()["verified"]


def test_a_tampered_ledger_gives_no_bundle(eventful, tmp_path):
    copy = DatabaseCopy(eventful.folder, tmp_path / ".ledger")
    rows = copy.rows()
    rows.last("verdict").set(verdict="pass")
    copy.store(rows.redo())
    with ledger.open(copy.path) as forged, pytest.raises(VerificationFailed, match="works out as"):
        forged.export("study", tmp_path / "bundle")
    assert list(tmp_path.iterdir()) == [copy.path]


def test_the_command_names_the_fault_and_exits_5(bundle_copy, project):
    (bundle_copy.path / "records.csv").write_text("")
    done = project.ledger("verify", bundle_copy.path, "--json", code=5)
    assert "records.csv was altered" in done.stderr
    assert done.stdout.startswith('{"verified": false, "fault": "records.csv was altered')
