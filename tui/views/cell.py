"""One cell: what it is, every attempt, its curves beside others', and its log."""

from __future__ import annotations

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical

from ledger import metrics, wording
from ledger.canonical import Json
from ledger.state import rows as row_words
from ledger.state.phrases import attempt_facts
from ledger.tui import charts, symbols, themes
from ledger.tui.chrome import Hint
from ledger.tui.text import BLANK, Line, Row, apart, facts, folded, heading, matches, paragraph
from ledger.tui.views.view import BACK, FILTER, View
from ledger.tui.widgets.painted import Painted, entitle
from ledger.tui.widgets.sheet import Sheet

Place = tuple[str, int]

_BLIND = "Hidden: the stage is blind until it is complete."
_OTHERS = len(themes.SERIES) - 1
_OVER = ("ok", "nonfinite", "timeout")


class Cell(View):
    ABOUT_A_STAGE = True
    FILTER_HINT = "words to look for in the log"
    HINTS: ClassVar[list[Hint]] = [
        BACK,
        ("[ ]", "cell", "right_square_bracket"),
        ("c", "compare", "c"),
        ("p", "pin", "p"),
        ("m", "metric", "m"),
        ("a", "attempt", "a"),
        ("z", "zoom", "z"),
        ("l", "log scale", "l"),
        FILTER,
        ("r", "retry", "r"),
    ]
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left_square_bracket", "step(-1)"),
        Binding("right_square_bracket", "step(1)"),
        Binding("c", "compare"),
        Binding("p", "pin"),
        Binding("m", "metric"),
        Binding("a", "attempt"),
        Binding("l", "scale"),
        Binding("z", "zoom"),
    ]

    def compose(self) -> ComposeResult:
        self._facts, self._printed = Sheet("facts"), Sheet("log", following=True)
        self._plot = Painted("curves")
        self._plot.can_focus = True
        self._plot.add_class("panel")
        self._place: Place = ("", 0)
        self._attempt: int | None = None
        self._metric: str | None = None
        self._axis = ""
        self._logarithmic = False
        self._pins: list[Place] = []
        self._cells: dict[Place, Json] = {}
        """This cell, then those that it is compared with."""
        self._curves: Json = {"names": [], "metric": "", "series": []}
        self._output: Json = {"lines": [], "clipped": False}
        self._drawn: dict[str, object] = {}
        yield self._facts
        yield Vertical(self._plot, self._printed, id="live")

    @property
    def restless(self) -> float | None:
        return 0.5 if any(cell["state"] == "running" for cell in self._cells.values()) else None

    def turn_to(self, place: Place) -> None:
        self._place, self._attempt = place, None
        self._printed.rewind()
        self.freshen()

    def cell_in_hand(self) -> Place:
        return self._place

    async def look(self) -> None:
        place, cells = self._place, {}
        stage, index = place
        if not stage:
            return
        beside = []
        if self._axis:
            beside = await self.ask("tiler.siblings", stage, index, self._axis, _OTHERS)
        others = dict.fromkeys([place, *self._pins, *((stage, other) for other in beside)])
        for each in list(others)[: _OTHERS + 1]:
            known = self._cells.get(each)
            settled = known and known["state"] in _OVER and not known["blind"]
            cells[each] = known if known and settled else await self.ask("watch.cell", *each)
        folders = [(each[0], self._folder(cell, each == place)) for each, cell in cells.items()]
        curves = await self.ask("watch.curves", folders, self._metric)
        output = await self.ask("watch.log", *folders[0])
        self._cells, self._curves, self._output = cells, curves, output

    def draw(self) -> None:
        if (cell := next(iter(self._cells.values()), None)) is None:
            return
        self._facts.show(lambda width: _fact_rows(cell, width))
        entitle(self._facts, f"Cell {wording.short(cell['id'])}")
        count = len(cell["attempts"])
        attempt = f"attempt {self._attempt or count} of {count}" if count > 1 else ""
        clipped = "its end only: `ledger logs` has it all" if self._output["clipped"] else ""
        entitle(self._printed, " · ".join(filter(None, ["Log", attempt])), clipped)
        scale = "log scale" if self._logarithmic else ""
        entitle(self._plot, self._curves["metric"] or "Curves", scale)
        if self._is_new("log", self._output, self.filter, cell["blind"]):
            self._printed.show(lambda width: self._log_rows(cell, width))
        if self._is_new("plot", self._curves, list(self._cells), self._pins, scale, cell["blind"]):
            self._plot.show(lambda width, height: self._plot_lines(cell, width, height))

    def action_step(self, step: int) -> None:
        stage, index = self._place
        sizes = {each["id"]: each["cells"] for each in self.scene.stages.values()}
        self.turn_to((stage, (index + step) % sizes.get(stage, index + 1)))

    def action_pin(self) -> None:
        others = [pin for pin in self._pins if pin != self._place]
        self._pins = others if others != self._pins else [*others, self._place][-_OTHERS:]
        self.freshen()

    def action_compare(self) -> None:
        def chosen(axis: str) -> None:
            self._axis, self._pins = axis, self._pins if axis else []
            self.freshen()

        if cell := self._cells.get(self._place):
            options = {axis: f"cells that differ only in {axis}" for axis in cell["axes"]}
            self.hub.pick(
                "Compare with", options | {"": "no other cell"}, self._axis or None, chosen
            )

    def action_metric(self) -> None:
        def chosen(name: str) -> None:
            self._metric = name
            self.freshen()

        options = {name: name for name in self._curves["names"]}
        self.hub.pick("Curve", options, self._curves["metric"], chosen)

    def action_attempt(self) -> None:
        """The one before, and from the first round to the latest."""
        if cell := self._cells.get(self._place):
            self._attempt = max((self._attempt or len(cell["attempts"])) - 1, 0) or None
            self._printed.rewind()
            self.freshen()

    def action_scale(self) -> None:
        self._logarithmic = not self._logarithmic
        self.draw()

    def action_zoom(self) -> None:
        """The curves alone, then the log alone, then all."""
        zoom = "plot" if not self.classes else "log" if self.has_class("plot") else ""
        self.set_classes(zoom)
        self.screen.set_focus({"plot": self._plot, "log": self._printed, "": self._facts}[zoom])

    def _is_new(self, panel: str, *matter: object) -> bool:
        former, self._drawn[panel] = self._drawn.get(panel), matter
        return former != matter

    def _folder(self, cell: Json, is_this: bool) -> str | None:
        attempts = cell["attempts"][: self._attempt if is_this else None]
        return attempts[-1]["folder"] if attempts else None

    def _log_rows(self, cell: Json, width: int) -> list[Row]:
        lines = [line for line in self._output["lines"] if matches(self.filter, line)]
        if not lines:
            nothing = "No line matches the filter." if self.filter else "Nothing printed."
            return paragraph(_BLIND if cell["blind"] else nothing, width, "muted")
        return [Row([(piece, "")]) for line in lines for piece in folded(line, width)]

    def _plot_lines(self, cell: Json, width: int, height: int) -> list[Line]:
        series = list(map(charts.Series, self._curves["series"], themes.SERIES))
        if not any(each.points for each in series):
            text = _BLIND if cell["blind"] else "No curve yet: `cell.report(step, ...)` draws one."
            return [row.line for row in paragraph(text, width - 1, "muted", [(" ", "")])]
        axes = dict.fromkeys(axis for each in self._cells.values() for axis in each["axes"])
        params = [each["params"] for each in self._cells.values()]
        telling = [key for key in axes if any(p.get(key) != params[0].get(key) for p in params)]
        legend = []
        for (place, each), (points, ink) in zip(self._cells.items(), series, strict=True):
            name = wording.levels(each["params"], telling or each["axes"])
            if each["stage"] != cell["stage"]:
                name = f"{each['stage']} {name}"
            last = wording.value(points[-1][1]) if points else "no curve"
            left = [(" ━━ ", ink), (name, "bold" if each is cell else "")]
            left.append((" pinned" if place in self._pins else "", "muted"))
            legend.append(apart(left, [(f"{last} ", ink)], width))
        legend = legend[: max(height - 4, 1)]
        return charts.curves(series, width, height - len(legend), self._logarithmic) + legend


def _fact_rows(cell: Json, width: int) -> list[Row]:
    text, ink = symbols.state(cell["state"])
    imported = "  NOT PREREGISTERED" if cell["imported"] else ""
    rows = [Row([(text, f"{ink} bold"), (imported, "bad bold")])]
    params, seeds = cell["params"], cell["seeds"]
    ordered = dict.fromkeys([*(axis for axis in cell["axes"] if axis in params), *params])
    sections = {
        "Metrics": metrics.flattened(cell["metrics"]),
        "Seeds": {key: params[key] for key in ordered if key in seeds},
        "Parameters": {key: params[key] for key in ordered if key not in seeds},
        "Selections": {name: wording.short(id) for name, id in cell["selections"].items()},
    }
    for title, values in sections.items():
        if values:
            pairs = [(name, wording.value(item, None)[:400]) for name, item in values.items()]
            rows += [*heading(title), *facts(pairs, width)]
    if cell["revision"]:
        rows += [*heading("Revision"), *paragraph(row_words.revision(cell["revision"]), width)]
    for number, attempt in enumerate(cell["attempts"], 1):
        rows += [
            BLANK,
            Row([(f"Attempt {number}  ", "accent bold"), symbols.state(attempt["outcome"])]),
        ]
        rows += facts([fact for fact in attempt_facts(attempt) if fact[0] != "folder"], width)
        if attempt.get("error"):
            rows += paragraph(attempt["error"], width, "bad")
    return rows
