"""Hold a file's tree against the schema, and keep all that fits for the later checks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from ledger.protocol.faults import Mistake, Report, Where, closest, offer, quote
from ledger.protocol.scalars import is_null
from ledger.protocol.schema import ANCHOR_PREFIX, ProtocolSection, StageSection, section_at
from ledger.protocol.tree import Node

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

_OTHER_TOOLS_WORDS = {
    "args": "params",
    "cmd": "command",
    "depends_on": "after",
    "description": "question",
    "matrix": "grid",
    "needs": "after",
    "parameters": "params",
    "sweep": "grid",
    "time": "wall_cap",
    "timeout": "wall_cap",
}
_MAPPING = ("a mapping", "Write `key: value` lines, indented beneath it.")
_EXPECTED = {
    "dict_type": _MAPPING,
    "model_type": _MAPPING,
    "string_type": ("text", "Put quotes around text that holds `: ` or starts with a bracket."),
    "int_type": ("a whole number", "Write one, such as 2."),
    "bool_type": ("true or false", "Write one of the two."),
    "greater_than_equal": ("0 or more", "Write a larger number."),
    "less_than_equal": ("at most 1,000,000,000", "Write a smaller number."),
}


def read_sections(root: Node, report: Report) -> ProtocolSection:
    """The parts of the file that fit the schema. The rest is reported, and marked as lost."""
    data = root.data()
    if not isinstance(data, dict):
        report.add((), "this is not a protocol", "Write a mapping with `name` and `stages`.")
        report.lose(())
        return ProtocolSection()
    _settle_keys(data, (), root, report)
    while True:
        try:
            return ProtocolSection.model_validate(data)
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
        for error in errors:
            if error["type"] != "missing" or not report.lost(*error["loc"]):
                report.add(error["loc"], *_explain(error))
        # Find every entry before removing any, or a second fault would take its parent along.
        for holder, where in [_entry(data, error["loc"]) for error in errors]:
            holder.pop(where[-1], None)
            report.lose(where)


def _settle_keys(data: Any, where: Where, root: Node, report: Report) -> None:
    """Drop keys without a value, and read a misspelt key as the one that was meant."""
    if isinstance(data, dict) and (section := section_at(where)):
        keys = section.model_fields
        for key in [key for key in data if key not in keys]:
            value = data.pop(key)
            if not where and key.startswith(ANCHOR_PREFIX):
                continue
            meant = _OTHER_TOOLS_WORDS.get(key) or closest(key, keys)
            if home := _proper_place(key, where):
                report.add((*where, key), f"{quote(key)} does not belong here", home)
                report.lose((*where, key))
                continue
            report.add((*where, key), f"unknown key {quote(key)}", offer(meant or key, keys))
            if meant is not None and meant in keys and meant not in data:
                data[meant] = value
                if isinstance(entries := root.find(where).value, dict):
                    entries.setdefault(meant, entries[key])
        for key in [key for key in data if key != "otherwise" and is_null(data[key])]:
            # An empty `gates:` would turn a test into a stage that cannot fail.
            if data.pop(key) == "" and key in ("gates", "grid", "seeds", "after"):
                suggestion = "Indent its entries beneath it, or remove it."
                report.add((*where, key), f"`{key}` has no value", suggestion)
    if isinstance(data, dict) and where[2:] == ("views",):
        _settle_keys(data, (*where, 0), root, report)
    elif isinstance(data, (dict, list)) and len(where) < 4:
        for step, item in data.items() if isinstance(data, dict) else enumerate(data):
            _settle_keys(item, (*where, step), root, report)


def _proper_place(key: str, where: Where) -> str | None:
    if not where and key in StageSection.model_fields:
        return "It is a key of a stage: indent it beneath one."
    if where[:1] == ("stages",) and len(where) == 2 and key in ProtocolSection.model_fields:
        return "It is a key of the protocol: move it to the top level."
    return None


def _explain(error: ErrorDetails) -> tuple[str, str]:
    name = quote(next(step for step in reversed(error["loc"]) if isinstance(step, str)))
    found = error["input"]
    if isinstance(mistake := error.get("ctx", {}).get("error"), Mistake):
        return f"{name}: {mistake.message}", mistake.suggestion
    if error["type"] == "missing":
        owner = error["loc"][-2]
        return f"{quote(owner) if isinstance(owner, str) else 'the view'} lacks {name}", "Add it."
    if error["type"] == "literal_error":
        roles = ["mechanics", "development", "confirmation"]
        return f"{quote(found)} is not a role", offer(str(found), roles)
    expected, suggestion = _EXPECTED.get(error["type"], ("something else", error["msg"]))
    kinds: dict[type, str] = {dict: "a mapping", list: "a list"}
    shown = kinds.get(type(found)) or (quote(found) if found not in ("", None) else "nothing")
    return f"{name} takes {expected}, but has {shown}", suggestion


def _entry(data: Any, where: Where) -> tuple[dict[Any, Any], Where]:
    """The innermost mapping that has an entry on the way to `where`, and that entry's place."""
    holder, length = data, 1
    for index, step in enumerate(where):
        if isinstance(data, dict) and step in data:
            holder, length = data, index + 1
            data = data[step]
        elif isinstance(data, list) and isinstance(step, int):
            data = data[step]
        elif step != 0:  # one item may stand for a list
            break
    return holder, where[:length]
