"""What a caller may ask for, alike in Python, the command and HTTP."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import (
    Discriminator,
    Field,
    StrictBool,
    Tag,
)

from pet.errors import PetError, quoted
from pet.tables.values import NUMBER
from pet.validation import Checked, ClassName, Count, Number, validated

MAX_ACTIONS = 100


class RowCost(Checked):
    """A cost that depends on the row: `times` its value in `column`, `plus` a constant."""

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
    correction: StrictBool = Field(default=False, description="Add the correction's leaves.")


class DecideOptions(ScoreOptions):
    costs: Costs = Field(
        min_length=1,
        max_length=MAX_ACTIONS,
        description="Each action's cost for each class. A gain is a negative cost.",
    )


QUERIES: dict[str, type[ScoreOptions]] = {
    "score": ScoreOptions,
    "rank": RankOptions,
    "leaves": LeavesOptions,
    "decide": DecideOptions,
}


def parse_options(query: str, given: Mapping[str, Any]) -> ScoreOptions:
    """The checked options of a kind of query."""
    return validated(QUERIES[query], given)


def parse_priors(text: str) -> dict[str, float]:
    """Priors from CLASS=P,CLASS=P. A class may itself hold commas and equals signs, as '<=50K'
    does."""
    entry, at = re.compile(rf"\s*(.+?)=\s*({NUMBER})\s*(%?)\s*(?:,|$)"), 0
    priors: dict[str, float] = {}
    while at < len(text) or not priors:
        found = entry.match(text, at)
        if not found or found[1] in priors:
            raise PetError(f"give priors as CLASS=P,CLASS=P, each class once, not {quoted(text)}")
        priors[found[1]], at = float(found[2]) / (100 if found.groups()[-1] else 1), found.end()
    return priors
