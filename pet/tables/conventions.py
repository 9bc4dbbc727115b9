"""How a model's training table wrote its cells, which is how later cells are read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from pet.tables.values import fold

Mark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]
Spell = Callable[[str, Any], str]  # an option and its value, as this user would give them


@dataclass(frozen=True)
class Conventions:
    """What settles a cell that could be read in two ways."""

    missing: tuple[str, ...] = ()  # the user's own markers for a missing value
    decimal: Mark = "."
    thousands: bool = False  # whether the other mark is known to group thousands
    unit: str | None = None  # the percent or currency sign that its numbers had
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
