"""Single rows as people see them: in one line, and without what a blind stage still hides."""

from __future__ import annotations

from ledger import wording
from ledger.canonical import Json
from ledger.state.outline import Outline
from ledger.store.chain import Entry
from ledger.wording import counted, listed, short

_TELLING = ("metrics", "progress", "record", "events", "artifacts", "replayed", "salt")


def blinded(body: Json) -> Json:
    """A row's body, or a running attempt, without anything that tells of its metrics."""
    return {key: item for key, item in body.items() if key not in _TELLING} | {"blind": True}


def shown(outline: Outline, entry: Entry) -> Json:
    stage = None if entry.stage is None else outline.by_seq[entry.stage]
    body = entry.body
    if stage is not None and stage.hidden and not body.keys().isdisjoint(_TELLING):
        body = blinded(body)
    named = stage.spec.name if stage else body.get("spec", {}).get("name")
    return {
        "seq": entry.seq,
        "id": entry.id,
        "kind": entry.kind,
        "protocol": entry.protocol,
        "stage": named,
        "time": body.get("time", body.get("started")),
        "summary": summary(body),
        "body": body,
    }


def summary(body: Json) -> str:
    match body["kind"]:
        case "protocol":
            return f"version {body['version']} frozen, with {counted(len(body['stages']), 'stage')}"
        case "stage" if body.get("imported"):
            return f"imported from {body['imported']['file']}: NOT PREREGISTERED"
        case "stage" if body["supersedes"]:
            return f"supersedes {short(body['supersedes'])}: {listed(body['changes'], 2, '; ')}"
        case "stage":
            return "frozen after results could be seen" if body["seen"] else "frozen"
        case "revision":
            return revision(body)
        case "environment":
            gpus = "".join(f", {gpu['name']}" for gpu in body["gpus"])
            return f"Python {body['python']}, {counted(len(body['packages']), 'package')}{gpus}"
        case "seeds":
            return "; ".join(f"{key}: {listed(values)}" for key, values in body["seeds"].items())
        case "cell":
            return wording.levels(body["params"])
        case "start":
            return "first claim"
        case "opening":
            return f"sealed input {body['input']} opened"
        case "claim" if slurm := body.get("slurm"):
            return f"{counted(len(body['cells']), 'cell')} in task {slurm['job']}_{slurm['task']}"
        case "claim":
            return f"{counted(len(body['cells']), 'cell')} on {body.get('device', body['host'])}"
        case "attempt":
            return f"{body['outcome']} after {wording.duration(body['wall_seconds'])}"
        case "record":
            return f"{body['state']} {wording.metrics(body.get('metrics', {}))}".strip()
        case "end":
            lost = (
                body["unaccounted"] and f", {counted(len(body['unaccounted']), 'cell')} unaccounted"
            )
            return (
                f"claim {short(body['claim'])} {'closed' if body['closed'] else 'died'}{lost or ''}"
            )
        case "late":
            return f"events of claim {short(body['claim'])} that came too late, or twice"
        case "selection":
            chosen = [
                f"{wording.levels(group['levels'])} -> {choice(group)}".removeprefix(" -> ")
                for group in body["groups"]
            ]
            return f"{body['name']}: {listed(chosen, 4, '; ')}"
        case "verdict":
            return body["verdict"] + (f": {body['outcome']}" if body["outcome"] else "")  # type: ignore[no-any-return]
        case "refusal":
            differences = listed(body["differences"], 2, "; ")
            return f"{body['request']}: {body['reason']} {differences}".strip()
        case "retry":
            return f"{counted(len({*body['cells'], *body['moved']}), 'cell')}: {body['reason']}"
        case "close":
            return f"{counted(len(body['stages']), 'stage')} abandoned: {body['reason']}"
        case "note":
            return str(body["text"])
        case "try":
            return f"{body['stage_name']} with {wording.levels(body['params'])}"
        case "tried":
            found = wording.metrics(body.get("record", {}).get("metrics", {}))
            return (
                f"{body['outcome']} after {wording.duration(body['wall_seconds'])} {found}".strip()
            )
    return str(body.get("summary", ""))


def choice(group: Json) -> str:
    """What a selection chose for one group."""
    if group["source"] == "none":
        return "nothing selected"
    fallback = " (otherwise)" if group["source"] == "otherwise" else ""
    return wording.value(group["value"], None) + fallback


def revision(body: Json) -> str:
    if body["bundled"]:
        return f"{short(body['tree'])}, a bundled runner"
    if body["commit"] is None:
        return f"{short(body['tree'])}, no commit"
    edits = " with edits" if body["dirty"] else ""
    return f"{short(body['tree'])}, commit {short(body['commit'])}{edits}"
