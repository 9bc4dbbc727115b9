"""What a caller may ask for, alike in Python, the command and HTTP."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    StrictBool,
    StrictInt,
    Tag,
    ValidationError,
    WithJsonSchema,
)

from pet.errors import PetError, quoted
from pet.tables.values import NUMBER, category_text

MAX_ACTIONS = 100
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
Count = Annotated[StrictInt, Field(ge=1, le=2**53), BeforeValidator(_scalar)]


class Checked(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class RowCost(Checked):
    """`times` the row's value in `column`, `plus` a constant."""

    column: str
    times: Number = 1.0
    plus: Number = 0.0


def _kind_of_cost(entry: Any) -> str:
    return "by row" if isinstance(entry, Mapping | RowCost) else "number"


Cost = Annotated[
    Annotated[Number, Tag("number")] | Annotated[RowCost, Tag("by row")],
    Discriminator(_kind_of_cost),
]
Costs = dict[Annotated[str, Field(min_length=1, max_length=100)], dict[ClassName, Cost]]


class Reasons(Checked):
    class_: ClassName = Field(alias="class", description="The class whose probability to explain.")
    top: Count = Field(default=3, description="How many features to list.")


class ScoreOptions(Checked):
    id: str | None = Field(default=None, description="A column to copy into each result.")
    strict: StrictBool = Field(default=False, description="Turn warnings into errors.")
    priors: dict[ClassName, Number] | None = Field(
        default=None, description="The class frequencies where the model is used."
    )
    evidence: StrictBool = Field(
        default=False, description="Add the training data behind each answer, and an interval."
    )
    reasons: Reasons | None = Field(
        default=None, description="Add the features that moved each probability most."
    )


class RankOptions(ScoreOptions):
    class_: ClassName = Field(alias="class", description="The class to rank by.")
    top: Count | None = Field(default=None, description="Keep this many (in each group).")
    value: str | None = Field(default=None, description="Rank by probability times this column.")
    group: str | None = Field(default=None, description="Rank within each value of this column.")


class LeavesOptions(ScoreOptions):
    rules: StrictBool = Field(default=False, description="Add each leaf's rule.")


class DecideOptions(ScoreOptions):
    costs: Costs = Field(
        min_length=1,
        max_length=MAX_ACTIONS,
        description="Each action's cost for each class. A gain is a negative cost.",
    )


QUESTIONS: dict[str, type[ScoreOptions]] = {
    "score": ScoreOptions,
    "rank": RankOptions,
    "leaves": LeavesOptions,
    "decide": DecideOptions,
}

Shape = TypeVar("Shape", bound=BaseModel)


def validated(shape: type[Shape], given: Any, noun: str = "option") -> Shape:
    try:
        return shape.model_validate(given)
    except ValidationError as failure:
        error = failure.errors()[0]
    place = ".".join(str(part) for part in error["loc"] if part not in ("number", "by row"))
    if error["type"] == "extra_forbidden":
        raise PetError(f"unknown {noun} {quoted(place)}")
    if error["type"] == "missing":
        raise PetError(f"the {noun} {quoted(place)} is required")
    problem = error["msg"].removeprefix("Value error, ")
    raise PetError(f"{noun} {quoted(place)}: {problem[0].lower()}{problem[1:]}")


def parse_options(question: str, given: Mapping[str, Any]) -> ScoreOptions:
    return validated(QUESTIONS[question], given)


def parse_priors(text: str) -> dict[str, float]:
    """CLASS=P,CLASS=P. A class's name may itself hold commas and equals signs, as '<=50K' does."""
    entry, at = re.compile(rf"\s*(.+?)=\s*({NUMBER})\s*(%?)\s*(?:,|$)"), 0
    priors: dict[str, float] = {}
    while at < len(text) or not priors:
        found = entry.match(text, at)
        if not found or found[1] in priors:
            raise PetError(f"give priors as CLASS=P,CLASS=P, each class once, not {quoted(text)}")
        priors[found[1]], at = float(found[2]) / (100 if found.groups()[-1] else 1), found.end()
    return priors
