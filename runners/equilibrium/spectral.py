"""A convolution as products of spectra: the CPU's fast path for a 5x5 kernel on a small map.

An unpadded convolution is a corner of the circular one over the same map, and the discrete Fourier
transform turns that into one small matrix product for each frequency. For conv28's second layer
this takes 0.29 of the multiply-adds. Unlike Winograd's transforms, Fourier's are orthogonal, so
rounding is no worse than in the direct sum.

A real map of n x n has n²/2 *slots* of two numbers: one complex frequency, or two real ones.
Shifting the map mixes numbers only within a slot.
"""

from __future__ import annotations

import functools
import math
import platform

import torch
import torch.nn.functional as F
from torch import Tensor

from ledger.runners.nets.layers import Conv, Winners

# This many examples' spectra stay in cache, and still repay streaming the kernel's spectrum.
EXAMPLES_AT_ONCE = 64


def pays_off(device: torch.device) -> bool:
    """Only oneDNN's x86 kernels are known to run the slots' products fast enough."""
    return (
        device.type == "cpu"
        and platform.machine() == "x86_64"
        and bool(torch.backends.mkldnn.is_available())  # type: ignore[no-untyped-call]
    )


class SpectralConv(Conv):
    """Stands in for an unpadded, pooled `Conv` on maps of even side."""

    def __init__(self, weight: Tensor, bias: Tensor, *, side: int) -> None:
        super().__init__(weight, bias, side=side)
        by_row, by_column, shifts = _fourier(side, weight.shape[-1])
        kept = self.unpooled_side
        by_row, by_column = by_row.to(weight), by_column.to(weight)
        scratch = _Scratch(weight), _Scratch(weight)
        self._input = _Transform(by_row, by_column, *scratch)
        self._output = _Transform(by_row[:, :kept], by_column[..., :kept], *scratch)
        self._shifts = shifts.to(weight)
        self._weight_version = -1

    def forward(self, below: Tensor) -> tuple[Tensor, Winners]:
        self._follow_weight()
        drive, winners = self.pool(self._output.invert(self._up(self._input.apply(below))))
        return drive.add_(self.bias[:, None, None]), winners

    def transpose(self, above: Tensor, winners: Winners, weight: Tensor | None = None) -> Tensor:
        if weight is not None:
            return super().transpose(above, winners, weight)
        self._follow_weight()
        return self._input.invert(self._down(self._output.apply(self.unpool(above, winners))))

    def _follow_weight(self) -> None:
        """Transform the kernel again if it was written to since the last time."""
        if self._weight_version != self.weight._version:
            self._weight_version = self.weight._version
            # (slot, part, output channel, part, input channel)
            blocks = torch.einsum("spquv,oiuv->spoqi", self._shifts, self.weight)
            matrices = blocks.flatten(3).flatten(1, 2)
            self._up = _SlotProducts(matrices)
            self._down = _SlotProducts(matrices.mT)


class _Scratch:
    """Batched products that overwrite one another, in memory that therefore stays in cache."""

    def __init__(self, like: Tensor) -> None:
        self._memory = like.new_empty(0)

    def product(self, left: Tensor, right: Tensor) -> Tensor:
        shape = (len(left), left.shape[1], right.shape[2])
        size = math.prod(shape)
        if len(self._memory) < size:
            self._memory = left.new_empty(size)
        return torch.bmm(left, right, out=self._memory[:size].view(shape))


class _Transform:
    """Between maps and their spectra, which are (1, slot · part · channel, example, 1)."""

    def __init__(
        self, by_row: Tensor, by_column: Tensor, halfway: _Scratch, spectra: _Scratch
    ) -> None:
        self._halfway = halfway
        self._spectra = spectra
        self._by_row = by_row.contiguous()
        self._by_column = by_column.flatten(2).contiguous()
        self._repeated = self._by_column

    def apply(self, maps: Tensor) -> Tensor:
        count, channels, side, _ = maps.shape
        rows = maps.permute(0, 2, 3, 1).reshape(count, side, -1)
        halfway = self._halfway.product(self._by_row.expand(count, -1, -1), rows)
        spectra = self._spectra.product(self._columns(count), halfway.view(-1, 2 * side, channels))
        return spectra.view(1, count, 1, -1).permute(0, 3, 1, 2)

    def invert(self, spectra: Tensor) -> Tensor:
        """The adjoint of `apply`: the inverse transform, cut to the maps' size."""
        count = spectra.shape[2]
        full, side = self._by_row.shape
        blocks = spectra.permute(0, 2, 3, 1).reshape(count * full // 2, 2 * full, -1)
        halfway = self._halfway.product(self._columns(count).mT, blocks)
        rows = torch.bmm(self._by_row.T.expand(count, -1, -1), halfway.view(count, full, -1))
        return rows.view(count, side, side, -1).permute(0, 3, 1, 2)

    def _columns(self, count: int) -> Tensor:
        needed = count * len(self._by_column)
        if len(self._repeated) < needed:
            self._repeated = self._by_column.repeat(count, 1, 1)
        return self._repeated[:needed]


class _SlotProducts:
    """Multiplies each slot by its own matrix, as a grouped 1x1 convolution over the examples."""

    def __init__(self, matrices: Tensor) -> None:
        self._slots = len(matrices)
        self._kernel = matrices.flatten(0, 1)[:, :, None, None].contiguous()
        self._packed: Tensor | None = None

    def __call__(self, spectra: Tensor) -> Tensor:
        if spectra.dtype != torch.float32:
            return F.conv2d(spectra, self._kernel, groups=self._slots)
        # conv2d would pack the kernel anew on each call, which takes twice as long as the product.
        geometry = ([0, 0], [1, 1], [1, 1], self._slots)
        if self._packed is None:
            self._packed = torch.ops.mkldnn._reorder_convolution_weight(
                self._kernel, *geometry, list(spectra.shape)
            )
        product: Tensor = torch.ops.mkldnn._convolution_pointwise(
            spectra, self._packed, None, *geometry, "none", [], ""
        )
        return product


@functools.cache
def _fourier(side: int, kernel: int) -> tuple[Tensor, Tensor, Tensor]:
    """The orthogonal transform in two steps, and what each kernel entry does to each slot.

    by_row is (row frequency · part, row); by_column is (row frequency, column frequency · part,
    part, column); shifts is (slot, part, part, kernel row, kernel column).
    """
    half = side // 2
    steps = torch.arange(side, dtype=torch.float64)
    angles = torch.outer(steps, steps) * (2 * math.pi / side)
    cos, sin = angles.cos() / math.sqrt(side), angles.sin() / math.sqrt(side)

    by_row = torch.stack([cos[:half], sin[:half]], 1) * math.sqrt(2)
    # The constant and the alternating wave have no sine, so they share the first pair of rows.
    by_row[0] = torch.stack([cos[0], cos[half]])
    by_row = by_row.flatten(0, 1)

    rotations = torch.stack([torch.stack([cos, -sin], 1), torch.stack([sin, cos], 1)], 1)
    by_column = rotations.flatten(0, 1).repeat(half, 1, 1, 1)
    # That first pair holds two real signals, not a complex one: each gets the real transform.
    by_column[0] = torch.kron(torch.eye(2).double(), by_row).view(2 * side, 2, side)

    whole = torch.einsum("kfpc,kpr->kfrc", by_column, by_row.view(half, 2, side))
    whole = whole.reshape(-1, 2, side, side)
    shifted = torch.stack(
        [whole.roll((-row, -column), (2, 3)) for row in range(kernel) for column in range(kernel)]
    )
    shifts = torch.einsum("sprc,tsqrc->spqt", whole, shifted)
    return by_row, by_column, shifts.reshape(-1, 2, 2, kernel, kernel)
