"""The two-dimensional Fourier transform of small maps, compiled together with the max-pool.

As matrix products the transforms are too small for a BLAS, and each step is a pass over memory.
Here a map stays in the first-level cache from its first step to its last. Maps are (example, row,
column, channel), and spectra (example, row frequency, column frequency · part, channel). A map
smaller than the transform's `side` is its top left corner.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from ledger.runners.equilibrium.lanes import Array, Kernel, Layout, Value

Place = tuple[int, int]


class Transform:
    """Four kernels between spectra and maps of side `kept`, each compiled on first use."""

    def __init__(self, side: int, kept: int, channels: int, dtype: torch.dtype) -> None:
        by_row, by_column, _ = basis(side, 1)
        self._side, self._kept = side, kept
        self._by_row = by_row[:, :kept]
        self._by_column = by_column[..., :kept].flatten(2)
        self._spectra: Layout = dtype, (side // 2, 2 * side, channels)
        self._maps: Layout = dtype, (kept, kept, channels)
        pooled = (kept // 2, kept // 2, channels)
        self._pooled: list[Layout] = [(dtype, pooled), (torch.int64, pooled)]

    @functools.cached_property
    def apply(self) -> Kernel:
        kernel = Kernel([self._maps], [self._spectra])
        halfway = self._halfway(kernel)
        with kernel.define() as (maps, spectra):
            self._apply(kernel, maps, halfway, spectra)
        return kernel

    @functools.cached_property
    def invert(self) -> Kernel:
        kernel = Kernel([self._spectra], [self._maps])
        halfway = self._halfway(kernel)
        with kernel.define() as (spectra, maps):
            self._invert(kernel, spectra, halfway, maps)
        return kernel

    @functools.cached_property
    def unpool_and_apply(self) -> Kernel:
        kernel = Kernel(self._pooled, [self._spectra])
        halfway, maps = self._halfway(kernel), kernel.scratch(self._kept, self._kept)
        with kernel.define() as (pooled, winners, spectra):
            for window, entries in self._windows(kernel):
                value, winner = pooled[window], winners[window]
                for entry, index in entries:
                    won = kernel.code.icmp_signed("==", winner, index)
                    maps[entry] = kernel.code.select(won, value, kernel.numbers(0))
            self._apply(kernel, maps, halfway, spectra)
        return kernel

    @functools.cached_property
    def invert_and_pool(self) -> Kernel:
        """Gives the largest entries and their indices as torch's pool does: the first wins ties."""
        kernel = Kernel([self._spectra], self._pooled)
        halfway, maps = self._halfway(kernel), kernel.scratch(self._kept, self._kept)
        with kernel.define() as (spectra, pooled, winners):
            self._invert(kernel, spectra, halfway, maps)
            for window, ((first, winner), *others) in self._windows(kernel):
                largest = maps[first]
                for entry, index in others:
                    value = maps[entry]
                    wins = kernel.code.fcmp_ordered(">", value, largest)
                    largest = kernel.code.select(wins, value, largest)
                    winner = kernel.code.select(wins, index, winner)
                pooled[window], winners[window] = largest, winner
        return kernel

    def _halfway(self, kernel: Kernel) -> Array:
        """Maps with only their rows transformed: (row frequency, part, column)."""
        return kernel.scratch(self._side // 2, 2, self._kept)

    def _apply(self, kernel: Kernel, maps: Array, halfway: Array, spectra: Array) -> None:
        with kernel.loop(self._kept) as column:
            values = [maps[row, column] for row in range(self._kept)]
            for row, value in enumerate(kernel.product(self._by_row, values)):
                halfway[row // 2, row % 2, column] = value
        for frequency, matrix in self._row_frequencies(kernel):
            values = [halfway[frequency, *at] for at in _grid(2, self._kept)]
            for number, value in enumerate(kernel.product(matrix, values)):
                spectra[frequency, number] = value

    def _invert(self, kernel: Kernel, spectra: Array, halfway: Array, maps: Array) -> None:
        """The transform is orthogonal, so this is the adjoint of `_apply`."""
        for frequency, matrix in self._row_frequencies(kernel):
            values = [spectra[frequency, number] for number in range(len(matrix))]
            for at, value in zip(
                _grid(2, self._kept), kernel.product(matrix.T, values), strict=True
            ):
                halfway[frequency, *at] = value
        with kernel.loop(self._kept) as column:
            values = [halfway[*at, column] for at in _grid(self._side // 2, 2)]
            for row, value in enumerate(kernel.product(self._by_row.T, values)):
                maps[row, column] = value

    def _row_frequencies(self, kernel: Kernel) -> Iterator[tuple[Value, Tensor]]:
        """Each with the matrix that transforms its columns, which all but the first share."""
        yield 0, self._by_column[0]
        with kernel.loop(self._side // 2, start=1) as frequency:
            yield frequency, self._by_column[1]

    def _windows(self, kernel: Kernel) -> Iterator[tuple[Place, list[tuple[Place, Value]]]]:
        """Each pooling window, with its four entries' places and indices in the map."""
        for row, column in _grid(self._kept // 2, self._kept // 2):
            places = [(2 * row + down, 2 * column + right) for down, right in _grid(2, 2)]
            yield (row, column), [(at, kernel.indices(at[0] * self._kept + at[1])) for at in places]


transform = functools.cache(Transform)
"""Shares the compiled kernels among a process's networks."""


def _grid(rows: int, columns: int) -> list[Place]:
    return list(itertools.product(range(rows), range(columns)))


@functools.cache
def basis(side: int, kernel: int) -> tuple[Tensor, Tensor, Tensor]:
    """The orthogonal transform in two steps, and what each kernel entry does to each slot.

    by_row is (row frequency · part, row); by_column is (row frequency, column frequency · part,
    part, column); shifts is (slot, part, part, kernel row, kernel column).
    """
    half = side // 2
    steps = torch.arange(side, dtype=torch.float64)
    angles = torch.outer(steps, steps) * (2 * math.pi / side)
    # What should be zero is made exactly so, because the kernels skip zeros.
    cos, sin = (F.hardshrink(wave, 1e-9) / math.sqrt(side) for wave in (angles.cos(), angles.sin()))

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
