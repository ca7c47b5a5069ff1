"""Where things live inside `.ledger/`. Standard library only."""

from __future__ import annotations

import os
from pathlib import Path

from ledger.errors import BadInput

FOLDER_NAME = ".ledger"
_NAME_DIGITS = 20  # of a claim's hash, in the names of its files


class Layout:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.project = self.folder.parent
        """Stored paths are relative to this, so that a project can move."""
        self.database = self.folder / "ledger.db"
        self.objects = self.folder / "objects"
        self.hash_cache = self.folder / "hashes.cache"
        self.schema = self.folder / "protocol.schema.json"
        self.attempts = self.folder / "attempts"
        self.spools = self.folder / "spools"
        self.locks = self.folder / "locks"
        self.scratch = self.folder / "scratch"

    @classmethod
    def at(cls, place: Path) -> Layout:
        """The ledger that a user means by a path: the ledger's own folder, or its project."""
        is_ledger = place.name == FOLDER_NAME or (place / "ledger.db").exists()
        return cls(place if is_ledger else place / FOLDER_NAME)

    @classmethod
    def find(cls, given: str | os.PathLike[str] | None = None) -> Layout:
        """The given ledger, else `LEDGER_DIR`, else the nearest upward, else one to make here."""
        if place := given or os.environ.get("LEDGER_DIR"):
            return cls.at(Path(place).expanduser())
        here = Path.cwd()
        found = (folder for folder in [here, *here.parents] if (folder / FOLDER_NAME).is_dir())
        return cls(next(found, here) / FOLDER_NAME)

    def require(self) -> Layout:
        if not self.database.exists():
            raise BadInput(
                f"There is no ledger at {self.folder}.\n"
                "Start one with `ledger init`, or name one with --ledger DIR or LEDGER_DIR."
            )
        return self

    def relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.project)).as_posix()

    def spool(self, claim: str) -> Path:
        return self.spools / f"{claim[:_NAME_DIGITS]}.spool"

    def attempt(self, claim: str, cell: int) -> AttemptFolder:
        return AttemptFolder(f"{self.attempts}/{claim[:_NAME_DIGITS]}/{cell}")


class AttemptFolder:
    """An attempt's files. Each exists only if the attempt had something to put in it."""

    def __init__(self, path: str) -> None:
        self._path = path  # as text, since most attempts never need a `Path`, which is slow

    @property
    def path(self) -> Path:
        return Path(self._path)

    @property
    def log(self) -> Path:
        return Path(f"{self._path}/log.txt")

    @property
    def curve(self) -> Path:
        return Path(f"{self._path}/curve.jsonl")

    @property
    def artifacts(self) -> Path:
        return Path(f"{self._path}/artifacts")
