"""What a bundle holds for one NAME, read alike from a bundle and from a live ledger."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

from ledger import canonical
from ledger.audit import database
from ledger.audit.attempts import AttemptsByStage
from ledger.audit.rules import MAY_STAND_IN
from ledger.audit.stored import STAND_IN, WHOLE_LEDGER, Pages, Stored, decoded
from ledger.canonical import Json
from ledger.provenance.objects import Objects
from ledger.registry.registry import Registry
from ledger.state.cells import StageCells
from ledger.state.outline import FrozenStage, Outline
from ledger.store.chain import Entry, Receipt, scope
from ledger.store.layout import AttemptFolder, Layout

# All else may tell of a blind stage's metrics: an error's text can, and so can a log's hash.
_UNTELLING = {
    *("kind", "time", "stage", "cell", "claim", "attempt", "offset", "state", "outcome"),
    *("started", "wall_seconds", "cores", "peak_memory", "host", "device", "environment"),
}
_EMPTIED: dict[str, Json] = {"record": {"metrics": {}}, "late": {"events": []}}


class Evidence:
    """One lineage at a receipt. What a blind stage still hides is not in it."""

    def __init__(
        self,
        name: str,
        receipt: Receipt,
        outline: Outline,
        pages: Pages,
        folder: Path,
        cells: Mapping[int, StageCells] | None = None,
        attempts: AttemptsByStage | None = None,
    ) -> None:
        self.name = name
        self.receipt = receipt
        self.outline = outline
        """Of the lineage's rows, and of those that concern the whole ledger."""
        self.pages = pages
        """Every row up to the receipt, as a bundle stores it."""
        self.layout = Layout(folder)  # a bundle's payload is laid out like `.ledger/`
        self.objects = Objects(self.layout.objects)
        self._cells = dict(cells or {})
        self._attempts = attempts

    @classmethod
    def of_ledger(cls, registry: Registry, name: str, receipt: Receipt | None = None) -> Evidence:
        """As of a receipt of this ledger, by default the latest. Nothing is verified."""
        with registry.reading() as reader:
            receipt = receipt or reader.receipt
            rows = reader.outline_rows()
        length, whole, outline = receipt.length, Outline(), Outline()
        rows = [entry for entry in rows if entry.seq <= length]
        for entry in rows:
            whole.add(entry)
        lineage = whole.lineage(whole.named(name)[0].protocol.name)
        shown = {WHOLE_LEDGER, *(protocol.name for protocol in lineage)}
        hidden = {seq for seq, stage in whole.by_seq.items() if stage.hidden}
        for entry in rows:
            if entry.protocol in shown:
                if entry.stage in hidden and (body := _stand_in(entry)):
                    entry.body = canonical.loads(body)
                outline.add(entry)

        def pages() -> Iterator[list[Stored]]:
            for page in database.pages(registry.database, length):
                yield [
                    row if row[2] in shown and row[3] not in hidden else _withheld(row, shown)
                    for row in page
                ]

        return cls(name, receipt, outline, pages, registry.layout.folder)

    def rows(self, stage: FrozenStage | None = None) -> Iterator[Entry]:
        """The lineage's rows in chain order, or those filed under one stage."""
        for page in self.pages():
            rows = [row for row in page if (row[3] == stage.seq if stage else row[1] is not None)]
            for entry in decoded(rows):
                entry.kind = entry.kind.removeprefix(STAND_IN)
                yield entry

    def cells(self, stage: FrozenStage) -> StageCells:
        if stage.seq not in self._cells:
            cells = StageCells(stage)
            cells.add(entry.in_stage for entry in self.rows(stage))
            self._cells[stage.seq] = cells
        return self._cells[stage.seq]

    def attempts(self) -> AttemptsByStage:
        return AttemptsByStage(self.rows()) if self._attempts is None else self._attempts

    def attempt_folder(self, claim: str, index: int) -> AttemptFolder:
        """A file that its row names may have been left out of a bundle."""
        return self.layout.attempt(claim, index)


def _withheld(row: Stored, shown: set[str]) -> Stored:
    seq, kind, protocol, stage, cell, row_hash, link, _ = row
    if protocol not in shown:
        return (seq, None, scope(protocol), None, None, row_hash, link, None)
    if kind in MAY_STAND_IN and (body := _stand_in(decoded([row])[0])):
        return (seq, STAND_IN + kind, protocol, stage, cell, row_hash, link, body.encode())
    return row


def _stand_in(entry: Entry) -> str | None:
    """What a bundle shows in place of a blind stage's row, unless the row tells nothing."""
    if entry.kind not in MAY_STAND_IN or entry.body.keys() <= _UNTELLING:
        return None
    kept = {key: item for key, item in entry.body.items() if key in _UNTELLING}
    return canonical.dumps(kept | _EMPTIED.get(entry.kind, {}) | {"blind": True})
