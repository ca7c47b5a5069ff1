"""The chain of entries with its guards, and the queue index."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _counter(name: str, kind: Any = sa.Integer) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, server_default=sa.text("0"))


def _partial_index(name: str, table: str, columns: list[str], where: str) -> None:
    op.create_index(name, table, columns, sqlite_where=sa.text(where))


def upgrade() -> None:
    op.create_table(
        "entries",
        sa.Column("seq", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("protocol", sa.Text, nullable=False),
        sa.Column("stage", sa.Integer),
        sa.Column("cell", sa.Integer),
        sa.Column("hash", sa.LargeBinary, nullable=False),
        sa.Column("link", sa.LargeBinary, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    bulk = "('attempt', 'cell', 'claim', 'end', 'record', 'seeds')"
    _partial_index("entries_in_outline", "entries", ["seq"], f"kind NOT IN {bulk}")
    op.create_index("entries_by_stage", "entries", ["stage"])
    _partial_index("entries_by_cell", "entries", ["stage", "cell"], "cell IS NOT NULL")
    _partial_index("entries_by_hash", "entries", ["hash"], "kind NOT IN ('attempt', 'record')")
    op.execute("""CREATE TRIGGER entries_never_change BEFORE UPDATE ON entries
BEGIN SELECT RAISE(ABORT, 'ledger rows are immutable'); END""")
    op.execute("""CREATE TRIGGER entries_never_go BEFORE DELETE ON entries
BEGIN SELECT RAISE(ABORT, 'ledger rows are immutable'); END""")
    op.execute("""CREATE TRIGGER entries_only_append BEFORE INSERT ON entries
WHEN NEW.seq IS NOT (SELECT coalesce(max(seq), 0) + 1 FROM entries)
BEGIN SELECT RAISE(ABORT, 'ledger rows are immutable: a new row goes at the end'); END""")
    op.execute("""CREATE TRIGGER one_record_a_cell BEFORE INSERT ON entries
WHEN NEW.kind = 'record' AND EXISTS (
    SELECT 1 FROM entries WHERE stage = NEW.stage AND cell = NEW.cell AND kind = 'record')
BEGIN SELECT RAISE(ABORT, 'this cell already has a record'); END""")

    op.create_table(
        "queue",
        sa.Column("stage", sa.Integer, primary_key=True),
        sa.Column("cell", sa.Integer, primary_key=True),
        sa.Column("grp", sa.Integer),
        sa.Column("device", sa.Text),
        sa.Column("claim", sa.Integer),
        _counter("tried", sa.Boolean),
        _counter("spent"),
        _counter("elapsed", sa.Float),
        sa.Column("previous", sa.Text),
        sqlite_with_rowid=False,
    )
    _partial_index("queue_by_group", "queue", ["stage", "grp"], "grp IS NOT NULL")
    _partial_index("queue_by_spent", "queue", ["stage", "spent"], "spent > 0")
    op.create_table(
        "spools",
        sa.Column("claim", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("stage", sa.Integer, nullable=False),
        sa.Column("lowest_cell", sa.Integer, nullable=False),
        sa.Column("highest_cell", sa.Integer, nullable=False),
        _counter("collected"),
        _counter("ended", sa.Boolean),
    )
    op.create_table(
        "tallies",
        sa.Column("stage", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("first_cell", sa.Integer, nullable=False),
        *map(_counter, ["cells", "ok", "nonfinite", "timeout", "attempts"]),
        _counter("seconds", sa.Float),
        _counter("core_seconds", sa.Float),
    )
