"""Verify a ledger or a bundle, export one, and draw its report."""
