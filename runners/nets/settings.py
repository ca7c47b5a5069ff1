"""A runner's parameters, checked before any work is done."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError


class StrictSettings(BaseModel):
    """Subclass it with one field for each parameter. An integer may stand for a float."""

    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, params: Mapping[str, Any]) -> Self:
        """Raises one ValueError that names every unknown, missing or ill-typed parameter."""
        try:
            return cls.model_validate(dict(params))
        except ValidationError as error:
            faults = "; ".join(cls._describe(fault) for fault in error.errors())
            raise ValueError(f"{faults}. Correct the stage's params, grid or seeds.") from None

    @classmethod
    def _describe(cls, fault: Mapping[str, Any]) -> str:
        if not fault["loc"]:
            return str(fault["msg"]).removeprefix("Value error, ")
        name = ".".join(map(str, fault["loc"]))
        if fault["type"] == "missing":
            return f"parameter {name!r} is required"
        if fault["type"] == "extra_forbidden":
            close = difflib.get_close_matches(name, cls.model_fields, n=1)
            hint = (
                f"did you mean {close[0]!r}?" if close else "known: " + ", ".join(cls.model_fields)
            )
            return f"unknown parameter {name!r} ({hint})"
        return f"parameter {name!r} is {fault['input']!r}: {fault['msg']}"
