"""Values: one item for each element of a frame, and the operands that they came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from ledger.gates import numbers
from ledger.gates.frames import Frame, Link
from ledger.gates.levels import spelled
from ledger.gates.rules import Fault, clipped

if TYPE_CHECKING:
    from ledger.gates.reading import Reading

Kind = Literal["number", "boolean", "text", "any"]


@dataclass(frozen=True, slots=True)
class Gap:
    """Stands where an item cannot be used, and spreads to all that is computed from it."""

    why: str
    raw: Any = None


class Wrong(Gap):
    """The wrong type of thing: a list, or text for a number. `available` does not drop it."""


class Missing(Gap):
    """NaN, infinite, missing or undefined."""


class Unknown(Gap):
    """A result, while the protocol is being checked."""


class Dropped(Gap):
    """Left out by `available`. It keeps its place, so that pairing never depends on results."""


UNKNOWN = Unknown("not known before the cells have run")
DROPPED = Dropped("available(...) left no value")
_GRAVITY: dict[type, int] = {Dropped: 1, Unknown: 2, Missing: 3, Wrong: 4}
GAPS = frozenset(_GRAVITY)
DEFECTS = frozenset({Missing, Wrong})


def gravest(items: Sequence[Any]) -> Any:
    """The first of the gravest gaps, if there is any gap."""
    return max(items, key=lambda item: _GRAVITY.get(type(item), 0))


@dataclass(eq=False)
class Value:
    text: str
    frame: Frame
    items: list[Any]
    kind: Kind
    """What is known of the items' type before there are results."""
    op: str = "constant"
    operands: Sequence[Value] = ()
    links: Sequence[Link] = ()
    groups: Sequence[Sequence[int]] | None = None
    """For a reducer, each element's members in its operand."""
    rounded: bool = False
    reading: Reading | None = None
    """Where the items were read, if they come straight from cells."""
    intervals: dict[int, dict[str, Any]] = field(default_factory=dict)

    @cached_property
    def types(self) -> frozenset[type]:
        return frozenset(map(type, self.items))

    @cached_property
    def from_cells(self) -> bool:
        return self.reading is not None or any(operand.from_cells for operand in self.operands)

    @cached_property
    def native(self) -> bool:
        """Whether Python orders the items as their decimal forms are ordered."""
        if Decimal in self.types:
            return False
        return int not in self.types or all(
            abs(item) < numbers.SAFE_INTEGER for item in self.items if type(item) is int
        )

    @property
    def whole(self) -> bool:
        return self.native and float not in self.types

    @cached_property
    def decimals(self) -> list[Any]:
        if self.types == {float}:
            return list(map(Decimal, map(repr, self.items)))
        return self.items if self.types == {Decimal} else list(map(numbers.exact, self.items))

    @cached_property
    def settled(self) -> list[Any]:
        return [numbers.settled(x) if type(x) is Decimal else x for x in self.decimals]

    @property
    def comparable(self) -> list[Any]:
        """The items in a form in which they compare rightly with each other."""
        return self.settled if self.rounded else self.items if self.native else self.decimals

    def shown(self, position: int) -> Any:
        """An item for JSON."""
        item = self.items[position]
        if isinstance(item, Gap):
            return item.raw if self.reading and isinstance(item.raw, float) else None
        return clipped(item) if isinstance(item, str) else numbers.plain(item)

    def derived(self, op: str, text: str, items: list[Any], kind: Kind) -> Value:
        """A value with an item for each of this one's."""
        return Value(text, self.frame, items, kind, op, [self], [None], rounded=self.rounded)


def constant(item: Any, text: str) -> Value:
    return Value(text, Frame(1), [item], kind_of({type(item)}))


def kind_of(types: set[type] | frozenset[type]) -> Kind:
    known = types - DEFECTS
    if known == {bool}:
        return "boolean"
    if known == {str}:
        return "text"
    return "number" if known and known <= {int, float} else "any"


def as_numbers(value: Value) -> Value:
    if value.kind == "text":
        raise Fault(f"`{value.text}` is text, where a number is needed.", "Compare it with ==.")
    if str not in value.types:
        return value
    items = [
        Wrong(f"{value.text} is the text {spelled(item)}, not a number")
        if type(item) is str
        else item
        for item in value.items
    ]
    return value.derived("as", value.text, items, "number")


def as_truths(value: Value) -> Value:
    """A metric may spell true and false as the integers 1 and 0."""
    if value.kind in ("number", "text"):
        example = "> 0" if value.kind == "number" else '== "..."'
        raise Fault(
            f"`{value.text}` is {'a number' if value.kind == 'number' else 'text'}, "
            "where true or false is needed.",
            f"Compare it, as in `{value.text} {example}`.",
        )
    if value.types <= GAPS | {bool}:
        return value

    def truth(position: int, item: Any) -> Any:
        if isinstance(item, int) and item in (0, 1):
            return bool(item)
        if isinstance(item, Gap):
            return item
        return Wrong(f"{value.text} is {spelled(value.shown(position))}, not true or false")

    items = [truth(position, item) for position, item in enumerate(value.items)]
    return value.derived("as", value.text, items, "boolean")


def require_computable(value: Value) -> None:
    if value.types <= DEFECTS | {Dropped}:
        raise Fault(f"`{value.text}` can never be computed: {value.items[0].why}.")


def aligned(values: Sequence[Value]) -> tuple[Frame, list[Link]]:
    """The frame of the value with the most axes, and how each value is broadcast over it."""
    widest = max(values, key=lambda v: (len(v.frame.columns), v.frame.size, v.from_cells))
    return widest.frame, [widest.frame.link(v.frame, widest.text, v.text) for v in values]


def spread(items: list[Any], link: Link) -> list[Any]:
    if link is None:
        return items
    return items * len(link) if len(items) == 1 else [items[position] for position in link]
