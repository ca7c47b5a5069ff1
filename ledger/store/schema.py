"""What every process must know of the schema. `tables` declares the rest."""

from ledger.store.chain import BULK_KINDS

REVISION = "0001"
APPLICATION_ID = 0x4C444752  # "LDGR"

# SQLite uses a partial index only when a query repeats its condition, without parameters.
IN_OUTLINE = f"kind NOT IN {BULK_KINDS}"
FOUND_BY_HASH = "kind NOT IN ('attempt', 'record')"

TRIGGERS = {
    "entries_never_change": """CREATE TRIGGER entries_never_change BEFORE UPDATE ON entries
BEGIN SELECT RAISE(ABORT, 'ledger rows are immutable'); END""",
    "entries_never_go": """CREATE TRIGGER entries_never_go BEFORE DELETE ON entries
BEGIN SELECT RAISE(ABORT, 'ledger rows are immutable'); END""",
    "entries_only_append": """CREATE TRIGGER entries_only_append BEFORE INSERT ON entries
WHEN NEW.seq IS NOT (SELECT coalesce(max(seq), 0) + 1 FROM entries)
BEGIN SELECT RAISE(ABORT, 'ledger rows are immutable: a new row goes at the end'); END""",
    "one_record_a_cell": """CREATE TRIGGER one_record_a_cell BEFORE INSERT ON entries
WHEN NEW.kind = 'record' AND EXISTS (
    SELECT 1 FROM entries WHERE stage = NEW.stage AND cell = NEW.cell AND kind = 'record')
BEGIN SELECT RAISE(ABORT, 'this cell already has a record'); END""",
}
