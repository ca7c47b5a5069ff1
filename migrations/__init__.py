"""Alembic migrations of the ledger's database. None may change a stored body or hash."""
