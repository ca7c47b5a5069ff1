import hashlib
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ledger.canonical import digest
from ledger.errors import BadInput, VerificationFailed
from ledger.provenance.hashes import HashCache
from ledger.provenance.inputs import Watched, identify


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def settle():
    """Outwait the clock tick in which a file could change without a trace."""
    time.sleep(0.07)


def test_an_altered_or_missing_object_is_caught_and_can_be_put_again(objects):
    sha = objects.put(b"code")
    assert objects.path(sha) == objects.folder / sha[:2] / sha256(b"code")[2:]
    objects.path(sha).unlink()
    with pytest.raises(VerificationFailed, match="is missing"):
        objects.get(sha)
    objects.path(sha).write_bytes(b"coda")
    with pytest.raises(VerificationFailed, match="was altered"):
        objects.get(sha)
    assert objects.get(objects.put(b"code")) == b"code"


def test_only_a_hash_names_an_object(objects):
    with pytest.raises(VerificationFailed, match="not a SHA-256"):
        objects.path("../hashes")


def test_objects_are_read_only_and_honour_the_umask(objects):
    before = os.umask(0o007)
    try:
        path = objects.path(objects.put(b"code"))
    finally:
        os.umask(before)
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o440, 0o770)


def test_concurrent_writers(objects):
    contents = [b"%d" % number for number in range(70)]
    with ThreadPoolExecutor(3) as pool:
        batches = list(pool.map(objects.put_many, [[[data] for data in contents]] * 3))
    assert [[objects.get(sha) for sha, _ in batch] for batch in batches] == [contents] * 3
    assert sum(path.is_file() for path in objects.folder.rglob("*")) == 70


def test_failed_and_killed_writers_leave_no_drafts(objects):
    def failing():
        yield b"half"
        raise OSError("disk full")

    objects.folder.mkdir()
    for name in ("incoming-killed", "incoming-live"):
        (objects.folder / name).touch()
    os.utime(objects.folder / "incoming-killed", (0, 0))
    with pytest.raises(OSError, match="disk full"):
        objects.put_many([[b"whole"], failing()])
    assert os.listdir(objects.folder) == ["incoming-live"]


def test_a_saved_hash_lasts_until_the_file_changes(project, cache, reads):
    file = project.write("x", text="one").path / "x"
    settle()
    with cache:
        assert identify(file, cache) == {"sha256": sha256(b"one"), "size": 3, "files": 1}
    saved = cache.file.stat().st_ino
    with HashCache(cache.file) as again:
        assert identify(file, again)["sha256"] == sha256(b"one")
    assert (reads, cache.file.stat().st_ino) == (["x"], saved)

    before = file.stat()
    file.write_text("two")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert identify(file, again)["sha256"] == sha256(b"two")


def test_a_file_written_in_this_clock_tick_is_not_remembered(project, cache, reads, monkeypatch):
    file = project.write("x").path / "x"
    monkeypatch.setattr(time, "time_ns", lambda: file.stat().st_ctime_ns + 1000)
    watched = Watched(file, cache)
    assert watched.sha256() == watched.sha256()
    assert reads == ["x", "x"]


def test_two_savers_keep_each_others_hashes(project, cache, reads):
    project.write("a/x", "b/y")
    settle()
    with cache, HashCache(cache.file) as other:
        identify(project.path / "a", cache)
        identify(project.path / "b", other)
    for name in "ab":
        identify(project.path / name, HashCache(cache.file))
    assert reads == ["x", "y"]


def test_a_damaged_or_unwritable_cache_is_harmless(project, cache):
    file = project.write("x").path / "x"
    settle()
    with cache:
        expected = identify(file, cache)
    good = cache.file.read_bytes()
    for damaged in (b"", good[:9], good.replace(expected["sha256"].encode(), b"0" * 64)):
        cache.file.write_bytes(damaged)
        assert identify(file, HashCache(cache.file)) == expected
    for place in (project.path, file / "hashes"):
        with HashCache(place) as unwritable:
            assert identify(file, unwritable) == expected


def test_a_folder_is_its_names_and_contents(project, cache):
    project.write("data/a", "data/b/c", "outside", text="1").link("data/d", "../outside")
    project.write("data/.DS_Store", "data/.git/index")
    expected = digest(dict.fromkeys(["a", "b/c", "d"], sha256(b"1")))
    assert identify(project.path / "data", cache) == {"sha256": expected, "size": 3, "files": 3}
    copy = shutil.copytree(project.path / "data", project.path / "copy")
    assert identify(copy, cache)["sha256"] == expected


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (shutil.rmtree, "Cannot read the input .*data: No such file"),
        (lambda data: (data / "x").symlink_to("nowhere"), "data/x: No such file"),
        (lambda data: (data / "x").symlink_to("."), "leads back"),
        (lambda data: (data / "x").symlink_to(".."), "leads back"),
        (lambda data: os.mkfifo(data / "x"), "is a pipe"),
    ],
)
def test_inputs_that_cannot_be_hashed(project, cache, spoil, message):
    spoil(project.write("data/a").path / "data")
    with pytest.raises(BadInput, match=message):
        identify(project.path / "data", cache)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: (data / "deep/b").write_text("DATA/DEEP/B"),
        lambda data: (data / "deep/new").touch(),
        lambda data: (data / "deep/b").unlink(),
        lambda data: (data / "a").rename(data / "z"),
    ],
)
def test_a_watched_input_reads_nothing_until_it_changes(project, cache, reads, change):
    data = project.write("data/a", "data/deep/b").path / "data"
    settle()
    watched = Watched(data, cache)
    before = watched.sha256()
    assert (watched.sha256(), sorted(reads)) == (before, ["a", "b"])
    change(data)
    assert before != watched.sha256() == identify(data, cache)["sha256"]
