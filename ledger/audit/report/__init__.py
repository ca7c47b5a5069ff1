"""What a bundle shows of its evidence. The same evidence always gives the same bytes."""

from __future__ import annotations

from ledger.audit.evidence import Evidence
from ledger.audit.report.page import page
from ledger.audit.report.paper import markdown
from ledger.audit.report.records import csv, parquet
from ledger.audit.report.stages import shown_stages

__all__ = ["files", "parquet"]


def files(evidence: Evidence) -> dict[str, bytes]:
    """Each file of the report, by its name in the bundle."""
    stages = shown_stages(evidence)
    return {
        "report.html": page(evidence, stages).encode(),
        "records.csv": csv(evidence),
        "table.md": markdown(stages, str(evidence.receipt)).encode(),
    }
