"""Checking what callers give: options by their schema, and values given for each class."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictInt,
    ValidationError,
    WithJsonSchema,
)

from pet.errors import PetError, listed, quoted
from pet.tables.schema import Spellings
from pet.tables.values import category_text

LARGEST = 1e100  # so that a cost times an amount stays finite


def _scalar(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


ClassName = Annotated[str, BeforeValidator(category_text)]
Number = Annotated[
    float,
    Field(strict=True, allow_inf_nan=False, ge=-LARGEST, le=LARGEST),
    BeforeValidator(_scalar),
    WithJsonSchema({"type": "number"}),
]
Amount = Annotated[Number, Field(ge=0)]
Count = Annotated[StrictInt, Field(ge=1, le=2**53), BeforeValidator(_scalar)]


def _share_or_count(given: Any) -> Any:
    is_share = isinstance(given, float) and given == 1
    if isinstance(given, str) and (found := re.fullmatch(r"\s*(\d*\.?\d+)\s*(%?)\s*", given)):
        is_share = bool(found[2]) or (float(found[1]) == 1 and "." in found[1])
        given = float(Decimal(found[1]) / (100 if found[2] else 1))
    if isinstance(given, int | float) and given >= 1 and (is_share or given % 1):
        raise ValueError("give a share below 1, as in 0.05 or '5%', or a whole number of rows")
    return given


Limit = Annotated[Amount, BeforeValidator(_share_or_count, json_schema_input_type=float | str)]


class Checked(BaseModel):
    """Options that never change, and refuse a name that they do not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


Shape = TypeVar("Shape", bound=BaseModel)


Place = tuple[str | int, ...]


class PlacedError(PetError):
    """A fault in nested options. `place` has the keys and indexes that lead to it."""

    def __init__(self, message: str, place: Sequence[str | int] = ()) -> None:
        super().__init__(message)
        self.place = tuple(place)


@contextmanager
def placed(place: Place) -> Iterator[None]:
    """Give any error this place."""
    try:
        yield
    except PetError as error:
        raise PlacedError(str(error), place) from None


def validated(shape: type[Shape], given: Any, noun: str = "option") -> Shape:
    """The checked options, or an error that names the first wrong one."""
    try:
        return shape.model_validate(given)
    except ValidationError as failure:
        error = failure.errors()[0]
    keys = [part for part in error["loc"] if part not in ("number", "by row")]
    place = quoted(".".join(map(str, keys)))
    if error["type"] == "extra_forbidden":
        raise PlacedError(f"unknown {noun} {place}", keys)
    if error["type"] == "missing":
        raise PlacedError(f"the {noun} {place} is required", keys)
    problem = error["msg"].removeprefix("Value error, ").partition(" or instance of")[0]
    raise PlacedError(f"{noun} {place}: {problem[0].lower()}{problem[1:]}", keys)


Entry = TypeVar("Entry")


def class_place(classes: Sequence[str], name: str) -> int:
    """The place in `classes` of the one that the caller means."""
    place = classes.index(name) if name in classes else Spellings(classes).find(name)
    if place is None:
        raise PetError(f"unknown class {quoted(name)}; the classes are {listed(classes, 30)}")
    return place


def by_class(classes: Sequence[str], given: Mapping[str, Entry], what: str) -> list[Entry]:
    """The entries in the order of `classes`, each of which must have exactly one."""
    by_place = {class_place(classes, name): entry for name, entry in given.items()}
    if len(by_place) < len(given):
        raise PetError(f"{what} name one class twice")
    if lacking := [name for place, name in enumerate(classes) if place not in by_place]:
        raise PetError(f"{what} leave out the class {listed(lacking)}")
    return [by_place[place] for place in range(len(classes))]


def checked_priors(classes: Sequence[str], given: Mapping[str, float]) -> tuple[float, ...]:
    """The priors in the order of `classes`, adding up to 1."""
    priors = by_class(classes, given, "the priors")
    if min(priors) < 1e-12:
        raise PetError("every prior must be above 0 (at least 1e-12)")
    total = sum(priors)
    if abs(total - 1) > 0.011:  # room for thirds written as 0.33
        raise PetError(f"the priors must add up to 1, not {total:g}")
    return tuple(priors if abs(total - 1) < 1e-12 else (prior / total for prior in priors))
