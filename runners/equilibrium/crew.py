"""Threads that each relax their own part of a batch.

Examples do not interact while they relax. Parts therefore meet once a phase, where torch's threads
would meet after each of thousands of small operators, and they share out the compiled kernels too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

Result = TypeVar("Result")


class Crew:
    def __init__(self, size: int) -> None:
        self.size = size
        self._pool = ThreadPoolExecutor(size)

    @contextmanager
    def on_duty(self) -> Iterator[None]:
        """Stand in for torch's own threads, which would spin on the cores that the crew needs."""
        if self.size == 1:
            yield
            return
        before = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(before)

    def map(self, work: Callable[[slice], Result], parts: Sequence[slice]) -> list[Result]:
        return list(map(work, parts) if self.size == 1 else self._pool.map(work, parts))
