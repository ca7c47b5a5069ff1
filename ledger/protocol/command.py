"""Fill a command's `{name}` placeholders. Standard library only."""

from __future__ import annotations

import json
import re
from collections.abc import Container, Iterator
from typing import Any

from ledger.canonical import Json

_BRACED = re.compile(r"\{([^{}]*)\}")
_TOKEN = re.compile(r"\$\{|\{\{?|\}\}?|[^{}$]+|\$")
_LOOKS_LIKE_A_NAME = re.compile(r"[^\W\d][\w.-]*")


def fill_command(words: list[str], params: Json) -> list[str]:
    """Each word with its placeholders filled. A value is never split, or read again for braces."""
    return ["".join(_filled(word, params)) for word in words]


def as_text(value: Any) -> str:
    """A parameter as a program receives it: text as it is, floats by repr, the rest as JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return repr(value)
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def placeholders(word: str, names: Container[str]) -> list[str]:
    """What stands in braces in `word` and is one of `names`, or was surely meant to be a name."""
    return [text for text, is_name in _pieces(word, names) if is_name]


def _filled(word: str, params: Json) -> Iterator[str]:
    for text, is_name in _pieces(word, params):
        if not is_name:
            yield text
        else:
            yield as_text(params[text]) if text in params else f"{{{text}}}"


def _pieces(word: str, names: Container[str]) -> Iterator[tuple[str, bool]]:
    """Literal text and placeholder names, in order."""
    # `}}` closes `{{`, but is two braces at the end of nested JSON: so track what is open.
    opened: list[str] = []
    position = 0
    while token := _TOKEN.match(word, position):
        braced = _BRACED.match(word, position)
        if braced and _is_placeholder(braced[1], names):
            yield braced[1], True
            position = braced.end()
            continue
        text = token[0]
        if text.endswith("{"):
            opened.append(text)
        elif text.startswith("}") and opened and opened.pop() != "{{":
            text = "}"
        position += len(text)
        yield text[0] if text in ("{{", "}}") else text, False


def _is_placeholder(text: str, names: Container[str]) -> bool:
    formatted = re.split("[:!]", text)[0] in names and " " not in text  # such as {rate:.3f}
    return text in names or formatted or _LOOKS_LIKE_A_NAME.fullmatch(text) is not None
