"""Checking what callers give: options by their schema, and values given for each class."""

from collections.abc import Mapping, Sequence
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


class Checked(BaseModel):
    """Options that never change, and refuse a name that they do not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


Shape = TypeVar("Shape", bound=BaseModel)


def validated(shape: type[Shape], given: Any, noun: str = "option") -> Shape:
    """The checked options, or an error that names the first wrong one."""
    try:
        return shape.model_validate(given)
    except ValidationError as failure:
        error = failure.errors()[0]
    place = ".".join(str(part) for part in error["loc"] if part not in ("number", "by row"))
    if error["type"] == "extra_forbidden":
        raise PetError(f"unknown {noun} {quoted(place)}")
    if error["type"] == "missing":
        raise PetError(f"the {noun} {quoted(place)} is required")
    problem = error["msg"].removeprefix("Value error, ").partition(" or instance of")[0]
    raise PetError(f"{noun} {quoted(place)}: {problem[0].lower()}{problem[1:]}")


Entry = TypeVar("Entry")


def class_place(classes: Sequence[str], name: str) -> int:
    """The place in `classes` of the one that the caller means."""
    place = classes.index(name) if name in classes else Spellings(classes).find(name)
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
    """The priors in the order of `classes`, adding up to 1."""
    priors = by_class(classes, given, "the priors")
    if min(priors) < 1e-12:
        raise PetError("every prior must be above 0 (at least 1e-12)")
    total = sum(priors)
    if abs(total - 1) > 0.011:  # room for thirds written as 0.33
        raise PetError(f"the priors must add up to 1, not {total:g}")
    return tuple(priors if abs(total - 1) < 1e-12 else (prior / total for prior in priors))
