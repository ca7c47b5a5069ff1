"""From bytes to the wanted columns, with each row's line. No value is interpreted here."""

from __future__ import annotations

import csv
import functools
import io
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ledger import canonical, limits, metrics
from ledger.canonical import Json
from ledger.imports.problems import Problems
from ledger.protocol.faults import quote
from ledger.wording import counted, listed

_DELIMITERS = ",;\t|"
_TITLE_LINES = 1_000
_PREFIXES = ("", "params.", "metrics.")  # as trackers, and our own exports, name columns


@dataclass
class Table:
    columns: dict[str, list[Any]]
    """By the protocol's names. Text, or for JSON Lines any value or `metrics.ABSENT`."""
    lines: list[int]
    header_line: int
    unused: list[str]
    delimiter: str | None
    """None for JSON Lines."""


def read_table(data: bytes, wanted: Sequence[str], problems: Problems) -> Table:
    if len(data) > limits.IMPORT_BYTES:
        message = f"the file is larger than {limits.IMPORT_BYTES // 2**20} MiB"
        raise problems.fatal(1, message, "Leave out the columns that the stage does not declare.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        fix = "Save it as UTF-8; in a spreadsheet, as `CSV UTF-8`."
        raise problems.fatal(line, "the file is not UTF-8 text", fix) from None
    if re.match(r"\s*\[\s*\{", text):
        fix = "Write one object a line; in pandas, to_json(orient='records', lines=True)."
        raise problems.fatal(1, "the file is one JSON list, not JSON Lines", fix)
    read = _json_lines if re.match(r"\s*\{", text) else _delimited
    table = read(io.StringIO(text, newline=None), wanted, problems)
    problems.raise_any()
    if not table.lines:
        raise problems.fatal(table.header_line, "no row follows the header", "Check the file.")
    return table


def _add_line(lines: list[int], line: int, problems: Problems) -> None:
    if len(lines) == limits.CELLS:
        message = f"the file has more than {limits.CELLS:,} rows"
        raise problems.fatal(line, message, "Keep one row for each cell.")
    lines.append(line)


def _json_lines(text: Iterable[str], wanted: Sequence[str], problems: Problems) -> Table:
    columns: dict[str, list[Any]] = {name: [] for name in wanted}
    lines: list[int] = []
    keys: Json = {}
    for number, line in enumerate(text, 1):
        if line.isspace():
            continue
        try:
            row = _object(line)
        except (ValueError, RecursionError) as error:
            message = f"the line is not a usable JSON object: {getattr(error, 'msg', error)}"
            problems.add("bad lines", number, message, "Write one whole object on each line.")
            continue
        _add_line(lines, number, problems)
        keys |= row
        for name, column in columns.items():
            found = (metrics.look_up(row, prefix + name) for prefix in _PREFIXES)
            column.append(next((x for x in found if x is not metrics.ABSENT), metrics.ABSENT))
    present = {
        name: column
        for name, column in columns.items()
        if any(item is not metrics.ABSENT for item in column)
    }
    used = {"params", "metrics", *present, *(name.partition(".")[0] for name in present)}
    return Table(present, lines, min(lines, default=1), [k for k in keys if k not in used], None)


def _without_repeats(pairs: list[tuple[str, Any]]) -> Any:
    mapping: Json = {}
    for key, item in pairs:
        if key in mapping:
            raise ValueError(f"it has the key {quote(key)} twice")
        mapping[key] = item
    if mapping.keys() == {canonical.FLOAT_TAG}:
        return canonical.loads(canonical.dumps(mapping))
    return mapping


decode_json = json.JSONDecoder(object_pairs_hook=_without_repeats).decode


def check_size(item: Any) -> None:
    """Raises ValueError for a value that no runner could have recorded either."""
    if len(canonical.dumps(item)) > limits.RESULT_BYTES:
        raise ValueError(f"it is larger than {limits.RESULT_BYTES // 2**20} MiB")
    if metrics.too_deep(item):
        raise ValueError(f"it is nested more than {limits.NESTING} deep")


def _object(line: str) -> Json:
    row = decode_json(line)
    if not isinstance(row, dict):
        raise ValueError(f"it is {quote(line.strip())}")
    if len(line) > 2**16 or line.count("{") + line.count("[") > limits.NESTING:
        check_size(row)
    return row


@functools.lru_cache(2**14)
def _folded(name: str) -> str:
    """`Test Accuracy`, `test.accuracy` and `test_accuracy` are alike; `accuracy (%)` is not."""
    return "_".join(re.findall(r"(?:[^\W_]|%)+", unicodedata.normalize("NFKC", name).casefold()))


def _places(header: Sequence[str], wanted: Sequence[str]) -> dict[str, list[int]]:
    """The columns that each wanted name could mean. Its exact spelling beats any other."""
    exact, alike = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
    for place, title in enumerate(header):
        exact[title.strip()].append(place)
    for title in exact.keys() - {*wanted}:
        alike[_folded(title)] += exact[title]
    alike.pop("", None)
    found = {}
    for name in wanted:
        folded = [_folded(prefix + name) for prefix in _PREFIXES]
        places = exact.get(name) or [place for each in folded for place in alike.get(each, ())]
        if places:
            found[name] = sorted(places)
    return found


def _find_header(top: list[str], wanted: Sequence[str], problems: Problems) -> tuple[int, str]:
    """The first line, and the delimiter, that give the most wanted names."""
    most, best = 0, None
    for position, line in enumerate(top):
        for delimiter in _DELIMITERS:
            titles = [title.strip().strip('"') for title in line[: 2**16].split(delimiter)]
            if (score := len(_places(titles, wanted))) > most:
                most, best = score, (position, delimiter)
        if best and position > best[0] + 20:
            break
    if best is None:
        raise problems.fatal(
            1,
            f"found no header that names any of {listed(list(map(quote, wanted)), 12)}",
            "Name the columns in a row above the results, separated by commas, semicolons or tabs.",
        )
    return best


def _rows(
    text: Iterable[str], delimiter: str, above: int, problems: Problems
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        for fields in reader:
            is_comment = fields and fields[0].startswith("#") and not any(fields[1:])
            if "".join(fields).strip() and not is_comment:
                yield line, fields
            line = above + reader.line_num + 1
    except csv.Error as error:
        fix = 'Close each quote at the end of its value, and write a quote within one as "".'
        raise problems.fatal(line, f"the row cannot be split: {error}", fix) from None


def _delimited(text: io.StringIO, wanted: Sequence[str], problems: Problems) -> Table:
    top = list(islice(text, _TITLE_LINES))
    above, delimiter = _find_header(top, wanted, problems)
    text.seek(0)
    rows = _rows(islice(text, above, None), delimiter, above, problems)
    header_line, header = next(rows, (above + 1, []))
    places = _only_places(header, wanted, header_line, problems)
    width = max((place + 1 for place, title in enumerate(header) if title.strip()), default=0)
    # R's write.table gives its row names no title. It quotes them, as it does the titles.
    may_be_named = top[above].startswith('"') and bool(header[-1:] and header[-1])
    columns: dict[str, list[Any]] = {name: [] for name in places}
    lines: list[int] = []
    for line, fields in rows:
        if fields == header:  # files joined end to end
            continue
        if may_be_named and len(fields) == width + 1 and fields[-1] and delimiter != ",":
            named = fields[0] == str(len(lines) + 1)
            fields = fields[named:]
        # Even an empty surplus may come of an unquoted decimal comma further left.
        surplus = fields[len(header) :]
        if len(fields) < width or (surplus and (delimiter == "," or "".join(surplus).strip())):
            shown = quote(delimiter.join(fields))
            fix = "Complete the row or remove it."
            if len(fields) > width:
                fix = f"Give each column a title, and quote any value that holds {delimiter!r}."
            message = f"{shown} has {counted(len(fields), 'value')}, and the header {width}"
            problems.add("uneven rows", line, message, fix)
            continue
        _add_line(lines, line, problems)
        for name, place in places.items():
            columns[name].append(fields[place])
    taken = set(places.values())
    unused = [title.strip() for place, title in enumerate(header) if place not in taken]
    return Table(columns, lines, header_line, list(filter(None, unused)), delimiter)


def _only_places(
    header: list[str], wanted: Sequence[str], line: int, problems: Problems
) -> dict[str, int]:
    owners: dict[int, str] = {}
    for name, places in _places(header, wanted).items():
        if len(places) > 1:
            columns = " and ".join(str(place + 1) for place in places[:5])
            message = f"columns {columns} could each be {quote(name)}"
            problems.add("unclear titles", line, message, "Rename or remove all but one.")
        elif (other := owners.setdefault(places[0], name)) != name:
            message = f"{quote(header[places[0]])} could be {quote(other)} or {quote(name)}"
            problems.add("unclear titles", line, message, "Spell it as the protocol does.")
    problems.raise_any()
    return {name: place for place, name in owners.items()}
