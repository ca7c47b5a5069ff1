"""YAML text to a tree that knows its lines.

The tree is built from the parser's events, so that limits hold before anything is expanded and no
scalar gets a type before we know what its place in the protocol means.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from ledger import limits
from ledger.protocol.faults import Mistake, Report, Where, quote
from ledger.protocol.scalars import Bare

_CHARACTERS_A_VALUE = 64  # long text counts as many values, or aliases could multiply it freely
_INVISIBLE = "\u00a0\u2007\u202f\u200b\u2060\ufeff\u3000"
_QUOTE_IT = "Check the indentation and brackets, and quote text that holds `: `, `#` or braces."


@dataclass(slots=True)
class Node:
    line: int
    """For an entry of a mapping, the line of its key."""
    value: dict[str, Node] | list[Node] | str
    size: int = 1
    depth: int = 0

    def data(self) -> Any:
        """A fresh copy as dicts, lists and text, with aliases expanded."""
        if isinstance(self.value, dict):
            return {key: node.data() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.data() for node in self.value]
        return self.value

    def find(self, where: Where) -> Node:
        """The node at `where`, or the nearest one that the file has."""
        node = self
        for step in where:
            if isinstance(step, int):
                # One item may stand for a list, and then has no position.
                if isinstance(node.value, list) and 0 <= step < len(node.value):
                    node = node.value[step]
            elif isinstance(node.value, dict) and step in node.value:
                node = node.value[step]
            else:
                break
        return node


def parse(text: str, report: Report) -> Node | None:
    """The file's one document. None, with a fault reported, if it cannot be read to its end."""
    builder = _Builder(text, report)
    try:
        with warnings.catch_warnings(action="ignore"):
            return builder.document()
    except Mistake as mistake:
        report.at_line(builder.line, mistake.message, mistake.suggestion)
    except MarkedYAMLError as error:
        _report_syntax(error, text, report)
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        message = f"the file holds the control character U+{error.character:04X}"
        report.at_line(line, message, "Remove it, and save the file as UTF-8.")
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        # The parser lets these out for an unknown %YAML version and for escapes beyond Unicode.
        report.at_line(builder.line, f"this is not valid YAML 1.2: {error}", _QUOTE_IT)
    return None


def _report_syntax(error: MarkedYAMLError, text: str, report: Report) -> None:
    lines = re.split(r"\r\n|\r|\n", text)
    mark = error.problem_mark or error.context_mark
    number = min(mark.line + 1, len(lines))
    start = (error.context_mark or mark).line + 1
    message, suggestion = f"this is not valid YAML: {error.problem}", _QUOTE_IT
    if "\t" in lines[number - 1]:
        message, suggestion = "YAML does not allow a tab here", "Use spaces."
    elif lines[number - 1].startswith("```"):
        message, suggestion = "this is a Markdown fence, not YAML", "Remove the ``` lines."
    elif odd := [n for n in (number - 1, number) if n and set(lines[n - 1]) & set(_INVISIBLE)]:
        number = odd[0]
        message = "this line holds a no-break space or another invisible character"
        suggestion = "Retype it with ordinary spaces."
    elif "escape" in str(error.problem):
        suggestion = "Put text that holds a backslash in single quotes."
    elif start < number and re.search("flow [ms]|quoted|simple key", str(error.context)):
        # An unclosed bracket or quote is noticed lines later; the start is the place to look.
        message += f" (on line {number}, {error.context} that starts here)"
        number = start
    report.at_line(number, message, suggestion)


class _Builder:
    def __init__(self, text: str, report: Report) -> None:
        self.line = 1
        self._report = report
        self._events: Iterator[Any] = YAML(typ="safe", pure=True).parse(text)
        self._anchors: dict[str, Node] = {}
        self._size = 0

    def document(self) -> Node:
        documents = []
        while not isinstance(event := self._next(), events.StreamEndEvent):
            if isinstance(event, events.NodeEvent):
                node = self._node(event, 0)
                if node.value != "":
                    documents.append(node)
                if len(documents) > 1:
                    self.line = node.line
                    raise Mistake("a second YAML document starts here", "Keep one protocol a file.")
        if not documents:
            raise Mistake("the file is empty", "A protocol needs `name` and `stages`.")
        return documents[0]

    def _next(self) -> Any:
        event = next(self._events)
        self.line = event.start_mark.line + 1
        return event

    def _node(self, event: Any, level: int) -> Node:
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise Mistake(
                    f"{quote('*' + event.anchor)} names no anchor that ends before it",
                    "Define the anchor above, or put quotes around text that starts with `*`.",
                )
            node = self._anchors[event.anchor]
            self._grow(node.size, level + node.depth)
            return Node(self.line, node.value, node.size, node.depth)
        line, before = self.line, self._size
        self._grow(1, level)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            self._report.at_line(
                line,
                f"the YAML tag {quote(event.tag)} has no meaning in a protocol",
                "Remove it, or put quotes around text that starts with `!`.",
            )
        if isinstance(event, events.ScalarEvent):
            self._grow(len(event.value) // _CHARACTERS_A_VALUE, level)
            node = Node(line, self._scalar(event))
        elif isinstance(event, events.SequenceStartEvent):
            items = self._sequence(level + 1, flow=bool(event.flow_style))
            node = Node(line, items, depth=1 + max((item.depth for item in items), default=0))
        else:
            entries = self._mapping(level + 1)
            depth = 1 + max((entry.depth for entry in entries.values()), default=0)
            node = Node(line, entries, depth=depth)
        node.size = self._size - before
        if event.anchor is not None:
            self._anchors[event.anchor] = node
        return node

    def _grow(self, size: int, level: int) -> None:
        self._size += size
        if level > limits.NESTING:
            raise Mistake(f"values nest more than {limits.NESTING} deep", "Flatten them.")
        if self._size > limits.PROTOCOL_NODES:
            raise Mistake(
                f"the file holds more than {limits.PROTOCOL_NODES:,} values, aliases expanded",
                "Write a long run of levels as {range: N}, and move data to a file under `inputs`.",
            )

    def _scalar(self, event: Any) -> str:
        text: str = event.value
        if event.style is None and event.tag is None:
            if text != text.strip(_INVISIBLE):
                message = f"{quote(text)} starts or ends with an invisible character"
                self._report.at_line(self.line, message, "Retype it with ordinary spaces.")
            return Bare(text.strip(_INVISIBLE))
        # JSON writes one character as two \u escapes, which the parser leaves apart.
        joined = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        if "\0" in text or joined.count("\ufffd") > text.count("\ufffd"):
            message = f"{quote(text)} holds an escape that is not a character of text"
            self._report.at_line(self.line, message, "Remove it, or use single quotes.")
        return joined.replace("\0", "")

    def _sequence(self, level: int, flow: bool) -> list[Node]:
        items: list[Node] = []
        tight: list[int] = []  # items that follow a comma with a digit on both sides
        end = 0
        while not isinstance(event := self._next(), events.SequenceEndEvent):
            items.append(self._node(event, level))
            if flow and len(items) > 1 and event.start_mark.index == end + 1:
                tight.append(len(items) - 1)
            end = event.end_mark.index
        if len(tight) < len(items) - 1:  # [1,2,3] is plain; [0,1, 0,5] is not
            self._check_commas(items, tight)
        return items

    def _check_commas(self, items: list[Node], tight: list[int]) -> None:
        for index in tight:
            pair = [items[index - 1].value, items[index].value]
            if not all(isinstance(value, Bare) for value in pair):
                continue
            if re.fullmatch(r"[-+]?\d+,\d+(e[-+]?\d+)?", text := f"{pair[0]},{pair[1]}"):
                self._report.at_line(
                    items[index].line,
                    f"{quote(text)} could be one number or two",
                    "Write decimals with a point, and put a space after each comma of the list.",
                )
                return

    def _mapping(self, level: int) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        own: dict[str, int] = {}
        while not isinstance(event := self._next(), events.MappingEndEvent):
            key = self._node(event, level)
            node = self._node(self._next(), level)
            if not isinstance(key.value, str):
                self._report.at_line(key.line, "a key must be text", _QUOTE_IT)
            elif isinstance(key.value, Bare) and key.value == "<<":
                for name, merged in self._merged(node).items():
                    entries.setdefault(name, merged)
            elif key.value in own:
                self._report.at_line(
                    key.line,
                    f"{quote(key.value)} is given twice, first on line {own[key.value]}",
                    "Merge the two, or remove one.",
                )
            else:
                own[key.value] = key.line
                entries[str(key.value)] = Node(key.line, node.value, node.size, node.depth)
        return entries

    def _merged(self, node: Node) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        for source in node.value if isinstance(node.value, list) else [node]:
            if isinstance(source.value, dict):
                for name, entry in source.value.items():
                    merged.setdefault(name, entry)
            else:
                self._report.at_line(node.line, "`<<` merges only mappings", "Write `<<: *anchor`.")
        return merged
