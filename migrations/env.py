"""Alembic's entry point. The caller owns the transaction, so a migration is all or nothing."""

from alembic import context

from ledger.store.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
