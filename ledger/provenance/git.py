"""What git knows about a work tree. Nothing here writes to the repository."""

from __future__ import annotations

import os
import re
import subprocess
from typing import Self

from ledger.errors import BadInput
from ledger.provenance import disk

# Inside a git hook, the first five would point every call at the hook's repository.
_OVERRIDES = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"),
    *(f"GIT_{kind}_PATHSPECS" for kind in ("LITERAL", "GLOB", "NOGLOB", "ICASE")),
)


class _Call:
    """A git command that runs while we do something else."""

    def __init__(self, folder: str, *arguments: str) -> None:
        self._folder = folder
        try:
            self._process = subprocess.Popen(
                ["git", "--no-optional-locks", "-C", folder, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={name: value for name, value in os.environ.items() if name not in _OVERRIDES},
            )
        except FileNotFoundError:
            raise BadInput(
                f"{folder} is in a git repository, but git is not installed. "
                "Install it, so that ignored files stay out of the snapshot."
            ) from None

    def output(self) -> str:
        """What it printed. Status 1 is git's plain "no" or "none"."""
        printed, complaint = self._process.communicate()
        if self._process.returncode not in (0, 1):
            raise BadInput(
                f"git cannot read the repository at {self._folder}. Mend this and try again:\n"
                + os.fsdecode(complaint).strip()
            )
        return os.fsdecode(printed)

    def entries(self) -> list[str]:
        return self.output().split("\0")[:-1]


def is_work_tree(folder: str) -> bool:
    return os.path.isfile(f"{folder}/.git") or os.path.lexists(f"{folder}/.git/HEAD")


def work_tree(folder: str) -> str | None:
    """The top of the work tree around a real path, unless git ignores that path."""
    top = folder
    while not is_work_tree(top):
        if top == "/":
            return None
        top = os.path.dirname(top)
    if top != folder and _Call(top, "check-ignore", f"./{disk.below(folder, top)}").output():
        return None
    return top


def origin(top: str) -> tuple[str | None, str | None]:
    """The commit that is checked out and the address of the main remote."""
    head = _Call(top, "rev-parse", "--quiet", "--verify", "HEAD")
    settings = _Call(top, "config", "-z", "--get-regexp", r"^remote\..*\.url$")
    commit = head.output().strip() or None
    remotes = dict(entry.partition("\n")[::2] for entry in settings.entries())
    address = remotes.get("remote.origin.url") or next(iter(remotes.values()), None)
    return commit, public_address(address) if address else None


def public_address(address: str) -> str | None:
    """An address without user, password or query. None for a local path or a helper's command."""
    if url := re.fullmatch(r"([a-zA-Z][\w+.-]*)://(?:.*@)?([^?#]*).*", address):
        return None if url[1] == "file" else f"{url[1]}://{url[2]}"
    short = re.fullmatch(r"(?:.*@)?([\w.-]+:(?!:)[^\s?#]+)", address)
    return short[1] if short else None


class Survey:
    """A folder of a work tree or, looking into submodules too, `only` some paths in it.

    Paths are relative to the folder, and a submodule or nested repository is one entry. `tracked`
    is ready inside `with`, where git goes on looking meanwhile. The other lists are ready after.
    """

    def __init__(self, top: str, folder: str, only: list[str] | None = None) -> None:
        self._top, self._folder = top, folder
        paths = [f":(literal){path}" for path in only] if only else [] if folder == top else ["."]
        self.tracked = _Call(folder, "ls-files", "-z", "--", *paths).entries()
        self.changed: list[str] = []
        self.untracked: list[str] = []
        self.ignored: list[str] = []
        self._status = _Call(
            folder,
            *("-c", "core.preloadIndex=false"),  # its threads would crowd out the caller's own pass
            *("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"),
            "--ignored=matching",  # names an ignored folder without looking inside
            f"--ignore-submodules={'none' if only else 'dirty'}",
            *("--", *paths),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        kinds = {"??": self.untracked, "!!": self.ignored}
        for entry in self._status.entries():
            if name := disk.below(os.path.join(self._top, entry[3:].rstrip("/")), self._folder):
                kinds.get(entry[:2], self.changed).append(name)
