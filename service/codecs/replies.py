"""The schemas of replies, for the OpenAPI document. Replies are not written through them, since
checking each row would cost more than scoring it."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from pet.decisions.costs import RowCost

ByClass = dict[str, float]


class Closed(BaseModel):
    """A JSON object with no keys but those that it declares."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class EvidenceRecord(Closed):
    support: float
    """The mean training count in the leaves reached."""
    plausible_range: dict[str, tuple[float, float]]
    action_is_stable: bool | None = None


class ContributionRecord(Closed):
    feature: str
    value: str | float | None
    """The row's own. A long text is shortened."""
    contribution: float
    words: list[str] | None = None
    """Only for a text: its main words that pushed this way."""
    code: str | None = None
    """The stored policy's reason code. Its features count as one reason."""
    text: str | None = None
    """That code's words."""


class ReasonsRecord(Closed):
    class_: str = Field(alias="class")
    base_rate: float
    features: list[ContributionRecord]
    remainder: float
    uncalibrated: float
    """The base rate, contributions and remainder added up."""
    adjustment: float
    """What calibration and priors add to `uncalibrated`, to give the probability."""


class LeafRecord(Closed):
    tree: int
    leaf: int
    weight: float
    """The row's share; a tree's weights add up to 1."""
    counts: ByClass
    adds: ByClass | None = None
    """To the log-probabilities, in a correction."""
    rule: str | None = None


class ScoreResult(Closed):
    index: int
    """The row's place in the request."""
    id: Any | None = None
    """The row's value in the column `id`."""
    kept: dict[str, Any] | None = None
    """The row's values in the columns of `keep`."""
    decision_id: str | None = None
    """Its record in the decision log, if that is on."""
    probabilities: ByClass
    """One for each class."""
    points: float | None = None
    """If the stored policy gives them."""
    grade: str | None = None
    """If the stored policy has grades."""
    evidence: EvidenceRecord | None = None
    """The training data behind the answer."""
    reasons: ReasonsRecord | None = None
    """What moved the probability most."""
    warnings: list[str] | None = None
    """The values that training did not prepare it for."""


class RankResult(ScoreResult):
    rank: int
    """From 1, within the row's group."""
    group: Any | None = None
    """The row's value in the column `group`."""
    expected_value: float | None = None
    """The probability times `value`, less `cost` under `net`."""
    cost: float | None = None
    """The row's value in the column `cost`."""


class LeavesResult(ScoreResult):
    leaves: list[LeafRecord]
    """The leaves that the row reaches."""


class DecideResult(ScoreResult):
    action: str
    """That of the first rule that holds, or else the cheapest within any capacity."""
    rule: str | None = None
    """The stored policy's rule that decided; null where the costs did."""
    expected_costs: dict[str, float] | None = None
    """One for each action, unless the policy has no costs."""


class RejectRecord(Closed):
    index: int
    """The row's place in the request."""
    column: str | None = None
    """Its first bad column."""
    reason: str
    id: Any | None = None


class Versioned(Closed):
    """How a reply names the version that gave it."""

    model: str
    version: int
    checksum: str


class _Summary(Versioned):
    classes: list[str]
    priors: ByClass | None = None
    counts_are: str | None = None
    """Training rows, or bootstrap draws."""
    rejects: list[RejectRecord] | None = None
    """The bad rows, under that option. They have no results."""
    warnings: list[str] | None = None
    """Remarks on how a table was read, and the warnings of unlisted rows."""


class ScoreReply(_Summary):
    results: list[ScoreResult]


class RankReply(_Summary):
    class_: str = Field(alias="class")
    expected_hits: float
    last_place_tied: bool
    """Whether a row left out equals one that is listed."""
    expected_value: float | None = None
    budget: float | None = None
    expected_spend: float | None = None
    """What the listed rows cost."""
    expected_return: float | None = None
    """Their expected value, or else hits."""
    shortfall_at_most: float | None = None
    """The most that another list could add to the return; 0 if it is the best."""
    results: list[RankResult]


class LeavesReply(_Summary):
    results: list[LeavesResult]


class DecideReply(_Summary):
    costs: dict[str, dict[str, float | RowCost]] | None = None
    capacity: dict[str, int] | None = None
    """The rows that each was allowed."""
    prices: dict[str, float] | None = None
    """Added to capped actions when choosing; not in `expected_costs`."""
    results: list[DecideResult]


REPLIES = {"score": ScoreReply, "rank": RankReply, "leaves": LeavesReply, "decide": DecideReply}
