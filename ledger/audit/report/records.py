"""Every record of the lineage in one table, as CSV and as Parquet."""

from __future__ import annotations

import functools
import io
import json
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ledger import canonical, wording
from ledger.canonical import Json
from ledger.errors import BadInput
from ledger.state.records import flat_records

if TYPE_CHECKING:
    from ledger.audit.evidence import Evidence

_FACTS = ("protocol", "stage", "imported", "id", "state", "attempts", "wall_seconds", "device")
# Apostrophes in front count too, so that taking one off always gives the text back.
_FORMULA = re.compile(r"'*(\t|\s*[-=+@－＝＋＠])").match
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?").fullmatch


def _rows(evidence: Evidence) -> Iterator[Json]:
    stages = evidence.outline.shown_stages
    for stage in stages:
        facts: Json = {"protocol": stage.protocol.name}
        if any(other.imported for other in stages):
            facts["imported"] = "NOT PREREGISTERED" if stage.imported else ""
        yield from flat_records(stage, evidence.cells(stage).cells, **facts)


def _columns(evidence: Evidence) -> list[str]:
    """Facts, then parameters, then metrics."""
    found: Json = dict.fromkeys(name for name in _FACTS if name != "imported")
    for row in _rows(evidence):
        found |= row
    specs = [stage.spec for stage in evidence.outline.by_seq.values()]
    leading = [*_FACTS, *(name for spec in specs for name in [*spec.axes, *spec.params])]
    return list(dict.fromkeys([*(name for name in leading if name in found), *found]))


def _as_json(item: Any) -> str:
    return json.dumps(canonical.tagged(item), sort_keys=True, ensure_ascii=False)


@functools.lru_cache(256)  # most text is a name or a level, and comes again on the next line
def _quoted(text: str) -> str:
    if text.isalnum():
        return f'"{text}"'
    text = wording.printable(text)
    if _FORMULA(text) and not _NEGATIVE_NUMBER(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"'


def _nested(item: Any) -> str:
    return _quoted(_as_json(item))


# Only text is quoted, which tells the text "nan" from the number.
_FIELD: dict[type, Callable[[Any], str]] = {
    **dict.fromkeys([int, float], repr),
    **dict.fromkeys([bool, type(None)], canonical.dumps),
    str: _quoted,
}


def csv(evidence: Evidence) -> bytes:
    columns, table = _columns(evidence), io.BytesIO()
    table.write(f"{','.join(map(_quoted, columns))}\r\n".encode())
    for row in _rows(evidence):
        fields = [
            _FIELD.get(type(row[name]), _nested)(row[name]) if name in row else ""
            for name in columns
        ]
        table.write(f"{','.join(fields)}\r\n".encode())
    return table.getvalue()


def parquet(evidence: Evidence) -> bytes:
    """The same table with types. The bytes depend on pyarrow's version."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise BadInput(
            "Parquet needs pyarrow. Install it, or prereg-ledger with the extra `parquet`."
        ) from None
    columns: dict[str, list[Any]] = {name: [] for name in _columns(evidence)}
    for row in _rows(evidence):
        for name, column in columns.items():
            column.append(row.get(name))
    fields, arrays = [], []
    for name, column in columns.items():
        kind, marks = _arrow_type([item for item in column if item is not None]), None
        if kind is None:
            kind, marks = pyarrow.string(), {"encoding": "json"}
            column = [None if item is None else _as_json(item) for item in column]
        if kind == pyarrow.string():
            column = [item and _encodable(item) for item in column]
        fields.append(pyarrow.field(_encodable(name), kind, metadata=marks))
        arrays.append(pyarrow.array(column, kind))
    sink = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(arrays, schema=pyarrow.schema(fields)), sink)
    return sink.getvalue()


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _arrow_type(items: list[Any]) -> Any:
    """The type that holds all these values exactly, if there is one."""
    import pyarrow

    types = set(map(type, items))
    if types == {str}:
        return pyarrow.string()
    if types == {bool}:
        return pyarrow.bool_()
    if types == {int}:
        if min(items) >= -(2**63) and max(items) < 2**63:
            return pyarrow.int64()
        return pyarrow.uint64() if min(items) >= 0 and max(items) < 2**64 else None
    if types <= {int, float}:
        exact = all(abs(item) <= 2**53 for item in items if type(item) is int)
        return pyarrow.float64() if exact else None
    if types == {list}:
        inner = _arrow_type([each for item in items for each in item if each is not None])
        if inner is not None and not str(inner).count("string"):
            return pyarrow.list_(inner)
    return None
