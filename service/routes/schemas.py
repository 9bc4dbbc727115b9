"""The shapes of requests and replies, for the OpenAPI document. Bodies are not parsed through
them: an object for each row would cost more than scoring it."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from pet.decisions.options import (
    DecideOptions,
    LeavesOptions,
    RankOptions,
    RowCost,
    ScoreOptions,
)

Row = dict[str, str | float | bool | None]
ByClass = dict[str, float]


class _Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _WithRows(BaseModel):
    rows: list[Row] = Field(description="Each has every feature, by name; null is missing.")


class ScoreRequest(ScoreOptions, _WithRows):
    pass


class RankRequest(RankOptions, _WithRows):
    pass


class LeavesRequest(LeavesOptions, _WithRows):
    pass


class DecideRequest(DecideOptions, _WithRows):
    pass


class Evidence(_Closed):
    support: float = Field(description="The mean training count in the leaves reached.")
    plausible_range: dict[str, tuple[float, float]]
    action_is_stable: bool | None = None


class Contribution(_Closed):
    feature: str
    value: str | float | None
    contribution: float


class RowReasons(_Closed):
    class_: str = Field(alias="class")
    base_rate: float
    features: list[Contribution]
    remainder: float
    uncalibrated: float = Field(description="The base rate, contributions and remainder added up.")


class Leaf(_Closed):
    tree: int
    leaf: int
    weight: float = Field(description="The row's share; a tree's weights add up to 1.")
    counts: ByClass
    rule: str | None = None


class ScoreResult(_Closed):
    index: int = Field(description="The row's place in the request.")
    probabilities: ByClass
    id: Any = None
    warnings: list[str] | None = None
    evidence: Evidence | None = None
    reasons: RowReasons | None = None


class RankResult(ScoreResult):
    rank: int
    group: Any = None
    expected_value: float | None = None


class LeavesResult(ScoreResult):
    leaves: list[Leaf]


class DecideResult(ScoreResult):
    action: str
    expected_costs: dict[str, float]


class _Versioned(_Closed):
    model: str
    version: int
    checksum: str


class _Reply(_Versioned):
    classes: list[str]
    priors: ByClass | None = None
    counts_are: str | None = Field(None, description="Training rows, or bootstrap draws.")


class ScoreReply(_Reply):
    results: list[ScoreResult]


class RankReply(_Reply):
    class_: str = Field(alias="class")
    expected_hits: float
    expected_value: float | None = None
    results: list[RankResult]


class LeavesReply(_Reply):
    results: list[LeavesResult]


class DecideReply(_Reply):
    costs: dict[str, dict[str, float | RowCost]]
    results: list[DecideResult]


class ListedModel(_Closed):
    name: str
    aliases: dict[str, int]
    versions: list[int]


class ModelList(_Closed):
    models: list[ListedModel]
    registry_up: bool = Field(description="If not, this is the last list that it gave.")


class Feature(_Closed):
    name: str
    kind: Literal["numeric", "categorical", "date"]
    categories: list[str]
    has_missing: bool = Field(description="Whether it was ever missing in training.")


class FailedReload(_Closed):
    version: int
    error: str


class MeasuredOn(_Closed):
    rows: int
    file: str | None
    hold_out: Literal["random", "group", "time"] | None = Field(
        description="How they were held out of the training file; null if given apart."
    )
    weight: str | None = Field(description="The column of row weights.")
    group: str | None = Field(description="The column whose rows were kept together.")
    reweighted_to_priors: bool
    trained_on: bool | None = Field(description="Whether the model saw them; null if unknown.")


class ModelDescription(_Reply):
    ref: str
    method: str
    schema_: list[Feature] = Field(alias="schema")
    trees: int
    leaves: int
    calibrated: bool
    metrics: dict[str, float]
    measured_on: MeasuredOn | None = Field(description="The rows behind the metrics, if any.")
    warnings: list[str] = Field(description="What training found suspect.")
    example: ScoreRequest
    seconds_since_confirmed: float
    failed_reload: FailedReload | None


class Health(_Closed):
    live: bool
    ready: bool


class Problem(BaseModel):
    """RFC 9457."""

    type: str
    title: str
    status: int
    detail: str
    row: int | None = None
    column: str | None = None


class SplitFrame(BaseModel):
    columns: list[str] | None = None
    data: list[list[str | float | bool | None]]


class Invocation(_Closed):
    """Just one of the four kinds of data."""

    dataframe_split: SplitFrame | None = None
    dataframe_records: list[Row] | None = None
    instances: list[Row] | None = None
    inputs: list[Row] | dict[str, list[str | float | bool | None]] | None = None
    params: dict[str, Any] | None = Field(None, description="`priors` and `strict`.")


class Predictions(_Versioned):
    predictions: list[ByClass]
    warnings: list[str] | None = None


class Tensor(_Closed):
    name: str
    datatype: str
    shape: list[int]
    data: list[float | str] | None = None
    parameters: dict[str, int] | None = None


class InferReply(_Closed):
    model_name: str
    model_version: str
    id: str | None = None
    parameters: dict[str, str | int]
    outputs: list[Tensor]


class TensorMetadata(_Closed):
    name: str
    versions: list[str]
    platform: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    parameters: dict[str, str]


class ServerMetadata(_Closed):
    name: str
    version: str
    extensions: list[str]


class ModelReady(_Closed):
    name: str
    ready: bool
