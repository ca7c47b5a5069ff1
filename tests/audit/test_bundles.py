"""What a bundle holds and withholds, how it is written, and that a stranger's does no harm."""

import errno
import json
import os
import shutil
import stat
import zipfile

import bagit
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.forging import BundleCopy, read

import ledger
from ledger.api.auditing import verify_at
from ledger.audit import bag, standalone
from ledger.audit.bundle import open_bundle
from ledger.audit.evidence import Evidence
from ledger.errors import BadInput, VerificationFailed
from ledger.store.chain import Receipt


def test_the_bagit_package_validates_it(eventful):
    assert bagit.Bag(str(eventful.bundle)).validate()


def test_it_holds_the_lineage_with_its_failure_and_refusal(eventful):
    found = verify_at(eventful.bundle)
    assert [(each["stage"], each["verdict"]) for each in found["stages"]] == [
        ("study/screen", "complete"),
        ("study/confirm", "fail"),
        ("sequel/again", "incomplete"),
    ]
    history = eventful.project.api.history(everything=True)
    own = [(row["id"], row["body"]["kind"]) for row in history if row["protocol"] != "private"]
    with open_bundle(eventful.bundle) as evidence:
        assert [(entry.id, entry.kind) for entry in evidence.rows()] == own
    assert found["checked"]["of_other_protocols"] == len(history) - len(own) > 0


def test_a_receipt_tells_what_was_frozen_and_not_yet_started(either_copy, eventful):
    def progress(receipt):
        stages = either_copy.verify(receipt)["at_receipt"]["stages"]
        return [stages[name] for name in ("study/screen", "study/confirm", "sequel/again")]

    def at(row):
        return f"{row.seq}:{row.link.hex()}"

    rows, waiting, absent = either_copy.rows(), "frozen, not started", "not yet frozen"
    assert progress(at(rows.all("protocol")[0])) == ["changed since", absent, absent]
    assert progress(eventful.frozen) == [waiting, waiting, absent]
    assert progress(at(rows.last("claim"))) == ["concluded", "started", absent]


def test_nothing_secret_leaves(eventful, tmp_path):
    eventful.project.api.export("study", tmp_path / "all", all_artifacts=True)
    everything = b"".join(read(tmp_path / "all").values())
    kept_here = b"".join(read(eventful.project.path).values())
    for secret in (
        b"the-sealed-labels",
        b"PASSWORD=in-the-project",
        b"unrelated-result",
        b"TRACKER_API_KEY=0123456789abcdef",
    ):
        assert secret in kept_here
        assert secret not in everything
    assert b"from-the-environment" not in everything
    assert b"private" not in (tmp_path / "all/data/chain.tsv").read_bytes()
    artifacts = {path.name for path in (tmp_path / "all").glob("data/attempts/*/*/artifacts/*")}
    assert artifacts == {"notes.txt", "weights.bin"}
    remarks = " ".join(verify_at(tmp_path / "all")["remarks"])
    for named in ("artifacts/.env", "log.txt", "100%.txt", "spare-labels.txt"):
        assert named in remarks


def test_large_artifacts_go_by_hash_and_may_be_deleted(eventful, database_copy):
    assert [path.name for path in eventful.bundle.glob("**/artifacts/*")] == ["notes.txt"]
    assert "By hash only, 2 artifacts" in eventful.exported["remarks"][-1]
    next(database_copy.path.glob("**/weights.bin")).unlink()
    assert database_copy.verify()["remarks"] == ["No longer on disk, so not checked: 1 artifact."]


def test_a_lost_log_does_not_stop_an_export_and_is_named(database_copy, tmp_path):
    log = min(database_copy.path.glob("attempts/*/0/log.txt"))
    log.unlink()
    with ledger.open(database_copy.path) as opened:
        opened.export("study", tmp_path / "bundle")
    # The sealed folder is not beside this copy of the ledger, and its files are known all the same.
    assert b"the-sealed-labels" not in b"".join(read(tmp_path / "bundle").values())
    lost = f"(no longer on the author's disk): {log.relative_to(database_copy.path)}"
    assert lost in str(verify_at(tmp_path / "bundle")["remarks"])


def test_the_same_ledger_gives_the_same_bytes(eventful, database_copy, project):
    shutil.copytree(eventful.project.path / "holdout", database_copy.path.parent / "holdout")
    for path in database_copy.path.rglob("*"):
        os.utime(path, (10**9, 10**9), follow_symlinks=False)
    elsewhere = {"LEDGER_DIR": str(database_copy.path), "TZ": "Asia/Tokyo", "PYTHONHASHSEED": "5"}
    project.ledger("export", "study", "there.zip", env=elsewhere)
    eventful.project.api.export("study", project.path / "here.zip")
    assert (project.path / "here.zip").read_bytes() == (project.path / "there.zip").read_bytes()
    shutil.unpack_archive(project.path / "there.zip", project.outside)
    assert read(project.outside / "study-audit") == read(eventful.bundle)
    said = project.ledger("verify", "there.zip", "--receipt", eventful.frozen).stdout
    assert "study/confirm  frozen, not started" in said


def test_evidence_is_alike_from_a_ledger_and_a_bundle_and_can_look_back(eventful):
    registry = eventful.project.api.registry
    live = Evidence.of_ledger(registry, "study")
    with open_bundle(eventful.bundle) as exported:
        assert live.receipt == exported.receipt
        for ours, theirs in zip(live.outline.stages, exported.outline.stages, strict=True):
            assert repr(live.cells(ours).cells) == repr(exported.cells(theirs).cells)
    earlier = Evidence.of_ledger(registry, "study", Receipt.parse(eventful.frozen))
    assert [earlier.cells(each).counts()["queued"] for each in earlier.outline.stages] == [4, 0]


def test_parquet_is_written_on_request_and_checked(eventful, tmp_path):
    eventful.project.api.export("study", tmp_path / "first", parquet=True)
    copy = BundleCopy(tmp_path / "first", tmp_path / "copy")
    assert "NOT CHECKED" not in str(copy.verify()["remarks"])
    copy.overwrite(copy.path / "records.parquet", b"PAR1")
    with pytest.raises(VerificationFailed, match=r"records\.parquet was altered"):
        copy.verify()


@pytest.mark.parametrize("name", ["thesis", "thesis/draft.txt", "paper.zip"])
def test_an_export_overwrites_nothing(eventful, tmp_path, name):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis/draft.txt").write_text("mine")
    (tmp_path / "paper.zip").write_text("mine")
    with pytest.raises(BadInput, match="already exists"):
        eventful.project.api.export("study", tmp_path / name)
    assert read(tmp_path) == {"paper.zip": b"mine", "thesis/draft.txt": b"mine"}


@pytest.mark.parametrize(("name", "file"), [("out", "out/mine"), ("out.zip", "out.zip")])
def test_nor_what_appears_meanwhile(eventful, tmp_path, monkeypatch, name, file):
    def seal(self, identifier, seal=bag.Bag.seal):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text("mine")
        seal(self, identifier)

    monkeypatch.setattr(bag.Bag, "seal", seal)
    with pytest.raises(BadInput, match="already exists"):
        eventful.project.api.export("study", tmp_path / name)
    assert read(tmp_path) == {file: b"mine"}


def test_a_failed_export_leaves_nothing_and_clears_up_after_a_killed_one(
    eventful, tmp_path, monkeypatch
):
    def full(*_):
        raise OSError(errno.ENOSPC, "full")

    (tmp_path / ".ledger-export-killed").mkdir()
    (tmp_path / ".ledger-export-killed/CACHEDIR.TAG").write_text("Signature")
    monkeypatch.setattr(bag.Bag, "seal", full)
    with pytest.raises(OSError, match="full"):
        eventful.project.api.export("study", tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def test_a_blind_study_at_work_exports_without_its_metrics(project):
    body = """
        score = 7000.125 + cell.params["seed"]
        print(score, flush=True)
        cell.report(1, score=score)
        Path("score.txt").write_text(str(score))
        if cell.params["seed"] == 2:
            raise RuntimeError(score)
        if cell.params["seed"] == 3:
            (OUTSIDE / "running").write_text("yes")
            time.sleep(100)
        return {"score": score}
    """
    file = project.study(body, blind=True, retries=0, gates={"high": "min(cells().score) > 0"})
    project.ledger("freeze", file)
    worker = project.start("worker", "--jobs", "1")
    project.mark("running")
    project.api.collect()
    assert project.api.verify()["stages"][0]["verdict"] == "incomplete"
    (project.path / "bundle").mkdir()  # an empty folder will do
    project.api.export("study", project.path / "bundle")
    project.api.export("study", project.path / "bundle.zip")
    assert project.api.drift("study") == []  # neither passes for new code
    files = read(project.path / "bundle")
    assert not [name for name in files if name.startswith("data/attempts")]
    assert not [name for name in files if b"7001.1" in files[name] or b"7002.1" in files[name]]
    (record,) = project.rows("record")
    assert (
        b'"salt"' not in files["data/chain.tsv"]
        and record["id"].encode() in files["data/chain.tsv"]
    )
    assert "study/main is still blind: 3 rows" in verify_at(project.path / "bundle")["remarks"][0]
    copy = BundleCopy(project.path / "bundle", project.outside / "copy")
    assert "NOT CHECKED: 3 rows withheld as blind" in copy.run_script().stdout

    worker.terminate()
    worker.wait()
    project.api.close("study", "out of time")
    done = project.api.export("study", project.outside / "abandoned")
    assert (done["stages"][0]["verdict"], done["remarks"]) == ("abandoned", [])
    assert b"7001.125" in read(project.outside / "abandoned")["records.csv"]
    assert len(project.rows("record")[0]["body"]["salt"]) == 24


@settings(
    max_examples=120,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.data())
def test_any_one_changed_byte_is_caught(bundle_copy, data):
    files = read(bundle_copy.path)
    path = bundle_copy.path / data.draw(st.sampled_from([name for name in files if files[name]]))
    original = path.read_bytes()
    changed = bytearray(original)
    changed[data.draw(st.integers(0, len(changed) - 1))] ^= data.draw(st.integers(1, 255))
    path.write_bytes(changed)
    try:
        with pytest.raises(VerificationFailed):
            bundle_copy.verify()
        with pytest.raises(ValueError):
            standalone.verify(bundle_copy.path, None)
    finally:
        path.write_bytes(original)


def test_every_byte_of_the_manifest_that_nothing_lists_counts(tmp_path):
    small = bag.Bag(tmp_path)
    small.add("data/one", [b"1"])
    small.seal("id")
    last = tmp_path / "tagmanifest-sha256.txt"
    original = last.read_bytes()
    for place in range(len(original)):
        last.write_bytes(original[:place] + bytes([original[place] ^ 32]) + original[place + 1 :])
        with pytest.raises(VerificationFailed):
            bag.checked_hashes(tmp_path)


def test_a_damaged_zip_is_caught_or_gives_the_same_files(tmp_path):
    small = bag.Bag(tmp_path / "bag")
    small.add("data/one", [b"1" * 99])
    small.zip_to(tmp_path / "bag.zip", "top")
    original = (tmp_path / "bag.zip").read_bytes()
    for place in range(len(original)):
        for bits in (1, 128):
            changed = bytearray(original)
            changed[place] ^= bits
            (tmp_path / "bag.zip").write_bytes(changed)
            (into := tmp_path / f"{place}-{bits}").mkdir()
            try:
                assert read(bag.unzip(tmp_path / "bag.zip", into)) in (read(small.folder), {})
            except (VerificationFailed, BadInput):
                continue


def test_a_file_managers_litter_and_zip_do_not_matter(bundle_copy, tmp_path):
    (bundle_copy.path / ".DS_Store").write_text("icons")
    (bundle_copy.path / "data/._chain.tsv").write_text("attributes")
    assert bundle_copy.run_script().returncode == 0
    for inside in (bundle_copy.path, None):
        base = None if inside else bundle_copy.path.name
        archive = shutil.make_archive(tmp_path / "again", "zip", inside or tmp_path, base)
        assert verify_at(archive)["verified"]


@pytest.mark.parametrize(
    ("names", "mode"),
    [
        (["../escaped"], stat.S_IFREG),
        (["top/../../escaped"], stat.S_IFREG),
        (["{tmp}/escaped"], stat.S_IFREG),
        (["top/link"], stat.S_IFLNK),
        (["top/file", "top/file/below"], stat.S_IFREG),
        (["top/" + "long" * 99], stat.S_IFREG),
    ],
)
def test_no_path_leaves_a_zip(tmp_path, names, mode):
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as zipped:
        for name in names:
            member = zipfile.ZipInfo(name.format(tmp=tmp_path))
            member.external_attr = mode << 16
            zipped.writestr(member, "..")
    (tmp_path / "into").mkdir()
    with pytest.raises(VerificationFailed):
        bag.unzip(tmp_path / "bad.zip", tmp_path / "into")
    assert {path.name for path in tmp_path.iterdir()} == {"bad.zip", "into"}


def test_a_zip_that_would_fill_the_disk_is_not_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w") as zipped:
        zipped.writestr("top/zeros", "0")
        zipped.getinfo("top/zeros").file_size = 2**60
    with pytest.raises(BadInput, match="over half the room"):
        verify_at(tmp_path / "bomb.zip")


@pytest.mark.parametrize(
    "make", [lambda path, real: path.symlink_to(real), lambda path, _: os.mkfifo(path)]
)
def test_no_link_or_pipe_is_read(bundle_copy, tmp_path, make):
    path = bundle_copy.path / "report.html"
    make(path, path.rename(tmp_path / "report.html"))
    with pytest.raises(VerificationFailed, match="is a link or a device"):
        bundle_copy.verify()
    assert bundle_copy.run_script().returncode == 5


def test_a_sound_ledger_inside_a_bundle_is_not_verified_in_its_stead(eventful, bundle_copy):
    shutil.copytree(eventful.folder, bundle_copy.path / ".ledger", symlinks=True)
    with pytest.raises(VerificationFailed):
        bundle_copy.verify()


def test_what_is_no_bundle_or_a_newer_one_is_bad_input(bundle_copy, tmp_path):
    with pytest.raises(BadInput, match=r"neither a bundle nor a ledger\. Did you mean .*bundle"):
        verify_at(tmp_path)
    with pytest.raises(BadInput, match="is not a receipt"):
        bundle_copy.verify("12:abc")
    assert json.loads((bundle_copy.files / "bundle.json").read_text())["format"] == 1
    bundle_copy.say(format=2)
    with pytest.raises(BadInput, match="Upgrade"):
        bundle_copy.verify()
