"""Check this bundle's files, its hash chain and a receipt. Needs only Python 3.8 or later.

    python3 -I verify.py [FOLDER] [--receipt N:HASH]

Exits 0 if all is well, else 5. It recomputes no verdict and no report: `ledger verify` does.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import re
import sys
from pathlib import Path
from typing import Any

LITTER = re.compile(r"(?:^|/)(?:\.DS_Store|Thumbs\.db|\._[^/]*)\Z|^__MACOSX/")


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def check_manifests(top: Path) -> dict[str, str]:
    """The two manifests must list exactly the files that are here. Returns their hashes."""
    hashes = {}
    for path in top.rglob("*"):
        name = path.relative_to(top).as_posix()
        require(not path.is_symlink() and (path.is_dir() or path.is_file()), f"{name} is no file")
        if path.is_file() and not LITTER.search(name) and name != "tagmanifest-sha256.txt":
            hasher = hashlib.sha256()
            with path.open("rb") as file:
                while chunk := file.read(2**20):
                    hasher.update(chunk)
            hashes[name] = hasher.hexdigest()
    for manifest, payload in (("tagmanifest-sha256.txt", False), ("manifest-sha256.txt", True)):
        names = sorted(name for name in hashes if name.startswith("data/") == payload)
        due = [f"{hashes[name]}  {name}\n".encode() for name in names]
        listed = (top / manifest).read_bytes().splitlines(keepends=True)
        for line in sorted(set(due) ^ set(listed)):
            require(False, f"{line[66:].decode().strip()} differs from what {manifest} lists")
        require(due == listed, f"{manifest} is out of order")
    return hashes


def vouched_for(top: Path, body: Any, row_hash: str, cell: str) -> list[tuple[str, str, bool]]:
    """The files that a row names: path in data/, hash, and whether it may go by hash only."""
    objects = []
    if body["kind"] == "protocol":
        objects = [body["source"]]
    elif body["kind"] == "stage" and body["document"]:
        objects = [body["document"]["sha256"]]
    elif body["kind"] == "revision":
        tree = body["tree"]
        require(re.fullmatch("[0-9a-f]{64}", tree), "a snapshot is not named by a hash")
        snapshot = json.loads((top / "data/objects" / tree[:2] / tree[2:]).read_bytes())
        objects = [tree, *(entry[0] for entry in snapshot["files"].values())]
    found = [(f"objects/{sha[:2]}/{sha[2:]}", sha, False) for sha in objects]
    run = body["claim"] if body["kind"] == "attempt" else body.get("run", row_hash)
    named = {"log.txt": body.get("log", {}), "curve.jsonl": body.get("curve", {})}
    named.update((f"artifacts/{name}", each) for name, each in body.get("artifacts", {}).items())
    return found + [
        (f"attempts/{run[:20]}/{cell or 0}/{name}", each["sha256"], "/" in name)
        for name, each in named.items()
        if "sha256" in each
    ]


def verify(top: Path, receipt: str | None) -> None:
    hashes = check_manifests(top)
    for name, sha in hashes.items():
        if name.startswith("data/objects/"):
            require(name == f"data/objects/{sha[:2]}/{sha[2:]}", f"{name} was altered")
    about = json.loads((top / "data/bundle.json").read_bytes())
    require(about["format"] == 1, "this script knows only format 1")
    own = {sha256(name.encode()) for name in ["", *about["protocols"]]}
    head, length, stand_ins, held = bytes(32), 0, 0, receipt is None
    with (top / "data/chain.tsv").open("rb") as lines:
        for length, line in enumerate(lines, 1):
            seq, link, row_hash, protocol, *shown = line.decode()[:-1].split("\t")
            require(seq == str(length), f"row {seq} stands where row {length} belongs")
            scope = sha256(protocol.encode()) if shown else bytes.fromhex(protocol)
            require(len(scope) == 32 and len(row_hash) == 64, f"row {seq} is malformed")
            require((scope in own) == bool(shown), f"row {seq} is wrongly withheld, or shown")
            if shown and shown[0].startswith("~"):
                stand_ins += 1
            elif shown:
                require(sha256(shown[3].encode()).hex() == row_hash, f"row {seq} was edited")
                for name, sha, optional in vouched_for(
                    top, json.loads(shown[3]), row_hash, shown[2]
                ):
                    absent = sha if optional or name in about["left_out"] else None
                    found = hashes.get(f"data/{name}", absent)
                    require(found == sha, f"data/{name} is not the file that row {seq} names")
            head = sha256(head + scope + bytes.fromhex(row_hash))
            require(head.hex() == link, f"the chain breaks at row {seq}")
            held = held or receipt == f"{length}:{link}"
    require(about["receipt"] == f"{length}:{head.hex()}", "the chain is not the one exported")
    require(held, f"the chain does not hold the receipt {receipt}: it was cut short or rewritten")
    print(f"Verified {len(hashes) + 1} files and a chain of {length} rows: {about['receipt']}")
    print("It holds your receipt." if receipt else "Only --receipt shows that it was not rebuilt.")
    if stand_ins or about["left_out"]:
        print(f"NOT CHECKED: {stand_ins} rows withheld as blind, {len(about['left_out'])} files.")
    print("Verdicts, report and tables were not recomputed: `ledger verify` does that.")


def main() -> int:
    parser = argparse.ArgumentParser(description="Check a bundle's files, chain and receipt.")
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parent)
    parser.add_argument(
        "--receipt", metavar="N:HASH", type=lambda text: "".join(text.lower().split())
    )
    given = parser.parse_args()
    try:
        verify(given.folder, given.receipt)
    except (ValueError, OSError, LookupError, TypeError, AttributeError, RecursionError) as fault:
        print(f"FAILED: {ascii(str(fault))[1:-1]}", file=sys.stderr)
        return 5
    return 0


if __name__ == "__main__":
    sys.exit(main())
