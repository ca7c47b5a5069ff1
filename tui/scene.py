"""What the TUI knows of the ledger, and which stage it is looking at."""

from __future__ import annotations

from dataclasses import dataclass, field

from ledger.canonical import Json


@dataclass
class Scene:
    receipt: str = ""
    """Empty until the first status has come."""
    protocols: list[Json] = field(default_factory=list)
    claims: list[Json] = field(default_factory=list)
    stages: dict[str, Json] = field(default_factory=dict)
    """Statuses by `protocol/stage`, each also holding that `title` and its `protocol`."""
    chosen: str = ""
    history: list[Json] = field(default_factory=list)
    changes: dict[str, Json] | None = None
    """By protocol; None until the files have been compared."""
    verified: tuple[bool, str] | None = None
    """Whether the last verification held, and the receipt that it reached."""
    trouble: dict[str, str] = field(default_factory=dict)
    """What cannot be read at present, by who found out."""
    busy: str = ""
    """The action that is under way."""

    @property
    def stage(self) -> Json | None:
        return self.stages.get(self.chosen)

    def take(self, status: Json) -> None:
        self.receipt, self.claims = status["receipt"], status["claims"]
        self.protocols, self.stages = status["protocols"], {}
        for protocol in self.protocols:
            about = {key: item for key, item in protocol.items() if key != "stages"}
            for stage in protocol["stages"]:
                stage |= {"title": f"{protocol['name']}/{stage['name']}", "protocol": about}
                self.stages[stage["title"]] = stage
        if self.chosen not in self.stages:
            self.chosen = self.liveliest(list(self.stages))

    def liveliest(self, names: list[str]) -> str:
        """The stage that runs, else one that could, else the newest."""

        def life(name: str) -> tuple[bool, ...]:
            stage = self.stages[name]
            return stage["counts"]["running"] > 0, stage["state"] == "open", not stage["imported"]

        return max(reversed(names), key=life, default="")

    def step(self, step: int) -> None:
        if names := list(self.stages):
            self.chosen = names[(names.index(self.chosen) + step) % len(names)]
