"""The rules for one stage's rows, from its cells to its verdict."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, zip_longest

from ledger.audit import recomputing
from ledger.audit.recomputing import MALFORMED, Broken, blaming, require
from ledger.audit.stored import Stored, decoded, hold
from ledger.canonical import Json
from ledger.protocol import cells as plan
from ledger.state.cells import CellState, StageCells, cell_bodies
from ledger.state.outline import FrozenStage
from ledger.state.standing import standing
from ledger.store.chain import RECORD_STATES, Entry

RECORD_DUE = "stands where the record of the attempt before it belongs"
_WITHOUT_RECORD = ("crashed", "lost", "interrupted")


class Work(StageCells):
    """A stage's cells, and the checks that a row must pass before it is added to them."""

    def __init__(self, stage: FrozenStage, stand_ins: set[int]) -> None:
        super().__init__(stage)
        self.planned = plan.count(stage.spec)
        self.first_cell = 0
        self.claims: dict[str, tuple[list[int], set[int]]] = {}
        """Each open claim's cells, and those of them that it has given no attempt."""
        self.claimed: set[int] = set()
        self.stand_ins = stand_ins
        """The places of its rows whose bodies a bundle withholds."""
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

    def add_cells(self, rows: list[Stored]) -> None:
        """Consecutive cell rows. They are compared with the plan's as bytes, never decoded."""
        name, seq, count = self.stage.protocol.name, self.stage.seq, len(self.cells)
        self.first_cell = self.first_cell or rows[0][0]
        due = list(islice(self._due, len(rows)))
        places = [
            (self.first_cell + i, "cell", name, seq, i) for i in range(count, count + len(due))
        ]
        if [row[:5] for row in rows] != places or not hold(rows, due):
            for row, place, body in zip_longest(rows, places, due):
                (entry,) = decoded([row])
                with blaming(entry):
                    require(row[:5] == place, f"is not the next cell that {self.stage.name} plans")
                    recomputing.require_same(entry.body, body, "the frozen plan")
                    require(hold([row], [body]), "is not canonical JSON")
        self.add((row[0], row[4], row[5].hex(), body) for row, body in zip(rows, due, strict=True))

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

    def add_results(self, rows: list[Entry], attempt: Entry | None) -> Entry | None:
        """Consecutive attempts and records. Takes and returns an attempt whose record is due."""
        cells, claims, imported = self.cells, self.claims, self.stage.imported
        for entry in rows:
            body, index = entry.body, entry.cell
            try:
                if type(index) is not int or index < 0 or cells[index].id != body["cell"]:
                    raise Broken("is filed under another cell than its own")
                if entry.kind != body["kind"] or entry.protocol != self.stage.protocol.name:
                    raise Broken("is filed under another kind or protocol than its own")
                if imported:
                    self._add_imported(entry, cells[index])
                elif entry.kind == "record":
                    self._check_record(entry, attempt)
                    attempt = None
                elif attempt is not None:
                    raise Broken(RECORD_DUE)
                elif body["claim"] not in claims or index not in claims[body["claim"]][1]:
                    raise Broken("belongs to no open claim on its cell")
                else:
                    claims[body["claim"]][1].remove(index)
                    if body["outcome"] not in _WITHOUT_RECORD:
                        attempt = entry
            except (Broken, *MALFORMED):
                with blaming(entry):
                    raise
        if not imported:
            self.add([entry.in_stage for entry in rows])
        return attempt

    def _check_record(self, entry: Entry, attempt: Entry | None) -> None:
        """A cell with a record cannot be claimed, so this also rules out a second one."""
        body = entry.body
        if attempt is None or attempt.id != body["attempt"] or attempt.cell != entry.cell:
            raise Broken("does not come from an attempt at its cell")
        if attempt.body["outcome"] != "finished":
            said = (attempt.body["outcome"], body["state"], body["metrics"])
            require(said == ("timeout", "timeout", {}), "does not match its attempt's outcome")
        elif entry.seq in self.stand_ins:
            require(body["state"] in RECORD_STATES, "has an unknown state")
        else:
            recomputing.check_result(self.stage, body)

    def _add_imported(self, entry: Entry, cell: CellState) -> None:
        require(entry.kind == "record", "is an attempt at an imported cell")
        require(not self.stage.finished, "comes after its stage was over")
        require(cell.metrics is None, "is a second record of its cell")
        if entry.body["state"] != "timeout" and entry.seq not in self.stand_ins:
            recomputing.check_result(self.stage, entry.body)
        self.add([entry.in_stage])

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
