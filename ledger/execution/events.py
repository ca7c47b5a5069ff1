"""What a spool's events may hold. A checksum shows that a line is whole, not that it makes sense.

Rows can never be taken back, so nothing that would break a later reader may become one.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ledger import limits, metrics
from ledger.canonical import Json
from ledger.store.chain import RECORD_STATES

Check = Callable[[Any], bool]

_STARTED = frozenset({"index", "started", "device", "environment", "cores"})
_ENDED = frozenset({"outcome", "wall_seconds"})
_LATEST_SECONDS = 2**35  # some thousand years


def is_sound(kind: Any, fields: Any, declared: list[str] | None) -> bool:
    """Given a stage's `declared` metrics, a record must also be what those would give."""
    check = _EVENTS.get(kind) if type(kind) is str else None
    if check is None or type(fields) is not dict or not check(fields):
        return False
    if declared is None or kind == "environment" or fields.get("outcome") != "finished":
        return True
    found, state = fields["record"]["metrics"], fields["record"]["state"]
    return not metrics.missing(found, declared) and state == metrics.record_state(found, declared)


def _is_text(value: Any) -> bool:
    return type(value) is str


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 2**63


def _is_index(value: Any) -> bool:
    return type(value) is int and 0 <= value < limits.CELLS


def _is_seconds(value: Any) -> bool:
    return type(value) in (float, int) and 0 <= value < _LATEST_SECONDS


def _is_mapping(value: Any) -> bool:
    return type(value) is dict and not metrics.too_deep(value)


def _mapping_of(check: Check) -> Check:
    return lambda value: type(value) is dict and all(map(check, value.values()))


def _list_of(check: Check) -> Check:
    return lambda value: type(value) is list and all(map(check, value))


def _exactly(**checks: Check) -> Check:
    return lambda value: (
        type(value) is dict
        and value.keys() == checks.keys()
        and all(check(value[key]) for key, check in checks.items())
    )


def _is_hash(value: Any) -> bool:
    return type(value) is str and len(value) == 64


_is_file = _exactly(sha256=_is_hash, size=_is_count)
_is_link = _exactly(link=_is_text)


def _are_artifacts(value: Any) -> bool:
    return type(value) is dict and all(
        "\0" not in name
        and {"", ".", ".."}.isdisjoint(name.split("/"))
        and (_is_file(each) or _is_link(each))
        for name, each in value.items()
    )


def _is_record(value: Any) -> bool:
    return (
        type(value) is dict
        and len(value) == 2
        and value.get("state") in RECORD_STATES
        and _is_mapping(value.get("metrics"))
    )


_FIELDS: dict[str, Check] = {
    "index": _is_index,
    "started": _is_seconds,
    "device": _is_text,
    "environment": _is_hash,
    "cores": _is_index,
    "slurm": _exactly(job=_is_count, task=_is_count, node=_is_text),
    "outcome": ("finished", "timeout", "crashed", "lost", "interrupted").__contains__,
    "wall_seconds": _is_seconds,
    "peak_memory": lambda value: value is None or _is_count(value),
    "record": _is_record,
    "error": _is_text,
    "log": _is_file,
    "curve": _is_file,
    "artifacts": _are_artifacts,
    "progress": _exactly(
        step=lambda step: not metrics.too_deep([step]), last=_is_mapping, last_finite=_is_mapping
    ),
}


def _of_an_attempt(needed: frozenset[str], allowed: frozenset[str] = frozenset()) -> Check:
    checks = {key: _FIELDS[key] for key in needed | allowed}

    def check(fields: Json) -> bool:
        for key, value in fields.items():
            if key not in checks or not checks[key](value):
                return False
        return needed <= fields.keys() and ("outcome" not in needed or _agrees(fields))

    return check


def _agrees(ended: Json) -> bool:
    record = ended.get("record")
    if ended["outcome"] == "timeout":
        return bool(record == {"state": "timeout", "metrics": {}})
    return (record is not None) is (ended["outcome"] == "finished")


def _is_environment(fields: Json) -> bool:
    texts = ("python", "implementation", "platform")
    return (
        fields.get("kind") == "environment"
        and _is_mapping(fields)
        and fields.keys().isdisjoint(("stage", "protocol", "cell", "time", "blind"))
        and all(_is_text(fields.get(key)) for key in texts)
        and all(_mapping_of(_is_text)(fields.get(key)) for key in ("packages", "variables"))
        and _list_of(_is_gpu)(fields.get("gpus"))
    )


def _is_gpu(value: Any) -> bool:
    return type(value) is dict and _is_text(value.get("name")) and "driver" in value


def _is_closing(fields: Json) -> bool:
    return (
        fields.keys() <= {"left", "error"}
        and _list_of(_is_index)(fields.get("left"))
        and _is_text(fields.get("error", ""))
    )


_EVENTS: dict[str, Check] = {
    "environment": _is_environment,
    "started": _of_an_attempt(_STARTED, frozenset({"slurm"})),
    "progress": _of_an_attempt(frozenset({"index", "progress"})),
    "returned": _of_an_attempt(_ENDED | {"index", "record"}, frozenset({"peak_memory"})),
    "finished": _of_an_attempt(_STARTED | _ENDED, frozenset(_FIELDS)),
    "closed": _is_closing,
}
