"""What a bundle shows of its evidence. The same evidence always gives the same bytes."""

from __future__ import annotations

import html
from typing import TYPE_CHECKING

from ledger import wording
from ledger.audit.report.records import csv, parquet
from ledger.state.report import shown_verdict

if TYPE_CHECKING:
    from ledger.audit.evidence import Evidence

__all__ = ["files", "parquet"]


def files(evidence: Evidence) -> dict[str, bytes]:
    """Each file of the report, by its name in the bundle."""
    rows = [f"| {stage.name} | {shown_verdict(stage)} |\n" for stage in evidence.outline.stages]
    table = wording.printable("| Stage | Verdict |\n|---|---|\n" + "".join(rows))
    page = f'<!doctype html>\n<meta charset="utf-8">\n<pre>{html.escape(table)}</pre>\n'
    return {"report.html": page.encode(), "records.csv": csv(evidence), "table.md": table.encode()}
