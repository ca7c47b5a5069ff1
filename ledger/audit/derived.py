"""The files at a bundle's top. They follow from its payload, so `verify` makes them again."""

from __future__ import annotations

import functools
import hashlib
from importlib import metadata
from pathlib import Path

from ledger.audit import attestations, report
from ledger.audit.evidence import Evidence

PARQUET = "records.parquet"

_HERE = Path(__file__).parent
_README = """\
Audit bundle of {name}, written by prereg-ledger at the receipt
{receipt}

report.html   the study and its verdict: open it in a browser
records.csv   a line for each record
table.md      the results, to paste into a paper
data/         the evidence: chain.tsv, frozen files and code (objects/), logs (attempts/)

To check the files, the chain and a receipt that the authors gave you earlier:

    python3 -I verify.py --receipt N:HASH

That script came with the bundle, so read it before you run it. To recompute the cells, the
verdicts and the report as well, use your own copy of prereg-ledger:

    ledger verify . --receipt N:HASH
"""


def files(evidence: Evidence) -> dict[str, bytes]:
    return {
        "README.txt": _README.format(name=evidence.name, receipt=evidence.receipt).encode(),
        "verify.py": (_HERE / "standalone.py").read_bytes(),
        **attestations.as_files(evidence.outline),
        **report.files(evidence),
    }


@functools.cache
def program() -> str:
    """This program's version, and a hash of all its source that has a say in those files."""
    package, hasher = _HERE.parent, hashlib.sha256()
    parts = [(package / name).rglob("*") for name in ("audit", "state", "gates", "protocol")]
    for path in sorted(path for part in [package.glob("*.py"), *parts] for path in part):
        if path.is_file() and "__pycache__" not in path.parts:
            hasher.update(path.read_bytes())
    return f"{metadata.version('prereg-ledger')}+{hasher.hexdigest()[:12]}"


def pyarrow() -> str | None:
    """The version on which the bytes of a Parquet file depend."""
    try:
        return metadata.version("pyarrow")
    except metadata.PackageNotFoundError:
        return None
