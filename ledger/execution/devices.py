"""A worker's GPUs: which it may use now, and why not."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

from ledger.provenance import gpu
from ledger.provenance.gpu import Gpu
from ledger.wording import listed


class Devices:
    def __init__(self, option: str | None, jobs: int | None, share: bool) -> None:
        """With neither --gpu nor --jobs, a worker takes the first free GPU, if it has any."""
        self._any_one = option is None
        if option is None:
            self.gpus = [] if jobs else gpu.visible()
        else:
            self.gpus = [] if option.lower() in ("none", "cpu") else gpu.resolve(option)
        self._per_gpu = jobs or 1
        self.slots = self._per_gpu * (1 if self._any_one else max(len(self.gpus), 1))
        self.waits: dict[str, str] = {}
        """Why a GPU could not be had when it was last wanted, by UUID."""
        self._share = share
        self._reserved: dict[str, int] = {}
        self._running: Counter[str] = Counter()
        self._kept_warm: set[str] = set()

    def needed(self, asked: int | None) -> int:
        return min(len(self.gpus), 1) if asked is None else asked

    def combinations(self, count: int, preferred: Sequence[Gpu] = ()) -> Iterator[tuple[Gpu, ...]]:
        """Each set of so many GPUs, the preferred first. Just the empty one for a CPU cell."""
        sets = combinations(self.gpus, count)
        return iter(sorted(sets, key=lambda each: not set(each) <= set(preferred)))

    def acquire(self, gpus: Sequence[Gpu]) -> bool:
        """Whether these can take another claim now. They stay reserved to us if so."""
        if any(self._running[each.uuid] >= self._per_gpu for each in gpus):
            return False
        if self._any_one:
            self._release(self._reserved.keys() - {each.uuid for each in gpus})
        return all(map(self._acquire, gpus))

    def occupy(self, gpus: Sequence[Gpu], keeps_process: bool) -> None:
        self._running.update(each.uuid for each in gpus)
        if keeps_process:
            self._kept_warm.update(each.uuid for each in gpus)

    def vacate(self, gpus: Sequence[Gpu]) -> None:
        self._running.subtract(each.uuid for each in gpus)

    def close(self) -> None:
        self._release(set(self._reserved))

    def _acquire(self, card: Gpu) -> bool:
        self.waits.pop(card.uuid, None)
        if self._share:
            return True
        if card.uuid not in self._reserved:
            if (descriptor := gpu.reserve(card)) is None:
                self.waits[card.uuid] = f"GPU {card.index} belongs to another ledger worker"
                return False
            self._reserved[card.uuid] = descriptor
        # NVML gives the host's process ids, so in a container ours cannot be told from others'.
        if self._running[card.uuid] or card.uuid in self._kept_warm:
            return True
        if others := gpu.other_processes(card):
            self.waits[card.uuid] = f"GPU {card.index} is in use by process {listed(others)}"
        return not others

    def _release(self, uuids: set[str]) -> None:
        for uuid in uuids:
            os.close(self._reserved.pop(uuid))
            self._kept_warm.discard(uuid)
