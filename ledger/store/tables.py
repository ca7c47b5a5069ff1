"""The declared tables. Migrations must arrive at exactly these.

Queries do without them: importing SQLAlchemy would take longer than most commands do.
"""

from __future__ import annotations

from sqlalchemy import (
    Boolean,
    Column,
    Float,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

from ledger.store.schema import FOUND_BY_HASH, IN_OUTLINE

metadata = MetaData()

entries = Table(
    "entries",
    metadata,
    Column("seq", Integer, primary_key=True, autoincrement=False),
    Column("kind", Text, nullable=False),
    Column("protocol", Text, nullable=False),
    Column("stage", Integer),
    Column("cell", Integer),
    Column("hash", LargeBinary, nullable=False),
    Column("link", LargeBinary, nullable=False),
    Column("body", Text, nullable=False),
    Index("entries_in_outline", "seq", sqlite_where=text(IN_OUTLINE)),
    Index("entries_by_stage", "stage"),
    Index("entries_by_cell", "stage", "cell", sqlite_where=text("cell IS NOT NULL")),
    # Scattered index writes would slow each commit of results, which are seldom sought by hash.
    Index("entries_by_hash", "hash", sqlite_where=text(FOUND_BY_HASH)),
)

# The three tables below are the queue index: mutable, and derived from the entries.

queue = Table(
    "queue",  # the cells that have no record yet
    metadata,
    Column("stage", Integer, primary_key=True),
    Column("cell", Integer, primary_key=True),
    Column("grp", Integer),
    Column("device", Text),  # where its group is pinned
    Column("claim", Integer),
    Column("tried", Boolean, nullable=False, server_default=text("0")),  # within that claim
    Column("spent", Integer, nullable=False, server_default=text("0")),
    Column("elapsed", Float, nullable=False, server_default=text("0")),
    Column("previous", Text),  # the claim whose attempt left files to resume from
    Index("queue_by_group", "stage", "grp", sqlite_where=text("grp IS NOT NULL")),
    Index("queue_by_spent", "stage", "spent", sqlite_where=text("spent > 0")),
    sqlite_with_rowid=False,
)

spools = Table(
    "spools",  # open claims, and ended ones whose executor might yet write
    metadata,
    Column("claim", Integer, primary_key=True, autoincrement=False),
    Column("id", Text, nullable=False),
    Column("stage", Integer, nullable=False),
    Column("lowest_cell", Integer, nullable=False),
    Column("highest_cell", Integer, nullable=False),
    Column("collected", Integer, nullable=False, server_default=text("0")),  # bytes
    Column("ended", Boolean, nullable=False, server_default=text("0")),
)

tallies = Table(
    "tallies",
    metadata,
    Column("stage", Integer, primary_key=True, autoincrement=False),
    Column("first_cell", Integer, nullable=False),  # a stage's cells are consecutive entries
    *(
        Column(name, Integer, nullable=False, server_default=text("0"))
        for name in ("cells", "ok", "nonfinite", "timeout", "attempts")
    ),
    Column("seconds", Float, nullable=False, server_default=text("0")),
    Column("core_seconds", Float, nullable=False, server_default=text("0")),
)
