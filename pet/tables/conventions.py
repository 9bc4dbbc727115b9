"""How a table writes its cells. A column is read by the one convention that fits it throughout,
or else by the model's, or is refused with the option that settles it."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from pet.tables.values import fold

Mark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]
Spell = Callable[[str, Any], str]  # an option and its value, as this user would give them
AMBIGUOUS = "?"  # counts the cells that two conventions read differently


@dataclass(frozen=True)
class Conventions:
    """What settles a cell that could be read in two ways."""

    missing: tuple[str, ...] = ()  # the user's own markers for a missing value
    decimal: Mark = "."
    thousands: bool = False  # whether the other mark is known to group thousands
    unit: str | None = None  # the sign that its numbers had, or what its dates counted
    date_order: DateOrder | None = None
    first_year: int | None = None  # two-digit years fall in the century that starts here
    cuts_zeros: bool = False  # format 1 stored the category '100,000' as '100'

    @cached_property
    def _folded_markers(self) -> frozenset[str]:
        return frozenset(map(fold, self.missing))

    def with_markers(self, missing: Iterable[str]) -> "Conventions":
        return replace(self, missing=tuple(dict.fromkeys([*self.missing, *missing])))

    def marks_missing(self, text: str) -> bool:
        return bool(self.missing) and fold(text) in self._folded_markers


def are_strays(count: int, others: int) -> bool:
    """Whether these cells are too few to speak for the others. One always is."""
    return count < max(2, others / 10)


def convention_shown(cells: Counter[str], usual: str | None) -> Any:
    """The one convention that the cells show throughout, but for strays, or None.

    `cells` counts those that only each convention reads, and the `AMBIGUOUS` ones.
    """
    for convention in cells.keys() - {AMBIGUOUS}:
        count = cells[convention]
        against = cells.total() - count - cells[AMBIGUOUS]
        to_decide = 0 if convention == usual else cells[AMBIGUOUS]
        if are_strays(against, count) and not are_strays(count, to_decide):
            return convention
    return None


@dataclass
class Notation:
    """How one table writes its cells: what the user said, and what it has shown so far."""

    spell: Spell
    decimal: Mark | None = None
    date_order: DateOrder | None = None
    has_semicolons: bool = False
    is_learning: bool = False
    marks: Counter[str] = field(default_factory=Counter)
    orders: Counter[str] = field(default_factory=Counter)
