"""When to stop submitting again. Reads the chain, since anyone may have collected a spool."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from ledger.errors import Stopped
from ledger.execution.capture import read_from
from ledger.execution.slurm import folders
from ledger.execution.slurm.scheduler import Task
from ledger.execution.slurm.shards import Unit
from ledger.execution.ticket import CRASHES_IN_A_ROW, Job, crash_streak
from ledger.execution.worker import CrashedTooOften
from ledger.registry.registry import Registry
from ledger.state.outline import FrozenStage
from ledger.store import entries
from ledger.store.chain import Entry
from ledger.wording import typed_path

FRUITLESS_IN_A_ROW = 3
_OUTPUT_LINES = 15


class Setbacks:
    """Preemption spends no retry, so retries alone would let a doomed cell go round for ever."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        with registry.reading() as reader:
            self._length = reader.receipt.length
            self._claims = {each.claim.id: each.claim for each in reader.open_spools()}
        self._fruitful: set[str] = set()
        self._crashed: set[tuple[int | None, int | None]] = set()
        self._streak = 0
        # By stage, then by cell.
        self._furthest: defaultdict[int | None, dict[int, float]] = defaultdict(dict)
        self._fruitless: defaultdict[int | None, Counter[int]] = defaultdict(Counter)
        self._last_end: defaultdict[int | None, dict[int, Entry]] = defaultdict(dict)

    def watch(self, claims: Iterable[Entry]) -> None:
        self._claims |= {claim.id: claim for claim in claims}

    def catch_up(self, stages: Sequence[FrozenStage]) -> None:
        """Raises if cells of these stages have crashed too often in a row."""
        wanted = {stage.seq: stage for stage in stages}
        kinds = "kind IN ('attempt', 'end')"
        for page in entries.scan(self._registry.database, kinds, after=self._length):
            for row in page:
                self._length = row.seq
                claim = self._claims.get(row.body["claim"])
                if claim is None or "slurm" not in claim.body or row.stage not in wanted:
                    continue
                if row.kind == "end":
                    self._add_end(claim, row)
                else:
                    self._add_attempt(wanted[row.stage], claim, row)

    def check(self, stage: FrozenStage, units: Sequence[Unit]) -> None:
        """Raises rather than let a cell be submitted in vain once more."""
        fruitless = self._fruitless[stage.seq]
        for cell in (waiting.cell for unit in units for waiting in unit):
            if fruitless[cell] >= FRUITLESS_IN_A_ROW:
                raise self._in_vain(stage, self._last_end[stage.seq][cell])

    def _add_attempt(self, stage: FrozenStage, claim: Entry, attempt: Entry) -> None:
        outcome, cell = attempt.body["outcome"], attempt.cell or 0
        # A cell that resumes from its checkpoint gets further with each task.
        step, furthest = attempt.body.get("progress", {}).get("step"), self._furthest[stage.seq]
        if outcome not in ("interrupted", "lost"):
            self._fruitful.add(claim.id)
        elif isinstance(step, (int, float)) and step > furthest.get(cell, float("-inf")):
            furthest[cell] = step
            self._fruitful.add(claim.id)
        elif outcome == "lost":  # its retries set the limit
            self._fruitless[stage.seq][cell] = -1
        job = Job(index=cell, params={}, retried=(stage.seq, cell) in self._crashed)
        self._streak = crash_streak(self._streak, job, outcome)
        if outcome == "crashed":
            self._crashed.add((stage.seq, cell))
        if self._streak >= CRASHES_IN_A_ROW:
            raise CrashedTooOften(stage, claim, cell, attempt.body.get("error"))

    def _add_end(self, claim: Entry, end: Entry) -> None:
        cells = claim.body["cells"]
        if claim.id in self._fruitful:
            for cell in cells:
                self._fruitless[claim.stage].pop(cell, None)
        else:
            self._fruitless[claim.stage].update(cells)
            self._last_end[claim.stage] |= dict.fromkeys(cells, end)

    def _in_vain(self, stage: FrozenStage, end: Entry) -> Stopped:
        slurm = self._claims[end.body["claim"]].body["slurm"]
        output = folders.output_of(self._registry.layout, slurm)
        said = read_from(output, 0).decode(errors="replace").splitlines()[-_OUTPUT_LINES:]
        lines = [
            f"Stopped: cells of {stage.name} went to Slurm {FRUITLESS_IN_A_ROW} times in a row "
            f"and got no further. The last task was {Task.of(slurm)}."
        ]
        if said:
            lines += [f"Its output, in {typed_path(output)}:", *(f"  {line}" for line in said)]
        else:
            lines.append(f"It left no output: see `scontrol show job {Task.of(slurm)}`.")
        if "error" in end.body:
            lines += [] if end.body["error"] in "\n".join(said) else [end.body["error"]]
        else:
            lines.append(
                "Check that --time and --mem are enough for a cell, and that the nodes see this "
                "folder and this Python. Then submit again."
            )
        return Stopped("\n".join(lines))
