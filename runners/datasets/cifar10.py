"""CIFAR-10 (Krizhevsky 2009), from its official files or from a folder of images for each class."""

from __future__ import annotations

import io
import pickle
import tarfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ledger.cell import Cell
from ledger.runners.datasets import Examples
from ledger.runners.datasets.download import from_torchvision

INPUT_NAME = "cifar10"
TEST_INPUT_NAME = "cifar10_test"
SIDE = 32
CLASS_NAMES = (
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)
CLASSES = len(CLASS_NAMES)
MEAN = (0.4914, 0.4822, 0.4465)
DEVIATION = (0.2023, 0.1994, 0.2010)

Part = Literal["train", "test"]

_BATCHES = {"train": [f"data_batch_{n}" for n in range(1, 6)], "test": ["test_batch"]}
_PYTHON_FOLDER = "cifar-10-batches-py"
_LOSSLESS = {".png", ".bmp", ".ppm"}
_LOSSY = {".jpg", ".jpeg"}
_ADVICE = (
    f"Point the input {INPUT_NAME!r} (for the test images, {TEST_INPUT_NAME!r}) at CIFAR-10's "
    "Python or binary version, packed or unpacked, or at ten class folders of PNG or JPEG images."
)


@dataclass(frozen=True)
class Source:
    examples: Examples
    lossy: bool = False
    """Whether any image was a JPEG: results are then not comparable with published ones."""


def load(cell: Cell, part: Part) -> Source:
    """Training images come from the input `cifar10`, else from torchvision's download.

    Test images come only from the input `cifar10_test`, which a protocol can seal.
    """
    if part == "test":
        return read(cell.input(TEST_INPUT_NAME), part)
    if INPUT_NAME in cell.inputs:
        return read(cell.input(INPUT_NAME), part)
    return read(from_torchvision("CIFAR10", _PYTHON_FOLDER, _ADVICE), part)


def read(path: Path, part: Part) -> Source:
    """Read one part, and nothing of the other. A test batch may be given by itself."""
    if path.is_file():
        if tarfile.is_tarfile(path):
            return _join(_unpack(path, part), path, part)
        if part == "test" and not path.name.startswith("data_batch"):
            return Source(_decode(path.read_bytes(), path))
        raise ValueError(f"{path} does not hold the {part} images. {_ADVICE}")
    for folder in (path, path / _PYTHON_FOLDER, path / "cifar-10-batches-bin", path / part):
        files = {file.name: file for file in folder.glob("*")}
        if batches := {name: files[name].read_bytes() for name in files if _is_batch(name, part)}:
            return _join(batches, folder, part)
        if classes := _class_folders(files):
            return _read_classes(classes)
    raise FileNotFoundError(f"found no {part} images in {path}. {_ADVICE}")


def split(examples: Examples, train: int | None, validation: int) -> tuple[Examples, Examples]:
    """The first `train` examples (by default all that are left) and the last `validation`."""
    left = len(examples) - validation
    if left < (train or 1):
        raise ValueError(
            f"{len(examples)} images are too few for {validation} to validate and {train or 'any'} "
            "to train. Lower validation_size or train_size."
        )
    return examples[: train or left], examples[left:]


def _is_batch(name: str, part: Part) -> bool:
    return name.removesuffix(".bin") in _BATCHES[part]


def _unpack(archive: Path, part: Part) -> dict[str, bytes]:
    batches = {}
    try:
        with tarfile.open(archive) as members:
            for member in members:
                name = Path(member.name).name
                if _is_batch(name, part) and (file := members.extractfile(member)):
                    batches[name] = file.read()
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise ValueError(f"{archive} is damaged ({error}). Download it again.") from None
    return batches


def _join(batches: Mapping[str, bytes], place: Path, part: Part) -> Source:
    pieces = []
    for stem in _BATCHES[part]:
        name = stem if stem in batches else f"{stem}.bin"
        if name not in batches:
            raise FileNotFoundError(f"{place} lacks {stem}. {_ADVICE}")
        pieces.append(_decode(batches[name], place / name))
    images = np.concatenate([piece.images for piece in pieces])
    return Source(Examples(images, np.concatenate([piece.labels for piece in pieces])))


def _decode(data: bytes, path: Path) -> Examples:
    try:
        # The binary version opens with a label; no pickle opens with so small a byte.
        if data[0] < CLASSES:
            rows = np.frombuffer(data, np.uint8).reshape(-1, 1 + 3 * SIDE * SIDE)
            labels, planes = rows[:, 0], rows[:, 1:]
        else:
            entries = _ArrayUnpickler(io.BytesIO(data), encoding="latin1").load()
            batch = {k.decode() if isinstance(k, bytes) else k: v for k, v in entries.items()}
            labels, planes = np.array(batch["labels"]), batch["data"]
        if planes.dtype != np.uint8 or not np.isin(labels, range(CLASSES)).all():
            raise ValueError("its pixels are not bytes, or a label is not one of 0 to 9")
        images = planes.reshape(len(labels), 3, SIDE, SIDE).transpose(0, 2, 3, 1)
    except (pickle.UnpicklingError, AttributeError, EOFError, LookupError, ValueError) as error:
        raise ValueError(f"{path} is not a whole CIFAR-10 batch ({error}). {_ADVICE}") from None
    return Examples(np.ascontiguousarray(images), labels.astype(np.uint8))


class _ArrayUnpickler(pickle.Unpickler):
    """A data file must not run code, so it may name only what rebuilds an array."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy":
            if name == "_reconstruct":
                return np.empty(0).__reduce__()[0]
            if name in ("ndarray", "dtype"):
                return getattr(np, name)
        if (module, name) == ("_codecs", "encode"):
            return str.encode
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")


def _class_folders(entries: Mapping[str, Path]) -> list[Path]:
    """The folders in label order, named after the classes or 0 to 9; none if there are none."""
    folders = {name.lower(): path for name, path in entries.items() if path.is_dir()}
    for names in (CLASS_NAMES, [str(label) for label in range(CLASSES)]):
        if present := [folders[name] for name in names if name in folders]:
            if missing := [name for name in names if name not in folders]:
                raise FileNotFoundError(
                    f"{present[0].parent} has no folder for {', '.join(missing)}. {_ADVICE}"
                )
            return present
    return []


def _read_classes(folders: list[Path]) -> Source:
    """The classes are dealt out evenly, or the last images, which validate, would all be trucks."""
    dealt = []
    for label, folder in enumerate(folders):
        files = sorted(
            file
            for file in folder.iterdir()
            if file.suffix.lower() in _LOSSLESS | _LOSSY and not file.name.startswith(".")
        )
        if not files:
            raise FileNotFoundError(f"{folder} holds no images. {_ADVICE}")
        dealt += [((rank + 0.5) / len(files), label, file) for rank, file in enumerate(files)]
    _, labels, paths = zip(*sorted(dealt), strict=True)
    examples = Examples(np.stack([_read_image(path) for path in paths]), np.array(labels, np.uint8))
    return Source(examples, lossy=any(path.suffix.lower() in _LOSSY for path in paths))


def _read_image(path: Path) -> NDArray[np.uint8]:
    from PIL import Image

    try:
        with Image.open(path) as image:
            if image.size != (SIDE, SIDE):
                raise ValueError(f"{path} is {image.width}x{image.height}, not 32x32. {_ADVICE}")
            return np.asarray(image.convert("RGB"))
    except OSError as error:
        raise ValueError(f"{path} is damaged ({error}). Replace it.") from None
