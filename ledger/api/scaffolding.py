"""Files to start from: a bundled protocol, a draft for a script, or a frozen one's follow-up."""

from __future__ import annotations

import itertools
import json
import os
import re
from importlib import resources
from pathlib import Path

from ledger.errors import BadInput
from ledger.registry.registry import Registry
from ledger.store.layout import Layout

DEMO = "welch"


def bundled_names() -> list[str]:
    files = resources.files("ledger.protocols").iterdir()
    return sorted(file.name.removesuffix(".yaml") for file in files if file.name.endswith(".yaml"))


def copy_bundled(name: str, folder: Path) -> list[Path]:
    """Copy a bundled protocol with its prose, and its script if it has one. Overwrites nothing."""
    if name not in bundled_names():
        raise BadInput(
            f"There is no bundled protocol {name!r}. There are: {', '.join(bundled_names())}."
        )
    sources = (
        resources.files("ledger.protocols") / f"{name}.{end}" for end in ("yaml", "md", "py")
    )
    copies = {folder / source.name: source.read_bytes() for source in sources if source.is_file()}
    for path, content in copies.items():
        if path.exists() and path.read_bytes() != content:
            raise BadInput(
                f"{path.name} exists and differs from the bundled one. Move it away first."
            )
    for path, content in copies.items():
        if not path.exists():
            path.write_bytes(content)
    return list(copies)


def write_schema(layout: Layout) -> None:
    from ledger.protocol.schema import json_schema

    layout.schema.write_text(json.dumps(json_schema(), indent=2))


def draft_for(script: Path, layout: Layout) -> Path:
    """Write a first protocol beside a script."""
    from ledger.starting import scripts, template

    name = re.sub(r"[^\w-]+", "-", script.stem).strip("-_") or "study"
    # A YAML file of the script's own name is often its configuration.
    free = (script.with_name(f"{name}{end}.yaml") for end in ("", "-protocol"))
    path = next((each for each in free if not each.exists()), None)
    if path is None:
        raise BadInput(f"{name}.yaml and {name}-protocol.yaml exist. Edit one, or move it away.")
    schema = os.path.relpath(layout.schema, script.parent)
    text = template.protocol_text(name, scripts.read(script), script.parent, schema)
    path.write_text(text, encoding="utf-8")
    return path


def follow_up(registry: Registry, file: Path) -> Path:
    """Save a frozen protocol's file, edits and all, as a new protocol that follows it."""
    from ledger.protocol.load import load

    source = load(file)
    outline = registry.outline()
    old = outline.protocol(source.protocol.name).name
    stem = re.sub(r"-[0-9]+$", "", old) if source.protocol.follows else old
    name = next(
        name
        for name in (f"{stem}-{number}" for number in itertools.count(2))
        if name not in outline.protocols and not file.with_name(name + file.suffix).exists()
    )
    header = f"name: {name}\nfollows: {old if old[0].isalpha() else json.dumps(old)}"
    text = re.sub(r"(?m)^[\"']?follows[\"']?\s*:.*\n?", "", source.text)
    text, found = re.subn(r"(?m)^[\"']?name[\"']?\s*:.*$", lambda _: header, text)
    if found != 1:
        raise BadInput(f"Copy {file} yourself, give it a new `name`, and add `follows: {old}`.")
    path = file.with_name(name + file.suffix)
    path.write_text(text, encoding="utf-8")
    return path
