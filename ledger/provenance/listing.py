"""Which files and links of a project belong in its snapshot."""

from __future__ import annotations

import os
import stat
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from ledger import limits
from ledger.errors import BadInput
from ledger.provenance import disk, git
from ledger.provenance.credentials import looks_secret
from ledger.provenance.hashes import Stamp, stamp

NOT_CONTENT = frozenset({".git", ".ledger", "__pycache__", ".DS_Store"})
_NOT_CODE = NOT_CONTENT | {
    *(".hg", ".svn", ".jj", ".ipynb_checkpoints", ".hypothesis"),
    *(".mypy_cache", ".pytest_cache", ".ruff_cache", ".tox", ".nox"),
}
# A folder that holds one of these is an environment, an exported bundle or a cache.
_MARKERS = ("pyvenv.cfg", "conda-meta", "bagit.txt", "CACHEDIR.TAG")
_ENVIRONMENT_PARTS = ("pyvenv.cfg", "bin", "etc", "include", "lib", "lib64", "share")
_NOT_WORTH_A_MENTION = (".egg-info", "cache", "node_modules", ".idea", ".vscode", ".pixi")


class Listing:
    """Collects entries by their names: paths from `root`, which is a real path.

    A name that is given to `take` may lead through links. All others are taken as they are.
    """

    def __init__(self, root: str, work_tree: str | None) -> None:
        self.root = root
        self.files: dict[str, Stamp] = {}  # whole stats would be slow to keep
        self.links: dict[str, str] = {}  # to real paths, until `finish` makes them relative
        self.withheld: list[str] = []
        self.ignored_folders: list[str] = []
        self.dirty = False
        self._prefix = root.rstrip("/") + "/"
        self._work_tree = work_tree
        self._left_out: set[str] = set()
        self._outsiders: dict[str, str] = {}  # what is left out: path as given -> real path
        self._mounts: dict[str, str] = {"": root}  # what was given to `take` -> real path
        self._wanted: dict[str, bool] = {}
        self._untracked: set[str] = set()
        self._changed: set[str] = set()
        self._ignored: list[str] = []

    def leave_out(self, paths: Iterable[Path]) -> None:
        """Keep these out under any name. Folders must be given before `take` is called."""
        for path in paths:
            self._outsiders[os.path.abspath(path)] = os.path.realpath(path)
        for name, real in self._mounts.items():
            self._leave_out_below(name, real)
        for name in self._left_out:
            self.files.pop(name, None)
            self.links.pop(name, None)

    def take(self, names: list[str]) -> None:
        """Take what the user named, whether or not git ignores it."""
        reals = {name: os.path.realpath(self._path(name)) for name in names}
        self._mounts |= reals
        self.leave_out([])
        for name, real in reals.items():
            if self._is_left_out(name) or NOT_CONTENT.intersection(name.split("/")):
                continue
            status = os.stat(real)
            if stat.S_ISDIR(status.st_mode):
                self._take_folder(name, real)
            elif stat.S_ISREG(status.st_mode):
                self.files[name] = stamp(status)
        self._untracked -= reals.keys()
        self.dirty |= not self._committed(reals)

    def finish(self) -> None:
        """Withhold credentials and links that lead outside, and settle what to point out."""
        for name in self._untracked & self.files.keys():
            if looks_secret(self.root, name, self.files[name][0]):
                del self.files[name]
                self.withheld.append(name)
        above_inputs = {folder for name in self._left_out for folder in disk.parents(name)}
        if self.links:
            self._settle_links(above_inputs)
        self.dirty |= any(name in self.files or name in self.links for name in self._untracked)
        self.dirty |= any(self._is_wanted(name) for name in self._changed)
        self.withheld.sort()
        self.ignored_folders = sorted(
            name
            for name in set(self._ignored) - above_inputs - self._mounts.keys()
            if not name.endswith(_NOT_WORTH_A_MENTION)
            and os.path.isdir(self._path(name))
            and self._is_wanted(name)
            and not self._is_marked(name)
        )

    def _path(self, name: str) -> str:
        return self._prefix + name if name else self.root

    def _leave_out_below(self, name: str, real: str) -> None:
        for given, target in self._outsiders.items():
            if disk.below(real, target) is not None:
                self._left_out.add(name)
            place = os.path.join(os.path.realpath(os.path.dirname(given)), os.path.basename(given))
            for path in (given, place, target):
                if inner := disk.below(path, real):
                    self._left_out.add(disk.join(name, inner))

    def _is_left_out(self, name: str) -> bool:
        return name in self._left_out or not self._left_out.isdisjoint(disk.parents(name))

    def _is_marked(self, folder: str) -> bool:
        path = self._path(folder)
        return any(os.access(f"{path}/{marker}", os.F_OK) for marker in _MARKERS)

    def _is_wanted(self, name: str) -> bool:
        folder, _, base = name.rpartition("/")
        if base in _NOT_CODE or name in self._left_out:
            return False
        wanted = self._wanted.get(folder)
        if wanted is None:
            wanted = self._wanted[folder] = not folder or (
                self._is_wanted(folder)
                and not self._is_marked(folder)
                and not os.path.islink(self._path(folder))  # git's index may be out of date
            )
        return wanted

    def _take_folder(self, name: str, real: str) -> None:
        self._wanted[name] = True
        if os.path.exists(f"{real}/pyvenv.cfg"):  # made by `python -m venv .`
            self._left_out.update(disk.join(name, part) for part in _ENVIRONMENT_PARTS)
        top = real if git.is_work_tree(real) else git.work_tree(real)
        if top is None:
            self._walk(name)
            return

        def from_root(names: list[str]) -> list[str]:
            return [f"{name}/{inner}" for inner in names] if name else names

        with git.Survey(top, real) as survey:
            submodules = self._add(from_root(survey.tracked))
        untracked = from_root(survey.untracked)
        self._untracked.update(untracked)
        self._changed.update(from_root(survey.changed))
        self._ignored += from_root(survey.ignored)
        for folder in submodules + self._add(untracked):
            if git.is_work_tree(self._path(folder)):
                self._take_folder(folder, os.path.realpath(self._path(folder)))
                self.dirty |= folder in self._untracked

    def _walk(self, top: str) -> None:
        pending = [top]
        while pending:
            folder = pending.pop()
            names = [disk.join(folder, child) for child in os.listdir(self._path(folder))]
            self._untracked.update(names)
            for inner in self._add(names):
                if git.is_work_tree(self._path(inner)):
                    self._take_folder(inner, os.path.realpath(self._path(inner)))
                else:
                    pending.append(inner)

    def _add(self, names: list[str]) -> list[str]:
        """Add the wanted files and links among these. Returns the wanted folders."""
        folders = []
        files, prefix = self.files, self._prefix
        with disk.opened(self.root) as root:  # a shorter path is looked up faster
            for name in filter(self._is_wanted, names):
                try:
                    found = stamp(os.lstat(name, dir_fd=root))
                except (FileNotFoundError, NotADirectoryError):
                    continue
                if stat.S_ISREG(mode := found[1]):
                    if not (name.endswith((".zip", ".ZIP")) and _is_zipped_bundle(prefix + name)):
                        files[name] = found
                    if len(files) > limits.SNAPSHOT_FILES:
                        raise self._too_many()
                elif stat.S_ISLNK(mode):
                    if name not in self._mounts:
                        self.links[name] = os.path.realpath(prefix + name)
                elif stat.S_ISDIR(mode) and not self._is_marked(name):
                    folders.append(name)
        return folders

    def _committed(self, reals: dict[str, str]) -> bool:
        """Whether the commit describes what was named. `_take_folder` judges the rest."""
        if self._work_tree is None:
            return True
        check = set()
        for name, real in reals.items():
            if self._is_left_out(name) or real == self._work_tree:
                continue
            inner = disk.below(real, self._work_tree)
            if inner is None or real != self._path(name):
                return False
            nested = [
                folder
                for folder in (inner, *disk.parents(inner))
                if folder and git.is_work_tree(f"{self._work_tree}/{folder}")
            ]
            if nested or name in self.files:
                check.add(nested[-1] if nested else inner)
        if not check:
            return True
        with git.Survey(self._work_tree, self._work_tree, sorted(check)) as survey:
            tracked = check.issubset(survey.tracked)
        return tracked and not survey.changed

    def _settle_links(self, above_inputs: set[str]) -> None:
        holders = {name.rpartition("/")[0] for name in self.files}
        folders = holders.union(*map(disk.parents, holders))
        # A link to an input leads to the input's place in the view, which is empty if sealed.
        places = list(self._mounts.items())
        for given, real in self._outsiders.items():
            if place := disk.below(given, self.root):
                places.append((place, real))
        reals, self.links = self.links, {}
        for name, real in reals.items():
            if name in folders:  # something was named through it, so it is a folder here
                continue
            for place, source in reversed(places):
                inner = disk.below(real, source)
                if inner is None:
                    continue
                target = disk.join(place, inner)
                if target in self.files or target in folders or self._leads_to_input(name, target):
                    self.links[name] = os.path.relpath(f"/{target}", f"/{os.path.dirname(name)}")
                    break
            if name not in self.links and name not in above_inputs:
                self.withheld.append(name)

    def _leads_to_input(self, link: str, target: str) -> bool:
        for given in self._outsiders:
            place = disk.below(given, self.root)
            if (
                place
                and disk.below(place, link) is None
                and (disk.below(target, place) is not None or disk.below(place, target))
            ):
                return True
        return False

    def _too_many(self) -> BadInput:
        counts = Counter("/".join(name.split("/")[:-1][:2]) or "." for name in self.files)
        return too_big(
            f"The code in {self.root} has over {limits.SNAPSHOT_FILES:,} files. Most are in",
            [f"{folder}/ ({count:,} or more)" for folder, count in counts.most_common(5)],
        )


def _is_zipped_bundle(path: str) -> bool:
    """By the name of its first member, which a zip gives at a fixed place."""
    with open(path, "rb") as file:
        start = file.read(512)
    return start[30:][: int.from_bytes(start[26:28], "little")].endswith(b"-audit/README.txt")


def too_big(fault: str, culprits: list[str]) -> BadInput:
    return BadInput(
        f"{fault}:\n"
        + "".join(f"  {culprit}\n" for culprit in culprits)
        + "Declare data under `inputs`, add it to .gitignore, or list just the code under `code`."
    )
