"""Random streams, and whole epochs shuffled and augmented on the device."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# Bounds the index tensors that a GPU's gather spells out in full.
GATHER_IMAGES = 4096


def stream(seed: int, *purpose: str | int, device: torch.device | str = "cpu") -> torch.Generator:
    """A generator for one purpose, such as `stream(seed, "order", epoch)`.

    Drawing from one never shifts another, so conditions stay paired and a resumed run needs no
    saved generator. CPU streams give the same numbers whatever device then uses them.
    """
    digest = hashlib.sha256(repr((seed, *purpose)).encode()).digest()
    return torch.Generator(device).manual_seed(int.from_bytes(digest[:8], "big"))


def normalise(
    pixels: NDArray[np.uint8],
    mean: Sequence[float],
    deviation: Sequence[float],
    *,
    device: torch.device,
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    """Bytes of (image, row, column, channel) as standardised channels-last maps on the device."""
    images = torch.tensor(pixels, device=device).to(dtype).div_(255)
    images.sub_(images.new_tensor(mean)).div_(images.new_tensor(deviation))
    return images.permute(0, 3, 1, 2)


def augment(
    images: Tensor, order: Tensor, generator: torch.Generator, *, side: int, mirror: bool = True
) -> Tensor:
    """`images[order]`, each cut to a random square of `side` and mirrored with probability ½.

    Pad the images once beforehand to allow shifts. `generator` is a CPU stream.
    """
    count, device = len(order), images.device
    corners = torch.randint(images.shape[-1] - side + 1, (2, count, 1), generator=generator)
    mirrored = (torch.rand(count, 1, generator=generator) < 0.5) & mirror
    steps = torch.arange(side)
    rows = (corners[0] + steps).to(device)
    columns = (corners[1] + torch.where(mirrored, steps.flip(0), steps)).to(device)
    order = order.to(device)
    source = images.permute(0, 2, 3, 1)
    result = images.new_empty(count, side, side, images.shape[1])
    for start in range(0, count, GATHER_IMAGES):
        part = slice(start, start + GATHER_IMAGES)
        result[part] = source[order[part, None, None], rows[part, :, None], columns[part, None, :]]
    return result.permute(0, 3, 1, 2)
