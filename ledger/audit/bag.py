"""BagIt (RFC 8493): a folder whose manifests list every file's hash, and the same as a zip."""

from __future__ import annotations

import errno
import hashlib
import os
import re
import shutil
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ledger.errors import BadInput, VerificationFailed
from ledger.provenance.objects import hash_file
from ledger.wording import size

PAYLOAD = "data"
DECLARATION = "bagit.txt"
_MANIFEST, _TAG_MANIFEST = "manifest-sha256.txt", "tagmanifest-sha256.txt"
_DECLARED = b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n"
# What a file manager leaves wherever it has looked.
_LITTER = re.compile(r"(?:^|/)(?:\.DS_Store|Thumbs\.db|\._[^/]*)\Z|^__MACOSX/").search
_CHUNK_BYTES = 2**20


def can_hold(path: str) -> bool:
    """Whether every BagIt tool and file system will take this path to mean the same."""
    plain = path.isprintable() and not re.search(r"[%$\\]|[ .]$", path)
    return plain and unicodedata.is_normalized("NFC", path) and not _LITTER(path)


class Bag:
    """Writes one. Paths start at its top, so the payload's start with `data/`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.hashes: dict[str, str] = {}
        self.size = 0

    def add(self, path: str, chunks: Iterable[bytes]) -> None:
        target, hasher = f"{self.folder}/{path}", hashlib.sha256()
        os.makedirs(os.path.dirname(target), exist_ok=True)
        with open(target, "xb") as file:
            for chunk in chunks:
                hasher.update(chunk)
                file.write(chunk)
            self.size += file.tell()
        self.hashes[path] = hasher.hexdigest()

    def seal(self, identifier: str) -> None:
        for path, content in own_files(self.folder, self.hashes, identifier).items():
            self.add(path, [content])
        self.add(_TAG_MANIFEST, [_manifest(self.hashes, payload=False)])

    def zip_to(self, archive: Path, top: str) -> None:
        with zipfile.ZipFile(archive, "x") as zipped:
            for path in sorted(self.hashes):
                member = zipfile.ZipInfo(f"{top}/{path}")  # dated 1980, whenever it is written
                member.external_attr = (stat.S_IFREG | 0o644) << 16
                member.compress_type = zipfile.ZIP_DEFLATED
                member.file_size = os.path.getsize(f"{self.folder}/{path}")
                with open(f"{self.folder}/{path}", "rb") as source, zipped.open(member, "w") as out:
                    shutil.copyfileobj(source, out, _CHUNK_BYTES)


def own_files(folder: Path, hashes: Mapping[str, str], identifier: str) -> dict[str, bytes]:
    """What BagIt itself says of a payload."""
    sizes = [os.path.getsize(f"{folder}/{path}") for path in hashes if _in_payload(path)]
    about = f"External-Identifier: {identifier}\nPayload-Oxum: {sum(sizes)}.{len(sizes)}\n"
    manifest = _manifest(hashes, payload=True)
    return {DECLARATION: _DECLARED, "bag-info.txt": about.encode(), _MANIFEST: manifest}


def _in_payload(path: str) -> bool:
    return path.startswith(f"{PAYLOAD}/")


def _manifest(hashes: Mapping[str, str], payload: bool) -> bytes:
    paths = sorted(path for path in hashes if _in_payload(path) == payload)
    return "".join([f"{hashes[path]}  {path}\n" for path in paths]).encode(errors="replace")


def checked_hashes(folder: Path) -> dict[str, str]:
    """Every file's hash, once the manifests list exactly these. No listed path is ever opened."""
    hashes = {path: hash_file(f"{folder}/{path}") for path in _files(folder)}
    for name in (_TAG_MANIFEST, _MANIFEST):
        if name not in hashes:
            raise VerificationFailed(f"{name} is missing.")
        hashes.pop(_TAG_MANIFEST, None)
        payload, text = name == _MANIFEST, (folder / name).read_bytes()
        if text == _manifest(hashes, payload):
            continue
        lines = (line.partition("  ") for line in text.decode(errors="replace").splitlines())
        listed = {path: sha256 for sha256, _, path in lines}
        present = {path for path in hashes if _in_payload(path) == payload}
        for path in sorted(present | listed.keys()):
            if path not in present:
                raise VerificationFailed(f"{path} is missing, though {name} lists it.")
            if path not in listed:
                raise VerificationFailed(f"{path} was added: {name} does not list it.")
            if hashes[path] != listed[path]:
                raise VerificationFailed(f"{path} was altered: its hash is not that in {name}.")
        raise VerificationFailed(f"{name} was altered, in its order or its line endings.")
    return hashes


def _files(folder: Path) -> Iterator[str]:
    pending = [""]
    while pending:
        above = pending.pop()
        with os.scandir(f"{folder}/{above}") as found:
            for each in found:
                path = above + each.name
                if each.is_dir(follow_symlinks=False):
                    pending.append(f"{path}/")
                elif not each.is_file(follow_symlinks=False):
                    raise VerificationFailed(f"{path} is a link or a device; a bundle holds none.")
                elif not _LITTER(path):
                    yield path


def unzip(archive: Path, into: Path) -> Path:
    """Unpack a stranger's zip as plain files, all inside an empty folder. Returns the bag's top."""
    try:
        with zipfile.ZipFile(archive) as zipped:
            members = [
                member
                for member in zipped.infolist()
                if not member.is_dir() and not _LITTER(member.filename)
            ]
            needed = sum(member.file_size + 4096 for member in members)
            if needed > shutil.disk_usage(into).free / 2:
                raise BadInput(
                    f"{archive} unpacks to {size(needed)}, over half the room in {into.parent}. "
                    "If that is as it should be, set TMPDIR to a larger disk."
                )
            for member in members:
                _unpack(zipped, member, into)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise VerificationFailed(f"{archive} is damaged, or not a zip ({error}).") from None
    tops = list(into.iterdir())
    return tops[0] if len(tops) == 1 and tops[0].is_dir() else into


def _unpack(zipped: zipfile.ZipFile, member: zipfile.ZipInfo, into: Path) -> None:
    name = member.filename
    if not {"", ".", ".."}.isdisjoint(name.split("/")) or not can_hold(name):
        raise VerificationFailed(f"The zip names {name!r}, which is not a plain path inside it.")
    if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG):
        raise VerificationFailed(f"{name} is a link or a device; a bundle holds none.")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise VerificationFailed(f"{name} is neither stored nor deflated. Unpack the zip yourself.")
    if member.header_offset < 0:
        raise zipfile.BadZipFile(f"{name} starts before the file does")
    try:
        os.makedirs(os.path.dirname(f"{into}/{name}"), exist_ok=True)
        with zipped.open(member) as source, open(f"{into}/{name}", "xb") as target:
            shutil.copyfileobj(source, target, _CHUNK_BYTES)
    except (FileExistsError, NotADirectoryError):
        raise VerificationFailed(f"The zip holds {name} twice, or inside a file.") from None
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG:
            raise VerificationFailed(f"The zip has too long a name: {name:.60}...") from None
        raise
