"""Small, learnable stand-ins for CIFAR-10, in the formats that it comes in."""

import pickle

import numpy as np
from PIL import Image

from ledger.runners.datasets import Examples
from ledger.runners.datasets.cifar10 import CLASS_NAMES


def examples(count, seed=0):
    """Each class is a colour under noise. Labels run 0 to 9 again and again."""
    labels = np.arange(count) % 10
    colours = np.random.default_rng(99).integers(40, 216, (10, 1, 1, 3))
    noise = np.random.default_rng(seed).integers(-40, 40, (count, 32, 32, 3))
    return Examples((colours[labels] + noise).astype(np.uint8), labels.astype(np.uint8))


def write_batch(path, batch):
    path.parent.mkdir(parents=True, exist_ok=True)
    planes = batch.images.transpose(0, 3, 1, 2).reshape(len(batch), -1)
    if path.suffix == ".bin":
        path.write_bytes(np.column_stack([batch.labels, planes]).tobytes())
    else:
        path.write_bytes(pickle.dumps({"data": planes, "labels": batch.labels.tolist()}, 2))
    return path


def write_training_batches(folder, training, suffix=""):
    for number, rows in enumerate(np.array_split(np.arange(len(training)), 5), 1):
        write_batch(folder / f"data_batch_{number}{suffix}", training[rows])
    return folder


def write_classes(folder, images, suffix=".png", names=CLASS_NAMES):
    for number, (image, label) in enumerate(zip(images.images, images.labels, strict=True)):
        (folder / names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / names[label] / f"{number:04}{suffix}")
    return folder
