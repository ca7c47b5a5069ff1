"""A convolution as products of spectra: the CPU's fast path for a 5x5 kernel on a small map.

An unpadded convolution is a corner of the circular one over the same map, and the discrete Fourier
transform turns that into one small matrix product for each frequency. For conv28's second layer
this takes 0.29 of the multiply-adds. Unlike Winograd's transforms, Fourier's are orthogonal, so
rounding is no worse than in the direct sum.
"""

from __future__ import annotations

import platform
from collections.abc import MutableMapping

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from ledger.runners.equilibrium import fourier
from ledger.runners.nets.layers import Conv, Winners
from ledger.runners.nets.toolchain import can_build

# This many examples' spectra stay in cache, and still repay streaming the kernel's spectrum.
EXAMPLES_AT_ONCE = 64
# A compiled iteration gains more from fewer calls.
COMPILED_AT_ONCE = 128
# oneDNN's form of a layer's matrices for each count of examples, since the best one differs.
_PACKED: MutableMapping[Tensor, dict[int, Tensor]] = WeakTensorKeyDictionary()


def pays_off(device: torch.device) -> bool:
    """Only oneDNN's x86 kernels are known to run the slots' products fast enough."""
    return (
        device.type == "cpu"
        and platform.machine() == "x86_64"
        and bool(torch.backends.mkldnn.is_available())  # type: ignore[no-untyped-call]
    )


def can_compile() -> bool:
    """On a CPU, `torch.compile` needs a C++ compiler and Python's headers."""
    return can_build("CXX", "g++")


class SpectralConv(Conv):
    """Stands in for an unpadded, pooled `Conv` on 12x12 maps."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__(weight, bias, side=fourier.SIDE)
        self._shifts = fourier.shifts(weight.shape[-1]).to(weight)
        self._weight_version = -1

    def forward(self, below: Tensor) -> tuple[Tensor, Winners]:
        spectra = slot_products(fourier.transform(below), self.matrices()[0])
        drive, winners = self.pool(fourier.adjoint(spectra, self.unpooled_side))
        return drive.add_(self.bias[:, None, None]), winners

    def transpose(self, above: Tensor, winners: Winners, weight: Tensor | None = None) -> Tensor:
        if weight is not None:
            return super().transpose(above, winners, weight)
        spectra = fourier.transform(self.unpool(above, winners))
        return fourier.adjoint(slot_products(spectra, self.matrices()[1]), fourier.SIDE)

    def matrices(self) -> tuple[Tensor, Tensor]:
        """Each slot's matrix, upward and downward. They are made again when the weight changes."""
        if self._weight_version != self.weight._version:
            self._weight_version = self.weight._version
            # (slot, part, output channel, part, input channel)
            blocks = torch.einsum("spquv,oiuv->spoqi", self._shifts, self.weight)
            upward = blocks.flatten(3).flatten(1, 2)
            self._matrices = upward.contiguous(), upward.mT.contiguous()
        return self._matrices


def slot_products(spectra: Tensor, matrices: Tensor) -> Tensor:
    """Multiplies each slot by its own matrix, as a grouped 1x1 convolution over the examples.

    `matrices` must not be written to afterwards.
    """
    count, width = spectra.shape
    column = spectra.as_strided((1, width, count, 1), (count * width, 1, width, width))
    geometry = ([0, 0], [1, 1], [1, 1], fourier.SLOTS)
    if spectra.dtype != torch.float32:
        return F.conv2d(column, _as_kernel(matrices), groups=fourier.SLOTS)[0, :, :, 0].T
    # conv2d would pack the kernel anew on each call, which takes twice as long as the product.
    packed = _PACKED.setdefault(matrices, {})
    if count not in packed:
        packed[count] = torch.ops.mkldnn._reorder_convolution_weight(
            _as_kernel(matrices), *geometry, list(column.shape)
        )
    products: Tensor = torch.ops.mkldnn._convolution_pointwise.default(
        column, packed[count], None, *geometry, "none", [], ""
    )
    return products.as_strided((count, products.shape[1]), (products.shape[1], 1))


def _as_kernel(matrices: Tensor) -> Tensor:
    return matrices.flatten(0, 1)[:, :, None, None]
