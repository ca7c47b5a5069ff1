"""What a script's text tells of its options and its results. The script is never run."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ledger.errors import BadInput

_INTERPRETERS = {".py": "python", ".sh": "bash", ".r": "Rscript", ".jl": "julia", ".js": "node"}
_METRIC_WORD = re.compile(
    r"(?i)(?<![a-z])(acc(uracy)?|loss|err(or)?|score|f1|auc|auroc|r?mse|mae|perplexity|reward"
    r"|estimate|power|coverage|bias|bleu)(?![a-z])"
)
# A label, then a value that is filled in: "Accuracy: {:.1f}", "loss=%f", "mse: $value", "f1:", x
_LABEL = re.compile(
    r"""([A-Za-z][A-Za-z0-9_/]*(?: [A-Za-z][A-Za-z0-9_/]*){0,2}) ?[:=] *(?=[{%$"'])"""
    r"(?P<fraction>(?:\{[^{}]*\}|%d) ?/ ?[{%])?"
)
_READS = re.compile(r"(?i)dataset|load|read")
_PRINTS = re.compile(r"\b(print\w*|echo|cat|sprintf|message|info|log|write)\b")
_NUMBER = r"([-+.\w]*\w)"


@dataclass
class Option:
    name: str
    word: str
    """How it is passed, with `{name}` where the value goes."""
    default: Any = None
    required: bool = False


@dataclass
class Script:
    start: list[str]
    """The words that run it."""
    function: str | None = None
    """A function that takes a cell, if it has one."""
    options: list[Option] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    """Switches, and options without a plain default."""
    read_paths: list[str] = field(default_factory=list)
    """Text that it hands to something that reads data."""
    patterns: dict[str, str] = field(default_factory=dict)
    result_file: str | None = None
    result_keys: list[str] = field(default_factory=list)


def read(path: Path) -> Script:
    interpreter = _INTERPRETERS.get(path.suffix.lower())
    if interpreter is None and not os.access(path, os.X_OK):
        raise BadInput(f"{path} is neither executable nor one of: {', '.join(_INTERPRETERS)}.")
    script = Script([interpreter, path.name] if interpreter else [f"./{path.name}"])
    if interpreter == "python":
        try:
            _read_python(path, ast.parse(path.read_bytes(), path), script)
        except SyntaxError as error:
            raise BadInput(
                f"{path}:{error.lineno}: this is not valid Python: {error.msg}"
            ) from None
    else:
        text = path.read_text(errors="replace")
        script.options = _positional_options(text)
        # Only what follows the word is printed: `error=$(echo ... | bc)` prints no "error=".
        printing = filter(None, map(_PRINTS.search, text.splitlines()))
        script.patterns = _patterns(word.string[word.end() :] for word in printing)
    return script


def _identifier(text: str) -> str:
    return re.sub(r"\W+", "_", text).strip("_")


def _patterns(statements: Iterator[str]) -> dict[str, str]:
    patterns = {}
    for statement in statements:
        for label, fraction in _LABEL.findall(re.sub(r"\\[nrt]", "|", statement)):
            if _METRIC_WORD.search(label):
                # "Accuracy: 9800/10000" gives 9800, which must not pass for a share.
                name = _identifier(label).lower() + ("_count" if fraction else "")
                patterns[name] = rf"\b{label} ?[:=]\s*{_NUMBER}"
    return patterns


def _positional_options(text: str) -> list[Option]:
    """`rate=${2:-0.1}` in a shell script, or `rate <- as.numeric(args[2])` in R."""
    shell = r"""(?m)^\s*(\w+)=["']?\$\{?([1-9])(?::?-([^}]*))?"""
    r = r"(?m)^\s*([\w.]+)\s*(?:<-|=)[^\n#]*\barg[sv]\[+([1-9])\]()"
    found = {int(place): (name, default) for name, place, default in re.findall(shell, text)}
    found |= {int(place): (name, default) for name, place, default in re.findall(r, text)}
    options = []
    for place in range(1, max(found, default=0) + 1):
        written, default = found.get(place, (f"argument_{place}", ""))
        name = _identifier(written).lower()
        value = _literal(default)
        value = default if value is None else value
        options.append(Option(name, f"{{{name}}}", value, required=not default))
    return options


def _literal(node: ast.expr | str | None) -> Any:
    try:
        return None if node is None else ast.literal_eval(node)
    except (ValueError, SyntaxError, TypeError):
        return None


def _read_python(path: Path, tree: ast.Module, script: Script) -> None:
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    calls.sort(key=lambda call: call.lineno)
    called = [(ast.unparse(call.func), call) for call in calls]
    script.patterns = _patterns(ast.unparse(call) for name, call in called if _PRINTS.search(name))
    for name, call in called:
        if name.rpartition(".")[2] in ("add_argument", "option"):
            _add_option(call, script)
        elif name == "hydra.main":
            _read_hydra(path.parent, call, script)
        elif _READS.search(name):
            given = [*call.args[:1], *(each.value for each in call.keywords if each.arg == "root")]
            script.read_paths += [text for text in map(_literal, given) if isinstance(text, str)]
    for function in tree.body:
        if isinstance(function, ast.FunctionDef) and ast.unparse(function.args).startswith("cell"):
            script.function = f"{path.stem}:{function.name}"
            script.result_keys = _dict_keys(
                n.value for n in ast.walk(function) if isinstance(n, ast.Return)
            )
            return
    dumped = [call.args[0] for name, call in called if name.startswith("json.dump") and call.args]
    written = (
        _literal(call.args[0])
        for name, call in called
        if call.args and (name == "Path" or (name == "open" and "'w" in ast.unparse(call)))
    )
    file = next((name for name in written if str(name).endswith(".json")), None)
    named = {ast.unparse(node) for node in dumped}
    assigned = [
        node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in named
    ]
    if file and (keys := _dict_keys(iter([*dumped, *assigned]))):
        script.result_file = file
        script.result_keys = list(filter(_METRIC_WORD.search, keys)) or keys


def _dict_keys(nodes: Iterator[ast.expr | None]) -> list[str]:
    keys = (_literal(key) for node in nodes if isinstance(node, ast.Dict) for key in node.keys)
    return list(dict.fromkeys(key for key in keys if isinstance(key, str)))


def _add_option(call: ast.Call, script: Script) -> None:
    flags = [flag for flag in map(_literal, call.args) if isinstance(flag, str)]
    if not flags:
        return
    flag = next((each for each in flags if each.startswith("--")), flags[0])
    given = {keyword.arg: _literal(keyword.value) for keyword in call.keywords}
    name, default = _identifier(flag), given.get("default")
    required = bool(given.get("required")) or not (flag.startswith("-") or "nargs" in given)
    takes_one_value = given.keys().isdisjoint(["action", "is_flag", "nargs", "multiple"])
    has_plain_default = isinstance(default, (int, float, str)) and not isinstance(default, bool)
    if takes_one_value and (required or has_plain_default or name == "seed"):
        word = f"{flag} {{{name}}}" if flag.startswith("-") else f"{{{name}}}"
        script.options.append(Option(name, word, default, required))
    else:
        script.others.append(flag)


def _read_hydra(folder: Path, decorator: ast.Call, script: Script) -> None:
    given = {keyword.arg: _literal(keyword.value) for keyword in decorator.keywords}
    folder /= given.get("config_path") or ""
    settings = _hydra_file(folder, str(given.get("config_name")))
    defaults = settings.get("defaults")
    for entry in defaults if isinstance(defaults, list) else ():
        for group, choice in entry.items() if isinstance(entry, dict) else ():
            if not (isinstance(choice, str) and "${" not in choice) or group == "hydra":
                continue
            if (folder / str(group)).is_dir():
                name = _identifier(group)
                script.options.append(Option(name, f"{group}={{{name}}}", choice, choice == "???"))
                # Passing a group's own settings would hold them fixed across its choices.
                inner = _hydra_file(folder / group, choice)
                for option in _overrides(inner, f"{group.replace('/', '.')}."):
                    if option.name == "seed":
                        script.options.append(option)
                    else:
                        script.others.append(option.word.partition("{")[0])
    script.options += _overrides(settings, "")


def _hydra_file(folder: Path, name: str) -> dict[Any, Any]:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        settings = YAML(typ="safe").load(folder / f"{name.removesuffix('.yaml')}.yaml")
    except (OSError, YAMLError):
        return {}
    return settings if isinstance(settings, dict) else {}


def _overrides(settings: dict[Any, Any], prefix: str) -> Iterator[Option]:
    for key, value in settings.items():
        is_plain = isinstance(value, (int, float, str)) and "${" not in str(value)
        if isinstance(value, dict) and key != "hydra":
            yield from _overrides(value, f"{prefix}{key}.")
        elif (is_plain and not str(key).startswith("_")) or (key == "seed" and value is None):
            name = "seed" if key == "seed" else _identifier(f"{prefix}{key}")
            yield Option(name, f"{prefix}{key}={{{name}}}", value, required=value == "???")
