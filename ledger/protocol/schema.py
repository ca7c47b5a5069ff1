"""The keys of a protocol file and their types, for the loader and for editors."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from ledger.canonical import Json
from ledger.errors import BadInput
from ledger.protocol import durations
from ledger.protocol.faults import Mistake, quote
from ledger.protocol.scalars import SWITCHES, Bare, meaning

ANCHOR_PREFIX = "x-"  # top-level keys that only hold anchors, as in Compose files


def _text(raw: Any) -> Any:
    if not isinstance(raw, str):
        return raw
    if not raw.strip():
        raise Mistake(
            "this has no value",
            "Give it one. Inside brackets or braces, text that holds a comma needs quotes.",
        )
    return str(raw).strip()


def _whole(raw: Any) -> Any:
    value = meaning(Bare(raw)) if isinstance(raw, str) else raw
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _switch(raw: Any) -> Any:
    return SWITCHES.get(raw.lower(), meaning(Bare(raw))) if isinstance(raw, str) else raw


def _duration(raw: Any) -> float:
    if not isinstance(raw, str):
        raise Mistake(f"{quote(raw)} is not a duration", durations.FORMS)
    try:
        return durations.seconds(raw)
    except BadInput as error:
        message, _, suggestion = str(error).rpartition(". ")
        raise Mistake(message, suggestion) from None


def _listed(raw: Any) -> Any:
    return raw if isinstance(raw, list) else [raw]


def _input(raw: Any) -> Any:
    return {"path": raw} if isinstance(raw, str) else raw


def _key(description: str, default: Any = None) -> Any:
    return Field(default, description=description)


Text = Annotated[str, BeforeValidator(_text, json_schema_input_type=str | float)]
Texts = Annotated[list[Text], BeforeValidator(_listed, json_schema_input_type=list[Text] | str)]
Count = Annotated[int, Field(ge=0, le=10**9), BeforeValidator(_whole)]
Switch = Annotated[bool, BeforeValidator(_switch)]
Duration = Annotated[float, BeforeValidator(_duration, json_schema_input_type=str | float)]
Expression = Annotated[str, BeforeValidator(_text, json_schema_input_type=str | float | bool)]
Role = Annotated[Literal["mechanics", "development", "confirmation"], BeforeValidator(_text)]
Settings = dict[str, Any]
Blocks = Annotated[
    list[Settings], BeforeValidator(_listed, json_schema_input_type=Settings | list[Settings])
]
# These two take several forms, which `invocation` tells apart with better messages than a union's.
Command = Annotated[Any, WithJsonSchema({"type": ["string", "array"]})]
MetricsFrom = Annotated[
    Any, WithJsonSchema({"type": ["string", "object"], "additionalProperties": {"type": "string"}})
]


class Section(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", defer_build=True)


class CiteSection(Section):
    repository: Text | None = _key("The repository, such as example/net.")
    revision: Text | None = _key("The commit, tag or version that the study rests on.")
    path: Text | None = _key("A file or folder within the repository.")
    title: Text | None = _key("The title of a paper or data set.")
    url: Text | None = _key("Where to find it.")
    doi: Text | None = _key("Its digital object identifier.")
    sha256: Text | None = _key("The hash of a cited file.")
    note: Text | None = _key("What the study takes from it.")


class InputSection(Section):
    path: Text = Field(description="A file or folder: absolute, or relative to the protocol file.")
    sealed: Switch = _key("A holdout: only stages that name it under `opens` can read it.", False)


class SelectSection(Section):
    value: Expression = Field(description="What to take from the winning candidate.")
    where: Expression | None = _key("The condition that candidates must meet.")
    order: Texts = _key("Expressions to sort by, ascending. The first candidate wins.", [])
    per: Texts = _key("Axes to select within: one winner for each group of their levels.", [])
    otherwise: Any = _key("The value to use when no candidate is left.")


class ViewSection(Section):
    title: Text = Field(description="The chart's heading.")
    y: Text = Field(description="A declared metric, a parameter or wall_seconds.")
    x: Text | None = _key("A declared metric, a parameter or wall_seconds.")
    color: Text | None = _key("The parameter whose levels get a colour each.")
    facet: Text | None = _key("The parameter whose levels get a panel each.")
    log_x: Switch = _key("Use a logarithmic x axis.", False)
    log_y: Switch = _key("Use a logarithmic y axis.", False)
    relative: Switch = _key("Show relative values.", False)


class StageSection(Section):
    role: Role = _key("What the stage is for. Confirmation needs fresh seeds.", "confirmation")
    after: Texts = _key("Earlier stages that must pass, or complete if they have no gates.", [])
    run: Text | None = _key("A Python runner, as module:function.")
    command: Command = _key("Any program, with {name} placeholders. No shell is involved.")
    params: Settings = _key("Settings that every cell shares. Lists here are not expanded.", {})
    grid: Blocks = _key("A list is an axis, a scalar a fixed setting. May be a list of blocks.", [])
    seeds: Settings = _key("Seeds, each a number, a list or {range: N}.", {})
    metrics: Texts = _key("The metrics that every cell must return; dotted for nested ones.", [])
    metrics_from: MetricsFrom = _key(
        "For a command: the JSON file that it writes, or a regular expression for each metric."
    )
    let: dict[str, Expression] = _key("Named expressions, for gates, selections and show.", {})
    gates: dict[str, Expression] = _key("Named conditions. The stage passes if all hold.", {})
    select: dict[str, SelectSection] = _key("Values to choose for later stages.", {})
    outcomes: dict[str, Text] = _key("What follows from `pass` and `fail`, or `complete`.", {})
    opens: Texts = _key("The sealed inputs that this stage may read.", [])
    holdout: Text | None = _key("The name of a holdout that is not a sealed input.")
    reuse: Text | None = _key("Why this stage may confirm on used seeds or a used holdout.")
    blind: Switch = _key("Hide results until the stage is complete.", False)
    together: Texts = _key("Cells that share these keys run in order on one device.", [])
    gpus: Count | None = _key("GPUs that a cell needs. Default: one if the worker has any.")
    wall_cap: Duration | None = _key("A cell's time limit over all attempts, such as 90m or 48h.")
    retries: Count = _key("Further attempts for a cell that crashed or was lost.", 2)
    max_failed: Count = _key("Failed cells that the stage may have and still be complete.", 0)
    reuse_process: Switch = _key("Let very short cells share one process.", False)
    views: Annotated[
        list[ViewSection],
        BeforeValidator(_listed, json_schema_input_type=list[ViewSection] | ViewSection),
    ] = _key("Charts for the audit report.", [])


class ProtocolSection(Section):
    # `name` and `stages` are required by the loader, so that other faults show beside their lack.
    name: Text = _key("The protocol's name: letters, digits, `-`, `_` and `.`.", "")
    question: Text = _key("What the study asks.", "")
    document: Text | None = _key("A file of prose, frozen byte for byte.")
    limits: Texts = _key("What the study cannot show. Printed with every verdict.", [])
    cites: dict[str, CiteSection] = _key("Outside revisions that the study rests on.", {})
    follows: Text | None = _key("The protocol that this one continues after a failure or a bug.")
    code: Texts | None = _key("Files and folders to freeze. Default: the git work tree.")
    inputs: dict[
        str,
        Annotated[InputSection, BeforeValidator(_input, json_schema_input_type=InputSection | str)],
    ] = _key("Files or folders that cells read. Hashed at freeze, never copied.", {})
    stages: dict[str, StageSection] = _key("The stages, in order.", {})


def section_at(where: tuple[str | int, ...]) -> type[Section] | None:
    """The kind of section that stands at a place in the file."""
    match where:
        case ():
            return ProtocolSection
        case ("cites", _):
            return CiteSection
        case ("inputs", _):
            return InputSection
        case ("stages", _):
            return StageSection
        case ("stages", _, "select", _):
            return SelectSection
        case ("stages", _, "views", int()):
            return ViewSection
    return None


def json_schema() -> Json:
    """A JSON Schema of the protocol file, for completion and checks in editors."""
    return ProtocolSection.model_json_schema() | {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "ledger protocol",
        "required": ["name", "stages"],
        "patternProperties": {
            f"^{ANCHOR_PREFIX}": {"description": "Ignored: a place for anchors."}
        },
    }
