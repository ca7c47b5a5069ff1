"""The SQLite file: its tables, the hash chain and transactions."""
