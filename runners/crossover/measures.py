"""Sizes and angles of tensors. In float64, since squares of faint signals underflow float32."""

from __future__ import annotations

from torch import Tensor


def rms(values: Tensor) -> Tensor:
    return values.double().square().mean().sqrt().to(values.dtype)


def cosine(first: Tensor, second: Tensor) -> Tensor:
    """NaN if either is zero."""
    first, second = first.double(), second.double()
    return (first * second).sum() / (first.square().sum() * second.square().sum()).sqrt()


def relative_error(found: Tensor, expected: Tensor) -> Tensor:
    return rms(found - expected) / rms(expected)


def absolute_error(found: Tensor, expected: Tensor) -> Tensor:
    return (found - expected).abs().max()
