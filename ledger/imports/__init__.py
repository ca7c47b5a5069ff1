"""A file of results, read against a stage's cells. Pure: bytes in, records or faults out."""

from ledger.imports.options import ImportOptions
from ledger.imports.results import Results, read_results

__all__ = ["ImportOptions", "Results", "read_results"]
