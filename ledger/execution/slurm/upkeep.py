"""Keeps Slurm's queue and the ledger's claims in step, without pestering the controller."""

from __future__ import annotations

import contextlib
import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from ledger.execution import locks
from ledger.execution.slurm import folders
from ledger.execution.slurm.folders import ArrayFolder
from ledger.execution.slurm.scheduler import Listing, Scheduler, SlurmFailed, Task
from ledger.registry.registry import Registry
from ledger.store.chain import Entry
from ledger.wording import listed

BRIEF_PATIENCE_SECONDS = 5.0  # for those who have other work to do
_INTERVAL_SECONDS = 60.0
_ABANDONED_AFTER_SECONDS = 3600  # another host's lock cannot be judged
# Reasons for pending that waiting alone may never remove.
_STUCK = re.compile("Partition|JobHeld|Invalid|BadConstraints|.*(Never|PerJob|held)")


class Upkeep:
    def __init__(self, registry: Registry, patience: float = BRIEF_PATIENCE_SECONDS) -> None:
        self.interval = _INTERVAL_SECONDS
        """The least time between two looks for the same purpose."""
        self.failure: str | None = None
        """Why the last look failed, if it did."""
        self.stuck: dict[int, str] = {}
        """By job, why it may never start."""
        self._doubts: dict[int, str] = {}
        self._registry = registry
        self._layout = registry.layout
        self._scheduler = Scheduler(patience)
        self._looked_at: dict[str, float] = {}

    def listing_for(self, claims: Sequence[Entry]) -> Listing | None:
        """A listing that is newer than these claims, if one is needed, due and to be had."""
        ours = [claim for claim in claims if "slurm" in claim.body]
        if not ours or not self._is_due("judging"):
            return None
        with self._asking():
            listing = self._scheduler.listing()
            reasons = {claim.seq: listing.cluster.cannot_see(claim.body["slurm"]) for claim in ours}
            self._doubts = {seq: reason for seq, reason in reasons.items() if reason}
            self.stuck = {
                task.job: each.reason
                for task in (Task.of(c.body["slurm"]) for c in ours if not reasons[c.seq])
                if (each := listing.tasks.get(task)) and _STUCK.match(each.reason)
            }
            self._scheduler.cancel(self._strays(listing))
            return listing
        return None

    def doubts(self) -> list[str]:
        """Why claims that are still open could not be judged at the last look."""
        claims = self._open_claims() if self.failure or self._doubts else []
        if self.failure and (claims or self._arrays()):
            return [f"Could not ask Slurm, so its tasks count as alive: {self.failure}"]
        tasks = defaultdict(list)
        for claim in claims:
            if reason := self._doubts.get(claim.seq):
                tasks[reason].append(str(Task.of(claim.body["slurm"])))
        return [
            f"Could not ask about task {listed(some, 3)}: {reason}. It counts as alive, until it "
            'is collected from there, or given up: ledger collect --give-up ID --reason "REASON"'
            for reason, some in tasks.items()
        ]

    def mend(self) -> None:
        """Finish or undo what killed submitters left, and remove what ended claims did.

        Also cancels the tasks of closed stages. Asks Slurm only if there is such work.
        """
        found = [ArrayFolder(self._layout, path.name) for path in self._arrays()]
        if not found:
            return
        # Before the claims are read: an array that is settled by now gains none afterwards.
        released = {folder.name for folder in found if folder.released.exists()}
        settled = released | {folder.name for folder in found if self._is_abandoned(folder)}
        by_array: defaultdict[str, list[Entry]] = defaultdict(list)
        for claim in self._open_claims():
            by_array[claim.body["slurm"]["array"]].append(claim)
        stages = self._registry.outline().by_seq
        unwanted = [c for own in by_array.values() for c in own if stages[c.stage or 0].closed]
        with contextlib.suppress(PermissionError):  # another user's, who will see to it
            self._withdraw(unwanted, "its stage was closed")
        unreleased = []
        for folder in found:
            if folder.name in released:
                if folder.name not in by_array:
                    _remove(folder)
            elif folder.name in by_array or folder.name in settled:
                unreleased.append(folder)
        if (unwanted or unreleased) and self._is_due("mending"):
            with self._asking():
                listing = self._scheduler.listing()
                self._cancel(listing, unwanted)
                for folder in unreleased:
                    self._settle(folder, by_array[folder.name], listing)

    def take_back(self, wanted: Callable[[Entry], bool], why: str, *, running: bool) -> int:
        """Cancel the wanted claims' tasks that have not started, and with `running` all of them."""
        claims = list(filter(wanted, self._open_claims()))
        withdrawn = self._withdraw(claims, why)
        if cancelled := claims if running else withdrawn:
            with self._asking():
                self._cancel(self._scheduler.listing(), cancelled)
        return len(cancelled)

    def _arrays(self) -> list[Path]:
        return [path for path in folders.arrays(self._layout).glob("submit_*") if path.is_dir()]

    def _strays(self, listing: Listing) -> list[Task]:
        """Held jobs of ours with no folder: sbatch can fail, and its job appear all the same."""
        ours = f"{folders.arrays(self._layout)}/"
        return [
            task
            for task, each in listing.tasks.items()
            if each.held and each.folder.startswith(ours) and not Path(each.folder).exists()
        ]

    def _open_claims(self) -> list[Entry]:
        with self._registry.reading() as reader:
            return [each.claim for each in reader.open_spools() if "slurm" in each.claim.body]

    def _folder_of(self, claim: Entry) -> ArrayFolder:
        return ArrayFolder(self._layout, claim.body["slurm"]["array"])

    def _is_abandoned(self, folder: ArrayFolder) -> bool:
        if folder.submitter in locks.names(self._layout, "submit"):
            return not locks.is_held(self._layout, folder.submitter)
        if not any(self._layout.locks.glob(f"{folder.submitter}.*")):
            return True
        with contextlib.suppress(FileNotFoundError):
            return time.time() - folder.path.stat().st_mtime > _ABANDONED_AFTER_SECONDS
        return False

    def _withdraw(self, claims: Sequence[Entry], why: str) -> list[Entry]:
        return [c for c in claims if self._folder_of(c).withdraw(c.body["slurm"]["task"], why)]

    def _cancel(self, listing: Listing, claims: Collection[Entry]) -> None:
        """A job's id is not enough: ids come round again, and a ledger may be a copy."""
        wanted = {Task.of(c.body["slurm"]): str(self._folder_of(c).path) for c in claims}
        self._scheduler.cancel(
            [task for task, each in listing.tasks.items() if wanted.get(task) == each.folder]
        )

    def _settle(self, folder: ArrayFolder, claims: Sequence[Entry], listing: Listing) -> None:
        if claims and listing.cluster.cannot_see(claims[0].body["slurm"]):
            return
        path = str(folder.path)
        held = {task for task, each in listing.tasks.items() if each.held and each.folder == path}
        claimed = {Task.of(claim.body["slurm"]) for claim in claims}
        self._scheduler.cancel(held - claimed)
        if not claims:
            _remove(folder)
            return
        job = claims[0].body["slurm"]["job"]
        with contextlib.suppress(OSError):  # another sweep, or another user's
            folder.publish()
            if held & claimed:
                self._scheduler.release(job, [each.task for each in held & claimed])
            folder.mark_released(job)

    def _is_due(self, purpose: str) -> bool:
        looks = [purpose, "failing"]
        last = max(self._looked_at.get(look, float("-inf")) for look in looks)
        if time.monotonic() - last < self.interval:
            return False
        self._looked_at[purpose] = time.monotonic()
        return True

    @contextlib.contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except SlurmFailed as error:
            self.failure, self._looked_at["failing"] = str(error), time.monotonic()
        else:
            self.failure = None


def _remove(folder: ArrayFolder) -> None:
    with contextlib.suppress(OSError):  # another sweep, or another user's
        folder.remove()
