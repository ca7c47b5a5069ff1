"""A bundle's bundle.json: what it is of, and what it leaves out."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field

from ledger.audit.files import Vouched
from ledger.errors import BadInput, VerificationFailed
from ledger.wording import counted, listed

FORMAT = 1
CONTENTS, CHAIN = "data/bundle.json", "data/chain.tsv"

_REASONS = {
    "credential": "may hold a credential",
    "sealed": "holding a sealed input's bytes",
    "missing": "no longer on the author's disk",
    "name": "with a name that a bundle cannot hold",
}


@dataclass
class Contents:
    name: str
    receipt: str
    protocols: list[str]
    program: str
    largest_artifact: int | None
    pyarrow: str | None
    left_out: dict[str, str] = field(default_factory=dict)
    """Files that would otherwise be there, by their path in the payload, each with its reason."""
    format: int = FORMAT

    def encode(self) -> bytes:
        return f"{json.dumps(asdict(self), indent=1, sort_keys=True)}\n".encode()

    @classmethod
    def decode(cls, text: bytes) -> Contents:
        try:
            fields = json.loads(text)
            if fields["format"] > FORMAT:
                raise BadInput(
                    f"This bundle has format {fields['format']}, newer than this program's "
                    f"{FORMAT}. Upgrade prereg-ledger to verify it."
                )
            contents = cls(**fields)
            if contents.encode() == text and set(contents.left_out.values()) <= _REASONS.keys():
                return contents
        except (ValueError, TypeError, KeyError, AttributeError):
            pass
        raise VerificationFailed(f"{CONTENTS} is malformed.")


class Omissions:
    """Counts what goes by hash only, to say so."""

    def __init__(self) -> None:
        self.artifacts = 0
        self._names: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, file: Vouched, reason: str) -> None:
        self._names[reason].append(file.what if file.path.startswith("objects/") else file.path)

    def remarks(self) -> list[str]:
        found = [
            f"By hash only, {counted(len(names), 'file')} ({_REASONS[reason]}): {listed(names, 3)}."
            for reason, names in self._names.items()
        ]
        if self.artifacts:
            many = counted(self.artifacts, "artifact")
            found.append(f"By hash only, {many} (large, or made where a sealed input was open).")
        return found
