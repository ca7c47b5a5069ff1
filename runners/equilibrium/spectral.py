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
import os
import platform
import shutil
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from ledger.runners.nets.layers import Conv, Winners

# This many examples' spectra stay in cache, and still repay streaming the kernel's spectrum.
EXAMPLES_AT_ONCE = 64
_COMPILER_OPTIONS: dict[str, Any] = {
    "unroll_reductions_threshold": 33,
    "cpp.enable_floating_point_contract_flag": "fast",  # fused multiply-adds, as in a BLAS
    "compile_threads": 1,
}

Function = TypeVar("Function", bound=Callable[..., Any])


def pays_off(device: torch.device) -> bool:
    """Only oneDNN's x86 kernels are known to run the slots' products fast enough."""
    return (
        device.type == "cpu"
        and platform.machine() == "x86_64"
        and bool(torch.backends.mkldnn.is_available())  # type: ignore[no-untyped-call]
    )


def can_compile() -> bool:
    """On a CPU, `torch.compile` needs a C++ compiler and Python's headers."""
    has_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    return has_headers and shutil.which(os.environ.get("CXX", "g++")) is not None


class SpectralConv(Conv):
    """Stands in for an unpadded, pooled `Conv` on maps of even side."""

    def __init__(self, weight: Tensor, bias: Tensor, *, side: int, compiled: bool = False) -> None:
        super().__init__(weight, bias, side=side)
        by_row, by_column, shifts = (part.to(weight) for part in _fourier(side, weight.shape[-1]))

        def steps(kept: int) -> tuple[_Steps, _Steps]:
            """The transform of maps of this side, and its adjoint: the inverse, cut to size."""
            rows, columns = by_row[:, :kept], by_column[..., :kept].flatten(2)
            forth, back = (rows, columns), (rows.T, columns.mT)
            return _Steps(*(m.contiguous() for m in forth)), _Steps(*(m.contiguous() for m in back))

        self._from_input, self._to_input = steps(side)
        self._from_output, self._to_output = steps(self.unpooled_side)
        self._shifts = shifts
        self._compiled = compiled
        self._weight_version = -1

    def forward(self, below: Tensor) -> tuple[Tensor, Winners]:
        self._follow_weight()
        spectra = self._up(self._fitting(_spectra, below)(below, self._from_input))
        drive, winners = self.pool(self._fitting(_maps, below)(spectra, self._to_output))
        return drive.add_(self.bias[:, None, None]), winners

    def transpose(self, above: Tensor, winners: Winners, weight: Tensor | None = None) -> Tensor:
        if weight is not None:
            return super().transpose(above, winners, weight)
        self._follow_weight()
        spectra = self._fitting(_spectra, above)(self.unpool(above, winners), self._from_output)
        return self._fitting(_maps, above)(self._down(spectra), self._to_input)

    def _fitting(self, function: Function, batch: Tensor) -> Function:
        """Only whole parts are compiled: each further size would cost seconds to warm up."""
        if self._compiled and len(batch) == EXAMPLES_AT_ONCE:
            return cast(Function, _compile(function))
        return function

    def _follow_weight(self) -> None:
        """Transform the kernel again if it was written to since the last time."""
        if self._weight_version != self.weight._version:
            self._weight_version = self.weight._version
            # (slot, part, output channel, part, input channel)
            blocks = torch.einsum("spquv,oiuv->spoqi", self._shifts, self.weight)
            matrices = blocks.flatten(3).flatten(1, 2)
            self._up = _SlotProducts(matrices)
            self._down = _SlotProducts(matrices.mT)


class _Steps(NamedTuple):
    by_row: Tensor
    by_column: Tensor


@functools.cache
def _compile(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function, dynamic=False, options=_COMPILER_OPTIONS)


def _product(matrices: Tensor, vectors: Tensor) -> Tensor:
    """These are too small for a BLAS. Written as a sum, they compile to loops over channels."""
    if torch.compiler.is_compiling():
        return (matrices[..., None] * vectors[..., None, :, :]).sum(-2)
    return matrices @ vectors


def _spectra(maps: Tensor, steps: _Steps) -> Tensor:
    """Spectra are (1, slot · part · channel, example, 1)."""
    count, channels, side, _ = maps.shape
    halfway = _product(steps.by_row, maps.permute(0, 2, 3, 1).reshape(count, side, -1))
    spectra = _product(steps.by_column, halfway.reshape(count, -1, 2 * side, channels))
    return spectra.reshape(1, count, 1, -1).permute(0, 3, 1, 2)


def _maps(spectra: Tensor, steps: _Steps) -> Tensor:
    count, (side, full) = spectra.shape[2], steps.by_row.shape
    blocks = spectra.permute(0, 2, 3, 1).reshape(count, full // 2, 2 * full, -1)
    halfway = _product(steps.by_column, blocks)
    rows = _product(steps.by_row, halfway.reshape(count, full, -1))
    return rows.reshape(count, side, side, -1).permute(0, 3, 1, 2)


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
