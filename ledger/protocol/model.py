"""A checked protocol as plain data: what is frozen, and all that is needed after the freeze."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any

from ledger.canonical import Json

BUNDLED_PREFIX = "ledger.runners."
HEADER_KEYS = ("question", "limits", "cites", "follows")
"""What a protocol says outside its stages."""


@dataclass(frozen=True)
class Stage:
    """A stage with its defaults filled in. Two spellings of one stage give equal values."""

    name: str
    role: str = "confirmation"
    after: list[str] = field(default_factory=list)
    run: str | None = None
    command: list[str] | None = None
    """Already split into words; `{name}` placeholders are filled when a cell runs."""
    params: Json = field(default_factory=dict)
    grid: list[list[list[Any]]] = field(default_factory=list)
    """Blocks of [key, setting] pairs. Pairs, since canonical JSON would lose the keys' order."""
    seeds: list[list[Any]] = field(default_factory=list)
    """[key, setting] pairs; a setting is a scalar, a list, or {"range": N}."""
    metrics: list[str] = field(default_factory=list)
    metrics_from: Json | None = None
    """For a command that knows nothing of us: {"file": path} or {"patterns": {metric: regex}}."""
    let: list[list[str]] = field(default_factory=list)
    """[name, expression] pairs, in the file's order, as are `gates`."""
    gates: list[list[str]] = field(default_factory=list)
    select: dict[str, Json] = field(default_factory=dict)
    """Each has `value`, `where` (or None), `order` and `per`, and `otherwise` if it was given."""
    reads: list[str] = field(default_factory=list)
    """The earlier stages that its expressions name in `cells(stage=...)`."""
    outcomes: dict[str, str] = field(default_factory=dict)
    opens: list[str] = field(default_factory=list)
    holdout: str | None = None
    reuse: str | None = None
    blind: bool = False
    together: list[str] = field(default_factory=list)
    gpus: int | None = None
    wall_cap: float | None = None
    """Seconds."""
    retries: int = 2
    max_failed: int = 0
    reuse_process: bool = False
    views: list[Json] = field(default_factory=list)

    def to_json(self) -> Json:
        """Only what differs from the defaults, so that a new key leaves old identities alone."""
        plain = Stage(name="")
        values = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        return {key: value for key, value in values.items() if value != getattr(plain, key)}

    @property
    def runner(self) -> str:
        return self.run or " ".join(self.command or ())

    @property
    def bundled(self) -> bool:
        return self.run is not None and self.run.startswith(BUNDLED_PREFIX)

    @property
    def axes(self) -> list[str]:
        """The `grid` and `seeds` keys, in the file's order."""
        pairs = [pair for block in [*self.grid, self.seeds] for pair in block]
        return list(dict.fromkeys(key for key, _ in pairs))

    @property
    def needed_selections(self) -> list[str]:
        """Each `stage.selection` that stands in for a setting."""
        return list(dict.fromkeys(references([self.params, self.grid, self.seeds])))

    @property
    def selects_from(self) -> list[str]:
        """The stages that make those selections."""
        return list(dict.fromkeys(name.partition(".")[0] for name in self.needed_selections))


@dataclass(frozen=True)
class Input:
    path: str
    """As written: absolute, or relative to the protocol file's folder."""
    sealed: bool = False


@dataclass(frozen=True)
class Protocol:
    name: str
    stages: dict[str, Stage]
    question: str = ""
    document: str | None = None
    limits: list[str] = field(default_factory=list)
    cites: dict[str, Json] = field(default_factory=dict)
    follows: str | None = None
    code: list[str] | None = None
    inputs: dict[str, Input] = field(default_factory=dict)

    def inputs_of(self, stage: Stage) -> dict[str, Input]:
        """The inputs that exist for a stage: the open ones, and the sealed ones that it opens."""
        return {
            name: declared
            for name, declared in self.inputs.items()
            if not declared.sealed or name in stage.opens
        }


def selection_named(setting: Any) -> str | None:
    """The `stage.selection` of a `{selected: ...}` setting; None for any other."""
    if isinstance(setting, dict) and setting.keys() == {"selected"}:
        return str(setting["selected"])
    return None


def references(setting: Any) -> Iterator[str]:
    if (reference := selection_named(setting)) is not None:
        yield reference
    elif isinstance(setting, (dict, list)):
        for item in setting.values() if isinstance(setting, dict) else setting:
            if isinstance(item, (dict, list)):
                yield from references(item)
