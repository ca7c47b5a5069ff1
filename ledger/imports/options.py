"""What only the file's owner can know. Each is asked for when a file leaves it open."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ImportOptions:
    decimal: Literal["point", "comma"] | None = None
    percent: Literal["fraction", "points"] | None = None
    """Whether 72.5% is 0.725 or 72.5."""
    empty: Literal["null", "nan"] | None = None
    text: Sequence[str] = ()
    """Metrics that are text, whatever they look like."""
    skip_undeclared: bool = False
