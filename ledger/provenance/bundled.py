"""The source files of a bundled runner, found without importing it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from ledger.errors import BadInput

INSTALLED = Path(__file__).parents[2]

_RUNNERS = ["ledger", "runners"]


def source_files(runner: str) -> list[str]:
    """Paths from `INSTALLED`: the runner's package and the modules it takes from its siblings."""
    module = runner.partition(":")[0].split(".")
    if module[:2] != _RUNNERS or len(module) < 3 or not (own := _file(module)):
        raise BadInput(f"There is no bundled runner {runner!r}. Check the stage's `run`.")
    package = INSTALLED.joinpath(*module[:3])
    pending = [own, *package.rglob("*.py"), *package.rglob("*.yaml")]
    found: set[Path] = set()
    while pending:
        file = pending.pop()
        if file in found or file.name.startswith("."):
            continue
        found.add(file)
        if file.suffix == ".py":
            for name in _imports(file):
                # Importing a module runs the packages above it too.
                candidates = (_file(name[:depth]) for depth in range(2, len(name) + 1))
                pending += filter(None, candidates)
    return sorted(file.relative_to(INSTALLED).as_posix() for file in found)


def _file(module: list[str]) -> Path | None:
    if not all(part.isidentifier() for part in module):
        return None
    path = INSTALLED.joinpath(*module)
    candidates = (path / "__init__.py", path.with_suffix(".py"))
    return next((file for file in candidates if file.is_file()), None)


def _imports(file: Path) -> Iterator[list[str]]:
    """The file's package, and each name under `ledger.runners` that it imports anywhere."""
    package = list(file.parent.relative_to(INSTALLED).parts)
    yield package
    try:
        tree = ast.parse(file.read_bytes(), file)
    except SyntaxError as error:
        raise BadInput(f"{file} is not valid Python ({error}). Install ledger again.") from None
    for node in ast.walk(tree):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            start = []
            if isinstance(node, ast.ImportFrom):
                start = package[: len(package) + 1 - node.level] if node.level else []
                start += node.module.split(".") if node.module else []
            names = (start + alias.name.split(".") for alias in node.names)
            yield from (name for name in names if name[:2] == _RUNNERS)
