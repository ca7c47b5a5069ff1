"""What a Python runner is given. Standard library only: it loads in the user's environment."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any


class Cell:
    """One set of parameters and seeds, and the place to run it.

    Workers build these. Build one yourself to call a runner from a test or a notebook.
    """

    def __init__(
        self,
        params: Mapping[str, Any],
        *,
        device: str = "cpu",
        dir: Path = Path(),
        inputs: Mapping[str, Path] | None = None,
        previous: Path | None = None,
        on_report: Callable[[Any, dict[str, Any]], None] | None = None,
    ) -> None:
        self.params = dict(params)
        """Parameters and seeds."""
        self.device = device
        """`"cuda"` or `"cpu"`."""
        self.dir = dir
        """The working folder. Files created here become the attempt's artifacts."""
        self.inputs = dict(inputs or {})
        """The inputs that this stage may read, by name."""
        self.previous = previous
        """An interrupted attempt's files, to resume from; None on a fresh start."""
        self._on_report = on_report

    def input(self, name: str) -> Path:
        """The path of a declared input."""
        if name not in self.inputs:
            raise LookupError(
                f"this cell has no input {name!r} (it has: {', '.join(self.inputs) or 'none'}). "
                "Declare it under `inputs`; a sealed input also needs `opens` on the stage, "
                "and is never given to `ledger try`."
            )
        return self.inputs[name]

    def report(self, step: float, **metrics: Any) -> None:
        """Add a point to the attempt's learning curves."""
        if self._on_report is not None:
            self._on_report(step, metrics)
