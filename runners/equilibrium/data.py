"""Fashion-MNIST on the device, cut into the batches of each epoch."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ledger.cell import Cell
from ledger.runners.datasets import Examples, fashion_mnist
from ledger.runners.equilibrium.network import GEOMETRIES
from ledger.runners.equilibrium.settings import Settings
from ledger.runners.nets.batches import augment, normalise, stream

# Examples relax independently, so evaluation may take whatever batch suits the device.
EVALUATION_BATCH = {"cpu": 128, "cuda": 1000}
CONV32_SHIFT = 2


class Data:
    def __init__(self, cell: Cell, settings: Settings, device: torch.device) -> None:
        self._settings = settings
        self._device = device
        self._side = GEOMETRIES[settings.network].side
        self._evaluation_batch = EVALUATION_BATCH[device.type]

        source = fashion_mnist.load(cell, "train")
        held_out = settings.validation_source == "train"
        training, validation = fashion_mnist.split(
            source, settings.train_size, settings.validation_size * held_out, settings.data_seed
        )
        if not held_out:
            test = fashion_mnist.load(cell, "test")
            _, validation = fashion_mnist.split(
                test, 0, settings.validation_size, settings.data_seed
            )
        self.hashes = {
            "data_sha256": source.sha256(),
            "train_sha256": training.sha256(),
            "validation_sha256": validation.sha256(),
        }
        shift = CONV32_SHIFT if settings.network == "conv32" else 0
        self._training = self._to_device(training, shift)
        self._validation = self._to_device(validation, 0)

    def batch_sizes(self) -> tuple[list[int], list[int]]:
        """Those that occur in training, and in evaluation."""
        return (
            _sizes(self._settings.train_size, self._settings.batch_size),
            _sizes(self._settings.validation_size, self._evaluation_batch),
        )

    def training_batches(self, epoch: int) -> Iterator[tuple[Tensor, Tensor]]:
        settings = self._settings
        images, targets = self._training
        order = torch.randperm(len(images), generator=stream(settings.seed, "order", epoch))
        generator = stream(settings.seed, "augmentation", epoch)
        images = augment(images, order, generator, side=self._side, mirror=settings.mirror)
        return _batches(images, targets[order.to(self._device)], settings.batch_size)

    def validation_batches(self) -> Iterator[tuple[Tensor, Tensor]]:
        return _batches(*self._validation, self._evaluation_batch)

    def _to_device(self, examples: Examples, shift: int) -> tuple[Tensor, Tensor]:
        # The border is black, so padding it by its edge for the random crop adds more black.
        border = (self._side - fashion_mnist.SIDE) // 2 + shift
        images = normalise(
            np.pad(examples.images, [(0, 0), (border, border), (border, border), (0, 0)]),
            [fashion_mnist.MEAN],
            [fashion_mnist.DEVIATION],
            device=self._device,
            dtype=getattr(torch, self._settings.precision),
        )
        return images, images.new_tensor(np.eye(fashion_mnist.CLASSES)[examples.labels])


def _sizes(count: int, batch_size: int) -> list[int]:
    return sorted({min(count, batch_size), count % batch_size} - {0})


def _batches(images: Tensor, targets: Tensor, size: int) -> Iterator[tuple[Tensor, Tensor]]:
    for start in range(0, len(images), size):
        yield images[start : start + size], targets[start : start + size]
