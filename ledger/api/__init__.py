"""One interface for Python, the command line and the TUI. Every answer is plain data."""

from ledger.api.ledger import Ledger

__all__ = ["Ledger"]
