"""Fashion-MNIST (Xiao, Rasul and Vollgraf 2017, MIT licence), from its four IDX files."""

from __future__ import annotations

import gzip
import math
import struct
import zlib
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ledger.cell import Cell
from ledger.runners.datasets import Examples
from ledger.runners.datasets.download import from_torchvision

INPUT_NAME = "fashion_mnist"
DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
SIDE = 28
CLASSES = 10
MEAN = 0.286
DEVIATION = 0.353

Part = Literal["train", "test"]

_ADVICE = (
    f"Point the input {INPUT_NAME!r} at a folder with Fashion-MNIST's IDX files, "
    "or install Debian's dataset-fashion-mnist."
)


def load(cell: Cell, part: Part) -> Examples:
    """From the cell's input `fashion_mnist`, else Debian's package, else torchvision's download."""
    if INPUT_NAME in cell.inputs:
        return read(cell.input(INPUT_NAME), part)
    if DEBIAN_FOLDER.is_dir():
        return read(DEBIAN_FOLDER, part)
    return read(from_torchvision("FashionMNIST", "FashionMNIST", _ADVICE), part)


def read(folder: Path, part: Part) -> Examples:
    """The files may be gzipped, and may lie where torchvision puts them below `folder`."""
    prefix = "train" if part == "train" else "t10k"
    images = _read_idx(_find(folder, f"{prefix}-images-idx3-ubyte"), (SIDE, SIDE))
    labels = _read_idx(_find(folder, f"{prefix}-labels-idx1-ubyte"), ())
    if len(images) != len(labels):
        raise ValueError(f"{folder} has {len(images)} images but {len(labels)} labels. {_ADVICE}")
    if labels.max(initial=0) >= CLASSES:
        raise ValueError(f"{folder} has labels above {CLASSES - 1}. {_ADVICE}")
    return Examples(images[..., None], labels)


def split(examples: Examples, first: int, second: int, seed: int) -> tuple[Examples, Examples]:
    """Two disjoint random subsets, of `first` and of `second` examples."""
    if first + second > len(examples):
        raise ValueError(
            f"cannot draw {first} training and {second} validation examples "
            f"from {len(examples)}. Ask for fewer."
        )
    # NumPy promises a bit generator's raw stream across versions, but not its shuffles.
    order = np.argsort(np.random.PCG64(seed).random_raw(len(examples)), kind="stable")
    return examples[order[:first]], examples[order[first : first + second]]


def _find(folder: Path, name: str) -> Path:
    for place in (folder, folder / "raw", folder / "FashionMNIST" / "raw"):
        for path in (place / name, place / f"{name}.gz"):
            if path.is_file():
                return path
    raise FileNotFoundError(f"{folder} holds neither {name} nor {name}.gz. {_ADVICE}")


def _read_idx(path: Path, item_shape: tuple[int, ...]) -> NDArray[np.uint8]:
    dimensions = 1 + len(item_shape)
    header = struct.Struct(f">{1 + dimensions}I")
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        magic, *shape = header.unpack_from(data)
    except (gzip.BadGzipFile, EOFError, zlib.error, struct.error) as error:
        raise ValueError(f"{path} is damaged ({error}). {_ADVICE}") from None
    if (
        magic != 0x800 + dimensions
        or tuple(shape[1:]) != item_shape
        or len(data) != header.size + math.prod(shape)
    ):
        raise ValueError(f"{path} is cut short or is not a Fashion-MNIST file. {_ADVICE}")
    return np.frombuffer(data, np.uint8, offset=header.size).reshape(shape)
