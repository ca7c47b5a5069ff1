"""What `ledger check` found, on the terminal."""

from __future__ import annotations

from ledger import wording
from ledger.canonical import Json
from ledger.cli import output
from ledger.cli.output import bold, dim, say
from ledger.wording import counted


def show_check(found: Json) -> None:
    for stage in found["stages"]:
        after = f", after {', '.join(stage['after'])}" if stage["after"] else ""
        say(bold(f"{found['protocol']}/{stage['name']}"), dim(f"  {stage['role']}{after}"))
        facts = [
            ("runs", stage["runner"]),
            ("params", wording.levels(stage["params"])),
            *(("grid", _axes(block)) for block in stage["grid"]),
            ("seeds", _axes(stage["seeds"])),
            ("cost", f"{counted(stage['cells'], 'cell')}{_cost(stage['cost'])}"),
        ]
        output.table(((dim(name), text) for name, text in facts if text), indent="  ")
        for name, words in stage["gates"].items():
            say("  ", dim("gate "), bold(name), f": {words}")
        say()
    if found["power"]:
        _power(found["power"])
    for remark in found["remarks"]:
        say(remark)
    if not found["refusal"]:
        say("No faults.")


def _axes(block: Json) -> str:
    def axis(key: str, levels: Json) -> str:
        named = ", ".join(wording.value(level, None) for level in levels["first"])
        more = f", ... ({levels['count']:,})" if levels["count"] > len(levels["first"]) else ""
        return f"{key}: {named}{more}"

    return "  ×  ".join(axis(key, levels) for key, levels in block.items())


def _cost(cost: Json | None) -> str:
    if cost is None:
        return "; `ledger try` would tell how long they take"
    each = f"{wording.duration(cost['cell_seconds'])} and {wording.size(cost['peak_memory'])}"
    tries = counted(cost["tries"], "try", "tries")
    return f" of about {each}: {wording.duration(cost['seconds'])} on one job, going by {tries}"


def _power(power: Json) -> None:
    effects = "; ".join(
        f"{effect['size']:+g} on {wording.levels(effect['where']) or 'every cell'}"
        for effect in power["effects"]
    )
    say(bold(f"How often the gates of {power['stage']} would pass"))
    studies = f"{power['rounds']:,} simulated studies with a normal {power['metric']}"
    say(f"  {studies} around {power['baseline']:g} (--baseline); effect: {effects or 'none'}")
    rows = [
        [name, *(f"{share:.0%}" for share in shares.values())]
        if shares["without"] is not None
        else [name, "not simulated: it reads something else", ""]
        for name, shares in [*power["gates"].items(), ("(all those simulated)", power["together"])]
    ]
    output.table(rows, ["gate", "with the effect", "without it"], indent="  ")
    say()
