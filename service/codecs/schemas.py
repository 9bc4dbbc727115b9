"""The schemas of requests and replies, for the OpenAPI document.

Rows are not parsed through them: an object for each row would cost more than scoring it.
"""

from typing import Annotated, Any

from pydantic import BaseModel, Field, NonNegativeInt, create_model

from pet.scoring.options import QUERIES
from registry.artifact import VersionDescription
from service.codecs.replies import ByClass, Closed, RejectRecord, Versioned

Value = str | float | bool | list[str] | None  # a list is of a text feature's tags
Row = dict[str, Value]


class _WithRows(BaseModel):
    rows: list[Row] = Field(description="Each has every feature, by name; null is missing.")


REQUESTS: dict[str, type[BaseModel]] = {
    kind: create_model(f"{kind.title()}Request", __base__=(options, _WithRows))
    for kind, options in QUERIES.items()
}


class ListedModel(Closed):
    name: str
    aliases: dict[str, int]
    versions: list[int]


class ModelList(Closed):
    models: list[ListedModel]
    registry_up: bool = Field(description="If not, this is the last list that it gave.")


class FailedReload(Closed):
    version: int
    error: str


class CanaryShare(Closed):
    version: int
    share: float = Field(description="Its part of the scoring requests to the bare name.")
    loaded: bool = Field(description="If not, the champion answers in its place.")


class ModelDescription(VersionDescription):
    """A version, and the state of the name that points to it."""

    ref: str
    seconds_since_confirmed: float
    failed_reload: FailedReload | None
    canary: CanaryShare | None


class Health(Closed):
    live: bool
    ready: bool
    degraded: bool = Field(False, description="Trouble with its cache, decision log or keys.")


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
    data: list[list[Value]]


class Invocation(BaseModel):
    """Just one of the four kinds of data. Unknown keys are ignored, with a warning."""

    dataframe_split: SplitFrame | None = None
    dataframe_records: list[Row] | None = None
    instances: list[Row] | None = None
    inputs: list[Row] | dict[str, list[Value]] | None = None
    params: dict[str, Any] | None = Field(None, description="`priors`, `strict` and `rejects`.")


class Predictions(Versioned):
    predictions: list[ByClass | None] = Field(description="Null for a reject.")
    rejects: list[RejectRecord] | None = None
    decision_ids: list[str | None] | None = Field(None, description="If the decision log is on.")
    warnings: list[str] | None = None


class Tensor(Closed):
    name: str
    datatype: str
    shape: list[int]
    data: list[float | str | None] | None = None
    parameters: dict[str, int] | None = None


class InferReply(Closed):
    model_name: str
    model_version: str
    id: str | None = None
    parameters: dict[str, str | int]
    outputs: list[Tensor]


class TensorMetadata(Closed):
    name: str
    versions: list[str]
    platform: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    parameters: dict[str, str]


class ServerMetadata(Closed):
    name: str
    version: str
    extensions: list[str]


class ModelReady(Closed):
    name: str
    ready: bool


Parameters = dict[str, Any] | None


class InputTensor(BaseModel):
    name: str
    shape: Annotated[list[NonNegativeInt], Field(min_length=1, max_length=2)]
    datatype: str
    parameters: Parameters = None
    data: Any = None


class RequestedOutput(BaseModel):
    name: str = Field(description="One of the outputs in the model's metadata.")
    parameters: Parameters = None


class InferRequest(BaseModel):
    id: str | None = None
    parameters: Parameters = None
    inputs: Annotated[list[InputTensor], Field(min_length=1)]
    outputs: list[RequestedOutput] | None = None
