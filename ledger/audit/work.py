"""The rules for one stage's rows, from its cells to its verdict."""

from __future__ import annotations

from collections.abc import Iterator

from ledger import canonical
from ledger.audit import recomputing
from ledger.audit.recomputing import Broken, require
from ledger.canonical import Json
from ledger.protocol import cells as plan
from ledger.state.cells import CellState, StageCells, cell_bodies
from ledger.state.outline import FrozenStage
from ledger.state.standing import standing
from ledger.store.chain import RECORD_STATES, Entry

_WITHOUT_RECORD = ("crashed", "lost", "interrupted")


class Work(StageCells):
    """A stage's cells, and the checks that a row must pass before it is added to them."""

    def __init__(self, stage: FrozenStage) -> None:
        super().__init__(stage)
        self.planned = plan.count(stage.spec)
        self.first_cell = 0
        self.claims: dict[str, tuple[list[int], set[int]]] = {}
        """Each open claim's cells, and those of them that it has given no attempt."""
        self.claimed: set[int] = set()
        self._due: Iterator[Json] = cell_bodies(stage)

    @property
    def binding(self) -> str | None:
        """Why the stage can no longer be replaced, if that is so."""
        if self.stage.finished:
            return "was finished"
        if self.yielded:
            return "had yielded metrics"
        if self.claims:
            return "had a live claim"
        return "had unaccounted cells" if any(cell.unaccounted for cell in self.cells) else None

    @property
    def awaits_verdict(self) -> bool:
        stage = self.stage
        return not (stage.finished or stage.superseded or self.claims) and self.complete

    @property
    def awaits_cells(self) -> bool:
        stage = self.stage
        if self.cells or stage.finished or stage.superseded:
            return False
        return not stage.spec.needed_selections or standing(stage).state == "open"

    def require_open(self) -> None:
        state = standing(self.stage).state
        require(state == "open", f"puts {self.stage.name} to work, though it is {state}")

    def check_cell(self, entry: Entry) -> None:
        index = len(self.cells)
        if not index:
            self.first_cell = entry.seq
        if entry.cell != index or entry.seq != self.first_cell + index or index >= self.planned:
            raise Broken(f"is not the next cell that {self.stage.name} plans")
        due = next(self._due)
        if canonical.digest(due) != entry.id:
            recomputing.require_same(entry.body, due, "the frozen plan")
            raise Broken("is not canonical JSON")

    def check_claim(self, entry: Entry) -> None:
        self.require_open()
        stage, indices = self.stage, entry.body["cells"]
        require(stage.start, "comes before its stage's start")
        opened = {name: stage.inputs[name]["sha256"] for name in stage.spec.opens}
        require(entry.body.get("opens", {}) == opened, "misstates the sealed inputs that it opens")
        require(indices and entry.id not in self.claims, "claims nothing new")
        for index in indices:
            state = self._cell(index).state
            if state != "queued" or index in self.claimed:
                why = "is in another claim" if state == "queued" else f"is already {state}"
                raise Broken(f"claims cell {index}, which {why}")
            self.claimed.add(index)
        self.claims[entry.id] = (indices, set(indices))

    def check_attempt(self, entry: Entry) -> bool:
        """Returns whether a record must follow."""
        body, index = entry.body, entry.cell
        if self._cell(index).id != body["cell"]:
            raise Broken("is filed under another cell than its own")
        claim = self.claims.get(body["claim"])
        if claim is None or index not in claim[1]:
            raise Broken("belongs to no open claim on its cell")
        claim[1].remove(index)
        if body["outcome"] in ("finished", "timeout"):
            return True
        require(body["outcome"] in _WITHOUT_RECORD, "has an unknown outcome")
        return False

    def check_record(self, entry: Entry, attempt: Entry | None, stand_in: bool) -> None:
        body, cell = entry.body, self._cell(entry.cell)
        if cell.id != body["cell"]:
            raise Broken("is filed under another cell than its own")
        if cell.metrics is not None:
            raise Broken("is a second record of its cell")
        if self.stage.imported:
            require(not self.stage.finished, "comes after its stage was over")
            timeout = body["state"] == "timeout"
        elif attempt is None or attempt.id != body["attempt"] or attempt.body["cell"] != cell.id:
            raise Broken("does not come from an attempt at its cell")
        else:
            timeout = attempt.body["outcome"] == "timeout"
        if timeout:
            require(body["state"] == "timeout", "does not say that its attempt timed out")
            require(self.stage.imported or not body["metrics"], "gives metrics to a timeout")
        elif stand_in:
            require(body["state"] in RECORD_STATES, "has an unknown state")
        else:
            recomputing.check_result(self.stage, body)

    def check_end(self, entry: Entry) -> None:
        body = entry.body
        require(body["claim"] in self.claims, "ends no open claim")
        indices, untried = self.claims.pop(body["claim"])
        self.claimed.difference_update(indices)
        unaccounted = set(body["unaccounted"])
        honest = unaccounted <= untried if body["closed"] else unaccounted == untried
        require(honest, "misstates which of its cells are unaccounted")

    def check_retry(self, entry: Entry) -> None:
        stage = self.stage
        require(not (stage.finished or stage.superseded), f"comes after {stage.name} was over")
        require(not self.awaits_verdict, f"stands where the verdict of {stage.name} is due")
        for index in entry.body["cells"]:
            require(
                self._cell(index).state == "failed", f"requeues cell {index}, which had not failed"
            )

    def require_complete(self) -> None:
        name = self.stage.name
        require(self.stage.verdict is None, f"comes after the verdict of {name}")
        require(self.awaits_verdict, f"concludes {name}, which is incomplete, at work or over")

    def _cell(self, index: int | None) -> CellState:
        if type(index) is not int or not 0 <= index < len(self.cells):
            raise Broken(f"names cell {index}, which {self.stage.name} does not have")
        return self.cells[index]
