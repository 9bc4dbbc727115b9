"""The schemas of replies, for the OpenAPI document. Replies are not written through them, since an
object for each row would cost more than scoring it."""

from typing import Any, get_args

from pydantic import BaseModel, Field, create_model

from pet.decisions.costs import RowCost
from pet.scoring.fields import (
    FIELDS,
    ByClass,
    Closed,
)

__all__ = ["REPLIES", "ByClass", "Closed", "Versioned"]


class Versioned(Closed):
    """How a reply names the version that gave it."""

    model: str
    version: int
    checksum: str


class _Summary(Versioned):
    classes: list[str]
    priors: ByClass | None = None
    counts_are: str | None = Field(None, description="Training rows, or bootstrap draws.")
    warnings: list[str] | None = Field(
        None, description="Remarks on how a table was read, and the warnings of unlisted rows."
    )


class _RankSummary(_Summary):
    class_: str = Field(alias="class")
    expected_hits: float
    last_place_tied: bool = Field(description="Whether a row left out equals one that is listed.")
    expected_value: float | None = None
    budget: float | None = None
    expected_spend: float | None = Field(None, description="What the listed rows cost.")
    expected_return: float | None = Field(None, description="Their expected value, or else hits.")
    shortfall_at_most: float | None = Field(
        None, description="The most that another list could add to the return; 0 if it is the best."
    )


class _DecideSummary(_Summary):
    costs: dict[str, dict[str, float | RowCost]]
    capacity: dict[str, int] | None = Field(None, description="The rows that each was allowed.")
    prices: dict[str, float] | None = Field(
        None, description="Added to capped actions when choosing; not in `expected_costs`."
    )


def _reply(kind: str, summary: type[BaseModel]) -> type[BaseModel]:
    own: dict[str, Any] = {
        f.name: (
            f.type,
            Field(None if type(None) in get_args(f.type) else ..., description=f.description),
        )
        for f in FIELDS
        if f.query in (None, kind)
    }
    result: Any = create_model(f"{kind.title()}Result", __base__=Closed, **own)
    return create_model(f"{kind.title()}Reply", __base__=summary, results=(list[result], ...))


_SUMMARIES: dict[str, type[BaseModel]] = {
    "score": _Summary,
    "rank": _RankSummary,
    "leaves": _Summary,
    "decide": _DecideSummary,
}
REPLIES = {kind: _reply(kind, summary) for kind, summary in _SUMMARIES.items()}
