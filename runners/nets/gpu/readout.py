"""Both directions of a dense layer with few outputs, for which a matrix product is mostly launches.

`rows` is the transposed weight: (out, in).
"""

import triton
import triton.language as tl
from torch import Tensor

MOST_OUTPUTS = 16
_BLOCK = 1024


def forward(below: Tensor, rows: Tensor, bias: Tensor) -> Tensor:
    result = below.new_empty(len(below), len(rows))
    _forward[tuple(result.shape)](below.contiguous(), rows, bias, result, *rows.shape, _BLOCK)
    return result


def settle(above: Tensor, rows: Tensor, drive: Tensor, ceiling: float) -> Tensor:
    result = drive.new_empty(drive.shape)
    _settle[len(drive), triton.cdiv(rows.shape[1], _BLOCK)](
        above.contiguous(), rows, drive.contiguous(), result, float(ceiling), *rows.shape, _BLOCK
    )
    return result


@triton.jit
def _forward(
    below: tl.tensor,
    rows: tl.tensor,
    bias: tl.tensor,
    result: tl.tensor,
    outputs: tl.constexpr,
    inputs: tl.constexpr,
    block: tl.constexpr,
) -> None:
    example, output = tl.program_id(0).to(tl.int64), tl.program_id(1)
    sums = tl.zeros((block,), result.dtype.element_ty)
    for start in range(0, inputs, block):
        unit = start + tl.arange(0, block)
        state = tl.load(below + example * inputs + unit, unit < inputs, 0)
        sums += state * tl.load(rows + output * inputs + unit, unit < inputs, 0)
    tl.store(result + example * outputs + output, tl.sum(sums) + tl.load(bias + output))


@triton.jit
def _settle(
    above: tl.tensor,
    rows: tl.tensor,
    drive: tl.tensor,
    result: tl.tensor,
    ceiling: tl.constexpr,
    outputs: tl.constexpr,
    inputs: tl.constexpr,
    block: tl.constexpr,
) -> None:
    example, unit = tl.program_id(0).to(tl.int64), tl.program_id(1) * block + tl.arange(0, block)
    inside = unit < inputs
    sums = tl.zeros((block,), result.dtype.element_ty)
    for output in tl.static_range(outputs):
        signal = tl.load(above + example * outputs + output)
        sums += signal * tl.load(rows + output * inputs + unit, inside)
    sums += tl.load(drive + example * inputs + unit, inside)
    state = tl.clamp(sums, 0, ceiling, tl.PropagateNan.ALL)
    tl.store(result + example * inputs + unit, state, inside)
