"""A step of momentum SGD in one pass over a parameter."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_BLOCK = 1024


def descend(
    parameter: Tensor, velocity: Tensor, gradient: Tensor, rate: Tensor, constants: Tensor
) -> None:
    """`constants` holds momentum and decay, since Triton cuts Python's floats to float32."""
    if gradient.stride() != parameter.stride():
        gradient = torch.empty_like(parameter).copy_(gradient)
    count = parameter.numel()
    _descend[(triton.cdiv(count, _BLOCK),)](
        parameter, velocity, gradient, rate, constants, count, _BLOCK
    )


@triton.jit(do_not_specialize=["rate"])
def _descend(
    parameters: tl.tensor,
    velocities: tl.tensor,
    gradients: tl.tensor,
    rate: tl.tensor,
    constants: tl.tensor,
    count: tl.tensor,
    block: tl.constexpr,
) -> None:
    index = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    inside = index < count
    momentum, decay = tl.load(constants), tl.load(constants + 1)
    parameter = tl.load(parameters + index, inside)
    velocity = momentum * tl.load(velocities + index, inside) + tl.load(gradients + index, inside)
    velocity += decay * parameter
    tl.store(velocities + index, velocity, inside)
    tl.store(parameters + index, parameter - tl.load(rate) * velocity, inside)
