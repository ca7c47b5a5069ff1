import gzip
import struct

import numpy as np
import pytest

from ledger import Cell
from ledger.runners.datasets import Examples, fashion_mnist

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 28, 28), np.uint8)
LABELS = np.arange(6, dtype=np.uint8)


def idx(array):
    return struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


def write(folder, images=None, labels=None, suffix=""):
    folder.mkdir(parents=True, exist_ok=True)
    pack = gzip.compress if suffix else bytes
    (folder / f"train-images-idx3-ubyte{suffix}").write_bytes(pack(images or idx(IMAGES)))
    (folder / f"train-labels-idx1-ubyte{suffix}").write_bytes(pack(labels or idx(LABELS)))


@pytest.mark.parametrize(("below", "suffix"), [("", ""), ("", ".gz"), ("FashionMNIST/raw", "")])
def test_a_declared_input_comes_first_in_any_usual_layout(tmp_path, below, suffix):
    write(tmp_path / below, suffix=suffix)
    examples = fashion_mnist.load(Cell({}, inputs={"fashion_mnist": tmp_path}), "train")
    assert examples.sha256() == Examples(IMAGES, LABELS).sha256()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"images": idx(IMAGES)[:-1]}, "cut short"),
        ({"images": idx(IMAGES[:, :27])}, "not a Fashion-MNIST file"),
        ({"labels": b"<p>"}, "damaged"),
        ({"labels": idx(LABELS[:5])}, "6 images but 5 labels"),
        ({"labels": idx(LABELS + 5)}, "labels above 9"),
    ],
)
def test_bad_files_are_named(tmp_path, files, message):
    write(tmp_path, **files)
    with pytest.raises(ValueError, match=message):
        fashion_mnist.read(tmp_path, "train")


def test_a_missing_part_is_named(tmp_path):
    write(tmp_path)
    with pytest.raises(FileNotFoundError, match="t10k-images"):
        fashion_mnist.read(tmp_path, "test")


def test_splits_are_disjoint_and_fixed_by_their_seed():
    examples = Examples(IMAGES, LABELS)
    first, second = fashion_mnist.split(examples, 4, 2, seed=1)
    assert sorted([*first.labels, *second.labels]) == list(LABELS)
    assert np.array_equal(first.images, IMAGES[first.labels])
    assert fashion_mnist.split(examples, 4, 2, seed=1)[0].sha256() == first.sha256()
    assert fashion_mnist.split(examples, 4, 2, seed=2)[0].sha256() != first.sha256()
    with pytest.raises(ValueError, match="from 6"):
        fashion_mnist.split(examples, 5, 2, seed=1)


@pytest.mark.skipif(not fashion_mnist.DEBIAN_FOLDER.is_dir(), reason="no dataset-fashion-mnist")
def test_debians_test_set_has_a_thousand_of_each_class():
    examples = fashion_mnist.load(Cell({}), "test")
    assert np.bincount(examples.labels).tolist() == [1000] * 10
    assert examples.images.mean() / 255 == pytest.approx(fashion_mnist.MEAN, abs=0.002)
