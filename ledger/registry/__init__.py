"""The rules. Every write to a ledger goes through this package."""
