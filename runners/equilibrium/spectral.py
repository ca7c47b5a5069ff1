"""A convolution as products of spectra: the CPU's fast path for a 5x5 kernel on a small map.

An unpadded convolution is a corner of the circular one over the same map, and the discrete Fourier
transform turns that into one small matrix product for each frequency. For conv28's second layer
this takes 0.29 of the multiply-adds. Unlike Winograd's transforms, Fourier's are orthogonal, so
rounding is no worse than in the direct sum.

A real map of n x n has n²/2 *slots* of two numbers: one complex frequency, or two real ones.
Shifting the map mixes numbers only within a slot.
"""

from __future__ import annotations

import importlib.util
import platform

import torch
import torch.nn.functional as F
from torch import Tensor

from ledger.runners.nets.layers import Conv, Winners

# This many examples' spectra stay in cache, and still repay streaming the kernel's spectrum.
EXAMPLES_AT_ONCE = 64
# Smaller parts would keep more threads busy only with waiting for the interpreter's lock.
FEWEST_EXAMPLES = 32


def pays_off(device: torch.device) -> bool:
    """Only oneDNN's x86 kernels are known to run the slots' products fast enough."""
    return (
        device.type == "cpu"
        and platform.machine() == "x86_64"
        and bool(torch.backends.mkldnn.is_available())  # type: ignore[no-untyped-call]
        and importlib.util.find_spec("llvmlite") is not None
    )


class SpectralConv(Conv):
    """Stands in for an unpadded, pooled `Conv` on maps of even side."""

    def __init__(self, weight: Tensor, bias: Tensor, *, side: int) -> None:
        # This loads LLVM, which no other layer needs.
        from ledger.runners.equilibrium import fourier

        super().__init__(weight, bias, side=side)
        outputs, inputs, kernel, _ = weight.shape
        self._input = fourier.transform(side, side, inputs, weight.dtype)
        self._output = fourier.transform(side, self.unpooled_side, outputs, weight.dtype)
        self._shifts = fourier.basis(side, kernel)[2].to(weight)
        self._weight_version = -1

    def forward(self, below: Tensor) -> tuple[Tensor, Winners]:
        self._follow_weight()
        (spectra,) = self._input.apply(below.permute(0, 2, 3, 1))
        drive, winners = self._output.invert_and_pool(self._up(spectra))
        return drive.add_(self.bias).permute(0, 3, 1, 2), winners.permute(0, 3, 1, 2)

    def transpose(self, above: Tensor, winners: Winners, weight: Tensor | None = None) -> Tensor:
        if weight is not None or winners is None:
            return super().transpose(above, winners, weight)
        self._follow_weight()
        pooled = above.permute(0, 2, 3, 1), winners.permute(0, 2, 3, 1)
        (spectra,) = self._output.unpool_and_apply(*pooled)
        (maps,) = self._input.invert(self._down(spectra))
        return maps.permute(0, 3, 1, 2)

    def _follow_weight(self) -> None:
        """Transform the kernel again if it was written to since the last time."""
        if self._weight_version != self.weight._version:
            self._weight_version = self.weight._version
            # (slot, part, output channel, part, input channel)
            blocks = torch.einsum("spquv,oiuv->spoqi", self._shifts, self.weight)
            matrices = blocks.flatten(3).flatten(1, 2)
            self._up = _SlotProducts(matrices)
            self._down = _SlotProducts(matrices.mT)


class _SlotProducts:
    """Multiplies each slot by its own matrix, as a grouped 1x1 convolution over the examples."""

    def __init__(self, matrices: Tensor) -> None:
        self._slots = len(matrices)
        self._kernel = matrices.flatten(0, 1)[:, :, None, None].contiguous()
        self._packed: Tensor | None = None

    def __call__(self, spectra: Tensor) -> Tensor:
        column = spectra.view(1, len(spectra), 1, -1).permute(0, 3, 1, 2)
        return self._convolve(column).permute(0, 2, 3, 1).reshape(*spectra.shape[:3], -1)

    def _convolve(self, spectra: Tensor) -> Tensor:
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
