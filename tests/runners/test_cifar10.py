"""Every format gives the same arrays, and anything else a clear error."""

import fractions
import pickle
import shutil
import struct

import numpy as np
import pytest
from PIL import Image
from support.cifar_files import examples, write_batch, write_classes, write_training_batches

from ledger.cell import Cell
from ledger.runners.datasets import cifar10

TRAIN, TEST = examples(30), examples(10, seed=1)


def official(folder, suffix=""):
    write_batch(folder / f"test_batch{suffix}", TEST)
    return write_training_batches(folder, TRAIN, suffix)


def assert_holds_both_parts(path):
    for part, expected in (("train", TRAIN), ("test", TEST)):
        source = cifar10.read(path, part)
        assert (source.examples.sha256(), source.lossy) == (expected.sha256(), False)


@pytest.mark.parametrize(("name", "suffix"), [("py", ""), ("bin", ".bin")])
def test_official_files_unpacked_or_packed(tmp_path, name, suffix):
    folder = official(tmp_path / "data" / f"cifar-10-batches-{name}", suffix)
    shutil.make_archive(tmp_path / "cifar", "gztar", folder.parent)
    for path in (folder, folder.parent, tmp_path / "cifar.tar.gz"):
        assert_holds_both_parts(path)
    alone = cifar10.read(folder / f"test_batch{suffix}", "test")
    assert alone.examples.sha256() == TEST.sha256()


def test_a_pickle_as_python_2_wrote_it(tmp_path):
    def text(data):
        return b"T" + struct.pack("<I", len(data)) + data

    pixels = TEST.images[3].transpose(2, 0, 1).tobytes()
    (tmp_path / "test_batch").write_bytes(
        b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b"
        b"\x87R(K\x01K\x01M\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNN"
        b"J\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89" + text(pixels) + b"tbU\x06labels]K\x03au."
    )
    assert cifar10.read(tmp_path, "test").examples.sha256() == TEST[3:4].sha256()


@pytest.mark.parametrize(
    "names", [cifar10.CLASS_NAMES, [name.title() for name in cifar10.CLASS_NAMES], "0123456789"]
)
def test_class_folders_are_dealt_out_evenly(tmp_path, names):
    write_classes(tmp_path / "train", TRAIN, ".PNG", names)
    write_classes(tmp_path / "test", TEST, ".png", names)
    for litter in (".DS_Store", f"{names[0]}/._0000.png", f"{names[0]}/Thumbs.db"):
        (tmp_path / "train" / litter).write_text("not an image")
    assert_holds_both_parts(tmp_path)


def test_jpeg_is_marked_lossy(tmp_path):
    source = cifar10.read(write_classes(tmp_path, TRAIN, ".jpg"), "train")
    assert source.lossy
    assert np.array_equal(source.examples.labels, TRAIN.labels)


def test_the_split_takes_the_first_and_the_last():
    for size, end in ((None, 20), (7, 7)):
        training, validation = cifar10.split(TRAIN, size, 10)
        assert training.sha256() == TRAIN[:end].sha256()
        assert validation.sha256() == TRAIN[20:].sha256()
    for sizes in ((21, 10), (None, 30)):
        with pytest.raises(ValueError, match="30 images are too few"):
            cifar10.split(TRAIN, *sizes)


@pytest.mark.parametrize("suffix", ["", ".bin"])
def test_damaged_batches_are_named(tmp_path, suffix):
    batch = official(tmp_path, suffix) / f"data_batch_3{suffix}"
    for data in (batch.read_bytes()[:-9], b"", b"<html>Not found</html>"):
        batch.write_bytes(data)
        with pytest.raises(ValueError, match=r"data_batch_3.* is not a whole CIFAR-10 batch"):
            cifar10.read(tmp_path, "train")
    batch.unlink()
    with pytest.raises(FileNotFoundError, match="lacks data_batch_3"):
        cifar10.read(tmp_path, "train")


def test_a_pickle_may_hold_only_arrays(tmp_path):
    (tmp_path / "test_batch").write_bytes(pickle.dumps({"labels": fractions.Fraction(1, 2)}))
    with pytest.raises(ValueError, match=r"it asks for fractions\.Fraction"):
        cifar10.read(tmp_path, "test")


def test_one_part_never_stands_in_for_the_other(tmp_path):
    official(tmp_path)
    for name, part in (("test_batch", "train"), ("data_batch_1", "test")):
        with pytest.raises(ValueError, match=f"does not hold the {part} images"):
            cifar10.read(tmp_path / name, part)
    with pytest.raises(LookupError, match="cifar10_test"):
        cifar10.load(Cell({}, inputs={"cifar10": tmp_path}), "test")


def test_faulty_class_folders_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="found no train images"):
        cifar10.read(tmp_path, "train")
    write_classes(tmp_path, TRAIN)
    Image.new("RGB", (64, 64)).save(tmp_path / "cat" / "big.png")
    with pytest.raises(ValueError, match=r"big\.png is 64x64"):
        cifar10.read(tmp_path, "train")
    (tmp_path / "cat" / "big.png").write_text("cut")
    with pytest.raises(ValueError, match=r"big\.png is damaged"):
        cifar10.read(tmp_path, "train")
    shutil.rmtree(tmp_path / "cat")
    with pytest.raises(FileNotFoundError, match="no folder for cat"):
        cifar10.read(tmp_path, "train")


def test_without_an_input_an_earlier_download_is_used(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    official(tmp_path / "prereg-ledger" / "datasets" / "cifar-10-batches-py")
    assert cifar10.load(Cell({}), "train").examples.sha256() == TRAIN.sha256()
