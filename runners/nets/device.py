"""Timing, precision and CUDA graphs. Each works on the CPU too, so runners have one code path."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

WARM_UP_STEPS = 3


class Stopwatch:
    """Adds up the wall time of its `with` blocks, waiting for the device at both ends."""

    def __init__(self, device: torch.device, seconds: float = 0.0) -> None:
        self.device = device
        self.seconds = seconds

    def __enter__(self) -> None:
        self._started = self._now()

    def __exit__(self, *_: object) -> None:
        self.seconds += self._now() - self._started

    def _now(self) -> float:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        return time.perf_counter()


def set_precision(device: torch.device, *, tf32_convolutions: bool, tf32_products: bool) -> None:
    """Say where a GPU may round float32 to TF32, and make its convolutions repeatable.

    Timing cuDNN's algorithms would pick different ones from run to run, and with them other bits.
    """
    if device.type == "cuda":
        torch.backends.cudnn.allow_tf32 = tf32_convolutions
        torch.backends.cuda.matmul.allow_tf32 = tf32_products
        torch.backends.cudnn.benchmark = False
        torch.backends.cudnn.deterministic = True


def capture(step: Callable[[], None], state: Sequence[Tensor]) -> Callable[[], None]:
    """Warm `step` up and return what runs it: a CUDA graph's replay, or `step` on the CPU.

    `state` lists every tensor that the step changes; they come back as they were. A graph replays
    kernels on fixed addresses, so the step must read its inputs from tensors that outlive it and
    write its results into such tensors. It must not read a value on the host, copy from the host,
    draw random numbers or depend on a Python value that changes.
    """
    device = state[0].device
    with _restoring(state):
        if device.type != "cuda":
            step()
            return step
        # cuDNN and cuBLAS make their handles and workspaces on first use, which capture forbids.
        stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        stream.wait_stream(torch.cuda.current_stream(device))
        with torch.cuda.stream(stream):
            for _ in range(WARM_UP_STEPS):
                step()
        torch.cuda.current_stream(device).wait_stream(stream)
        gc.collect()  # an earlier run's graph, freed during the capture, would spoil it
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            step()
        return _Replay(graph, step)


class _Replay:
    """A graph holds addresses, not tensors: keeping the step keeps what it closes over alive."""

    def __init__(self, graph: torch.cuda.CUDAGraph, step: Callable[[], None]) -> None:
        self._graph = graph
        self._step = step

    def __call__(self) -> None:
        self._graph.replay()


@contextmanager
def _restoring(tensors: Sequence[Tensor]) -> Iterator[None]:
    saved = [tensor.clone() for tensor in tensors]
    yield
    for tensor, original in zip(tensors, saved, strict=True):
        tensor.copy_(original)
