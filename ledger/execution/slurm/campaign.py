"""What `ledger submit` does: one round of submissions, or rounds until nothing is left."""

from __future__ import annotations

import time

from ledger.canonical import Json
from ledger.errors import Stopped
from ledger.execution.collector import Collector
from ledger.execution.slurm.scheduler import Scheduler, SlurmFailed
from ledger.execution.slurm.setbacks import Setbacks
from ledger.execution.slurm.submitting import PATIENCE_SECONDS, SubmitOptions, Submitter
from ledger.execution.worker import Observer
from ledger.registry.registry import Registry
from ledger.state.outline import FrozenStage
from ledger.state.standing import standing
from ledger.wording import counted

_TICK_SECONDS = 0.5
_LOOK_SECONDS = (1.0, 30.0)  # squeue is asked ever more rarely after a submission


class Campaign:
    def __init__(
        self, registry: Registry, name: str, options: SubmitOptions, observer: Observer
    ) -> None:
        self._registry = registry
        self._name = name
        self._observer = observer
        self._said: set[str] = set()
        for stage in self.stages:  # a wrong option fails now, not when a later stage's turn comes
            if not stage.finished:
                options.resources.options(stage)
        self._submitter = Submitter(registry, options, self._say_once)
        self._collector = Collector(registry, PATIENCE_SECONDS)
        self._submitted_at = time.monotonic()
        self.jobs: list[Json] = []
        """Those submitted so far."""

    @property
    def stages(self) -> list[FrozenStage]:
        return self._registry.outline().named(self._name)

    def scripts(self) -> list[str]:
        return [text for stage in self.stages for text in self._submitter.scripts(stage)]

    def run(self, wait: bool) -> None:
        self._collect()
        setbacks = Setbacks(self._registry)
        self._submit(setbacks)
        try:
            while wait and self._carry_on(setbacks):
                pass
        except Stopped:
            if count := self.cancel("other tasks kept failing", running=False):
                self._observer.remark(f"Took back {counted(count, 'task')} that had not started.")
            raise

    def cancel(self, why: str, *, running: bool) -> int:
        """Take back the tasks that have not started, and with `running` interrupt the others."""
        stages, upkeep = {stage.seq for stage in self.stages}, self._collector.slurm
        count = upkeep.take_back(lambda claim: claim.stage in stages, why, running=running)
        if failure := upkeep.failure:
            self._observer.remark(f"Tasks that have started may still be running: {failure}")
        self._collect()
        return count

    def _carry_on(self, setbacks: Setbacks) -> bool:
        began = time.monotonic()
        soonest, latest = _LOOK_SECONDS
        self._collector.slurm.interval = min(max((began - self._submitted_at) / 5, soonest), latest)
        self._collect()
        # Also before the submission: a claim that ends after it may leave cells to submit.
        busy = self._others_are_working()
        setbacks.catch_up(self.stages)
        try:
            busy |= self._submit(setbacks)
        except SlurmFailed as error:
            if _controller_answers():
                raise
            self._say_once(f"Waiting for Slurm to answer again: {error}")
            time.sleep(latest)
            return True
        self._observer.tick()
        busy = busy or self._others_are_working()
        if busy:
            time.sleep(min(max(3 * (time.monotonic() - began), _TICK_SECONDS), 5))
        return busy

    def _collect(self) -> None:
        self._collector.slurm.mend()
        collected = self._collector.collect()
        self._collector.sweep()
        self._observer.collected(collected)
        for text in self._collector.slurm.doubts():
            self._say_once(text)
        for job, reason in self._collector.slurm.stuck.items():
            self._say_once(f"Job {job} may never start ({reason}): see `scontrol show job {job}`.")

    def _submit(self, setbacks: Setbacks) -> bool:
        submitted = False
        for stage in self.stages:
            if not (units := self._submitter.free_units(stage)):
                continue
            setbacks.check(stage, units)
            for array in self._submitter.submit(stage, units):
                setbacks.watch(array.claims)
                cells, shards = sum(len(c.body["cells"]) for c in array.claims), len(array.claims)
                job = {"stage": stage.name, "job": array.job, "shards": shards, "cells": cells}
                self.jobs.append(job)
                self._observer.remark(
                    f"Submitted job {array.job}: {counted(cells, 'cell')} of {stage.name} "
                    f"in {counted(shards, 'shard')}."
                )
                self._observer.claimed(stage)
                submitted, self._submitted_at = True, time.monotonic()
        return submitted

    def _others_are_working(self) -> bool:
        """On our stages, or on one that ours may be waiting for."""
        with self._registry.reading() as reader:
            stages, by_seq = reader.outline.named(self._name), reader.outline.by_seq
            in_hand = {by_seq[each.claim.stage or 0] for each in reader.open_spools()}
        for stage in in_hand.intersection(stages):
            self._observer.claimed(stage)
        if any(standing(stage).state == "waiting" for stage in stages):
            stages = list(stages[0].protocol.stages.values())
        return not in_hand.isdisjoint(stages)

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._observer.remark(text)


def _controller_answers() -> bool:
    try:
        return bool(Scheduler(PATIENCE_SECONDS).cluster)
    except SlurmFailed:
        return False
