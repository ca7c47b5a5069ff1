"""The terminal interface that `ledger tui` opens."""
