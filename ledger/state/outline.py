"""Every protocol and stage and how it stands, from the few rows that are not about single cells."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ledger.canonical import Json
from ledger.errors import BadInput
from ledger.protocol.model import Stage
from ledger.store.chain import Entry


class Standing(NamedTuple):
    state: str
    """open, waiting, blocked, abandoned or superseded; or its verdict: pass, fail or complete."""
    reason: str | None = None


@dataclass(eq=False)
class FrozenStage:
    """One version of a stage."""

    entry: Entry
    spec: Stage
    protocol: FrozenProtocol
    revision: Json
    """The code's tree hash, commit and dirty flag."""
    superseded: bool = False
    start: Entry | None = None
    """Written with its first claim."""
    selections: dict[str, Entry] = field(default_factory=dict)
    verdict: Entry | None = None
    closed: Entry | None = None
    events: list[Entry] = field(default_factory=list)
    """All the outline's rows about it."""

    @property
    def seq(self) -> int:
        return self.entry.seq

    @property
    def id(self) -> str:
        return self.entry.id

    @property
    def name(self) -> str:
        return f"{self.protocol.name}/{self.spec.name}"

    @property
    def inputs(self) -> dict[str, Json]:
        return dict(self.entry.body["inputs"])

    @property
    def imported(self) -> Json | None:
        """Where its records came from, if they were imported rather than run."""
        return self.entry.body.get("imported")

    @property
    def planned_name(self) -> str:
        """Its name in the protocol file. An imported stage is kept under another."""
        return str(self.imported["stage"]) if self.imported else self.spec.name

    @property
    def header(self) -> Json:
        """The question, limits, citations and `follows` that go with its verdict."""
        return self.imported["header"] if self.imported else self.protocol.body

    def source(self, name: str) -> FrozenStage:
        """The earlier stage whose cells or selections it reads under this name."""
        if not self.imported:
            return self.protocol.stages[name]
        by_id = {other.id: other for other in self.protocol.all_stages}
        return by_id[self.imported["sources"][name]]

    @property
    def outcome(self) -> str | None:
        """What the protocol says follows from its verdict."""
        return self.verdict.body["outcome"] if self.verdict else None

    @property
    def dropped(self) -> bool:
        """Whether it was taken out of its protocol, with no version in its place."""
        return self.superseded and self.spec.name not in self.protocol.stages

    @property
    def finished(self) -> bool:
        return self.verdict is not None or self.closed is not None

    @property
    def hidden(self) -> bool:
        """Whether `blind` still hides its metrics, curves and logs."""
        if self.spec.blind and self.superseded:  # its logs may tell what its successor will find
            return any(stage.hidden for stage in self.protocol.stages.values())
        return self.spec.blind and not self.finished

    @property
    def earlier_versions(self) -> list[FrozenStage]:
        return [
            other
            for other in self.protocol.all_stages
            if other.spec.name == self.spec.name and other.seq < self.seq
        ]


@dataclass(eq=False)
class FrozenProtocol:
    name: str
    versions: list[Entry] = field(default_factory=list)
    stages: dict[str, FrozenStage] = field(default_factory=dict)
    """The current version's stages, in the file's order."""
    all_stages: list[FrozenStage] = field(default_factory=list)
    """Superseded and imported ones too."""
    closed: Entry | None = None
    events: list[Entry] = field(default_factory=list)
    """All the outline's rows about it."""
    standings: dict[int, Standing] = field(default_factory=dict)
    """Worked out since the last of those rows, by stage."""

    @property
    def body(self) -> Json:
        """Its current row; if it was never frozen, the header of its latest import."""
        if self.versions:
            return self.versions[-1].body
        return next((stage.header for stage in self.all_stages[::-1] if stage.imported), {})

    @property
    def shown_stages(self) -> list[FrozenStage]:
        return [*self.stages.values(), *(stage for stage in self.all_stages if stage.imported)]


class Outline:
    def __init__(self) -> None:
        self.length = 0
        """The place of the last row added."""
        self.by_seq: dict[int, FrozenStage] = {}
        self.tries: list[Entry] = []
        self._by_id: dict[str, FrozenStage] = {}
        self._named: dict[str, FrozenProtocol] = {}
        self._bodies: dict[tuple[str, str], Json] = {}

    @property
    def protocols(self) -> dict[str, FrozenProtocol]:
        """Those that hold a stage: a name that was only tried, or refused, is not among them."""
        return {name: each for name, each in list(self._named.items()) if each.all_stages}

    @property
    def stages(self) -> Iterator[FrozenStage]:
        """Every protocol's current stages, oldest protocol first."""
        for protocol in self.protocols.values():
            yield from protocol.stages.values()

    @property
    def shown_stages(self) -> list[FrozenStage]:
        """The same, with each protocol's imported stages after its own."""
        return [stage for protocol in self.protocols.values() for stage in protocol.shown_stages]

    def stage_with_id(self, id: str) -> FrozenStage | None:
        return self._by_id.get(id)

    def events(self, protocol: str) -> list[Entry]:
        return self._named[protocol].events if protocol in self._named else []

    def body_of(self, protocol: str, id: str) -> Json | None:
        """A revision or an environment. Each protocol holds its own, once."""
        return self._bodies.get((protocol, id))

    def add(self, entry: Entry) -> None:
        self.length = entry.seq
        body = entry.body
        protocol = self._named.setdefault(entry.protocol, FrozenProtocol(entry.protocol))
        protocol.events.append(entry)
        protocol.standings = {}
        match entry.kind:
            case "revision" | "environment":
                self._bodies[entry.protocol, entry.id] = body
            case "stage":
                revision = self._bodies.get((entry.protocol, body["revision"]), {})
                frozen = FrozenStage(entry, Stage(**body["spec"]), protocol, revision)
                self.by_seq[entry.seq] = self._by_id[entry.id] = frozen
                protocol.all_stages.append(frozen)
            case "protocol":
                current = [self._by_id[id] for id in body["stages"]]
                for former in protocol.stages.values():
                    former.superseded = former not in current
                protocol.stages = {frozen.spec.name: frozen for frozen in current}
                protocol.versions.append(entry)
            case "try":
                self.tries.append(entry)
            case "close":
                for id in body["stages"]:
                    self._by_id[id].closed = entry
                if body["whole"]:
                    protocol.closed = entry
        if entry.stage is not None:
            stage = self.by_seq[entry.stage]
            stage.events.append(entry)
            match entry.kind:
                case "start":
                    stage.start = entry
                case "selection":
                    stage.selections[body["name"]] = entry
                case "verdict":
                    stage.verdict = entry

    def protocol(self, name: str) -> FrozenProtocol:
        if name not in self.protocols:
            raise self._unknown(name)
        return self.protocols[name]

    def named(self, name: str) -> list[FrozenStage]:
        """The stages that `protocol` or `protocol/stage` stands for."""
        protocol = self.protocol(name.partition("/")[0])
        if "/" not in name:
            return list(protocol.stages.values()) or protocol.shown_stages
        if found := [stage for stage in protocol.shown_stages if stage.name == name]:
            return found
        raise self._unknown(name)

    def ancestors(self, follows: str | None) -> list[FrozenProtocol]:
        """The protocol of this name and those that it follows in turn."""
        found: list[FrozenProtocol] = []
        while follows in self._named and self._named[follows] not in found:
            found.append(self._named[follows])
            follows = found[-1].body.get("follows")
        return found

    def lineage(self, *names: str | None) -> list[FrozenProtocol]:
        """Every protocol that `follows` connects with one of these, in either direction."""
        roots = {line[-1] for name in names if (line := self.ancestors(name))}
        return [each for each in self.protocols.values() if self.ancestors(each.name)[-1] in roots]

    def _unknown(self, name: str) -> BadInput:
        protocols = self.protocols
        if not protocols:
            return BadInput(f"Nothing is frozen yet, so no {name!r}. Run `ledger freeze FILE`.")
        if name.endswith((".yaml", ".yml")):
            hint = "Give the protocol's name, not its file."
        elif close := difflib.get_close_matches(
            name, [*protocols, *(stage.name for stage in self.stages)], n=1
        ):
            hint = f"Did you mean {close[0]!r}?"
        else:
            hint = "`ledger status` lists them."
        return BadInput(f"This ledger has no protocol or stage {name!r}. {hint}")
