"""The Fourier transform of 12x12 maps, as dense matrices and as rounds of short sums.

Down the rows it takes the frequencies ½, 1½, ... 5½, and along the columns 0, 1, ... 11. A real
map then has 72 complex coefficients, its *slots*, and no special real ones. Shifting a map turns
each slot's phase; what wraps around changes sign, but an unpadded convolution reads none of that.

A smaller map stands for the top left corner of a 12x12 one. The transform is orthogonal up to
its scale, so its adjoint inverts it.
"""

from __future__ import annotations

import functools
import math
from typing import Literal

import torch
from torch import Tensor

SIDE = 12
SLOTS = SIDE**2 // 2

Axis = Literal["rows", "columns"]
"""Rows go to (row frequency, part); then (part, column) goes to (column frequency, part)."""


def rounds(axis: Axis, side: int) -> list[Tensor]:
    """Sparse real matrices that, applied in turn, transform one axis of maps of this even side."""
    return _row_rounds(side) if axis == "rows" else _column_rounds(side)


def transform(maps: Tensor) -> Tensor:
    """Spectra are (example, slot · part · channel)."""
    count, channels, side, _ = maps.shape
    halfway = _matrix("rows", side, maps.dtype) @ maps.permute(0, 2, 3, 1).reshape(count, side, -1)
    spectra = _matrix("columns", side, maps.dtype) @ halfway.view(-1, 2 * side, channels)
    return spectra.view(count, -1)


def adjoint(spectra: Tensor, side: int) -> Tensor:
    count = len(spectra)
    halfway = _matrix("columns", side, spectra.dtype).T @ by_row_frequency(spectra)
    rows = _matrix("rows", side, spectra.dtype).T @ halfway.view(count, SIDE, -1)
    return rows.view(count, side, side, -1).permute(0, 3, 1, 2)


def by_row_frequency(spectra: Tensor) -> Tensor:
    """(example · row frequency, column frequency · part, channel)."""
    return spectra.reshape(len(spectra) * SIDE // 2, 2 * SIDE, -1)


@functools.cache
def shifts(kernel: int) -> Tensor:
    """What each entry of a kernel does to each slot, and the scale that the adjoint lacks.

    It is (slot, output part, input part, kernel row, kernel column).
    """
    outputs, inputs = _waves(SIDE - kernel + 1), _waves(SIDE)
    # An entry takes the input at its own place to the first output.
    turns = outputs[:, :1, :1] / inputs[:, :kernel, :kernel] / SLOTS
    return _as_real(turns).permute(0, 3, 4, 1, 2)


def _waves(side: int) -> Tensor:
    """Each slot's complex weights, as (slot, row, column)."""
    rows = _matrix("rows", side, torch.float64).view(-1, 2, side)
    columns = _matrix("columns", side, torch.float64).view(SIDE, 2, 2, side)
    weights = torch.einsum("fpqc,kqr->kfrcp", columns, rows)
    return torch.view_as_complex(weights.flatten(0, 1).contiguous())


@functools.cache
def _matrix(axis: Axis, side: int, dtype: torch.dtype) -> Tensor:
    return functools.reduce(torch.matmul, reversed(rounds(axis, side))).to(dtype)


def _row_rounds(side: int) -> list[Tensor]:
    """Phases count from the middle, so cosines need only mirror rows' sums and sines their gaps."""
    half = side // 2
    same = torch.eye(half, dtype=torch.float64)
    mirror = same.flip(0)
    fold = torch.cat([torch.cat([mirror, same], 1), torch.cat([-mirror, same], 1)])
    halves = torch.arange(SIDE // 2, dtype=torch.float64) + 0.5
    angles = torch.outer(halves, halves[:half]) * (2 * math.pi / SIDE)
    none = torch.zeros_like(angles)
    return [fold, torch.cat([angles.cos(), none, none, -angles.sin()], 1).view(SIDE, side)]


def _column_rounds(side: int) -> list[Tensor]:
    """Good's prime-factor algorithm: as 3 x 4, the transform needs no twiddle factors."""
    sine = 1j * math.sqrt(3) / 2
    three = [
        [[1, 0, 0], [0, 1, 1], [0, 1, -1]],
        [[1, 1, 0], [1, -0.5, 0], [0, 0, 1]],
        [[1, 0, 0], [0, 1, -sine], [0, 1, sine]],
    ]
    four = [
        [[1, 0, 1, 0], [0, 1, 0, 1], [1, 0, -1, 0], [0, 1, 0, -1]],
        [[1, 1, 0, 0], [0, 0, 1, -1j], [1, -1, 0, 0], [0, 0, 1, 1j]],
    ]
    exact = functools.partial(torch.tensor, dtype=torch.complex128)
    first, *others = [
        *(torch.kron(torch.eye(3), exact(matrix)) for matrix in four),
        *(torch.kron(exact(matrix), torch.eye(4)) for matrix in three),
    ]
    columns = [(4 * third + 3 * fourth) % SIDE for third in range(3) for fourth in range(4)]
    first = first @ torch.eye(SIDE, dtype=first.dtype)[columns, :side]
    return [
        _as_real(first).permute(0, 2, 3, 1).reshape(2 * SIDE, -1),
        *(_as_real(matrix).permute(0, 2, 1, 3).reshape(2 * SIDE, -1) for matrix in others),
    ]


def _as_real(numbers: Tensor) -> Tensor:
    """Each complex factor as the 2x2 matrix that does the same to a real and an imaginary part."""
    real, imaginary = numbers.real, numbers.imag
    return torch.stack([real, -imaginary, imaginary, real], -1).view(*numbers.shape, 2, 2)
