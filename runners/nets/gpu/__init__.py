"""Triton kernels for NVIDIA GPUs. Only a run that `can_fuse` imports the modules here."""

from __future__ import annotations

import os
from importlib.util import find_spec

import torch

from ledger.runners.nets.toolchain import can_build


def can_fuse(device: torch.device) -> bool:
    """Triton needs an Ampere card or later, and builds its launchers against Python's headers."""
    return (
        device.type == "cuda"
        and torch.cuda.get_device_capability(device) >= (8, 0)
        and find_spec("triton") is not None
        and can_build("CC", "gcc")
    )


def preload() -> None:
    """Call while a runner is imported, so that all cells on a worker's GPU share Triton's start."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") and find_spec("triton"):
        from triton.runtime.cache import triton_key

        triton_key()  # hashes the compiler, some 400 MB, to look kernels up in the cache
