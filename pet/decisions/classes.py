"""Callers' class names, and what they give for each class."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from pet.errors import PetError, listed, quoted
from pet.tables.schema import Spellings

Entry = TypeVar("Entry")


def class_place(classes: Sequence[str], name: str) -> int:
    if name in classes:
        return classes.index(name)
    place = Spellings(classes).find(name)
    if place is None:
        raise PetError(f"unknown class {quoted(name)}; the classes are {listed(classes, 30)}")
    return place


def by_class(classes: Sequence[str], given: Mapping[str, Entry], what: str) -> list[Entry]:
    """The entries in the order of `classes`, each of which must have exactly one."""
    placed = {class_place(classes, name): entry for name, entry in given.items()}
    if len(placed) < len(given):
        raise PetError(f"{what} name one class twice")
    if lacking := [name for place, name in enumerate(classes) if place not in placed]:
        raise PetError(f"{what} leave out the class {listed(lacking)}")
    return [placed[place] for place in range(len(classes))]


def checked_priors(classes: Sequence[str], given: Mapping[str, float]) -> tuple[float, ...]:
    priors = by_class(classes, given, "the priors")
    if min(priors) < 1e-12:
        raise PetError("every prior must be above 0 (at least 1e-12)")
    total = sum(priors)
    if abs(total - 1) > 0.011:  # room for thirds written as 0.33
        raise PetError(f"the priors must add up to 1, not {total:g}")
    return tuple(priors if abs(total - 1) < 1e-12 else (prior / total for prior in priors))
