"""The one description of a result. JSON, tables and the OpenAPI document all follow from it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field

from pet.scoring.arrays import ResultArrays
from pet.tables.frames import as_text, series_of_values
from pet.tables.rows import Cells

ByClass = dict[str, float]


class Closed(BaseModel):
    """A JSON object with no keys but those that it declares."""

    model_config = ConfigDict(extra="forbid")


class EvidenceRecord(Closed):
    support: float = Field(description="The mean training count in the leaves reached.")
    plausible_range: dict[str, tuple[float, float]]
    action_is_stable: bool | None = None


class ContributionRecord(Closed):
    feature: str
    value: str | float | None
    contribution: float


class ReasonsRecord(Closed):
    class_: str = Field(alias="class")
    base_rate: float
    features: list[ContributionRecord]
    remainder: float
    uncalibrated: float = Field(description="The base rate, contributions and remainder added up.")


class LeafRecord(Closed):
    tree: int
    leaf: int
    weight: float = Field(description="The row's share; a tree's weights add up to 1.")
    counts: ByClass
    adds: ByClass | None = Field(None, description="To the log-probabilities, in a correction.")
    rule: str | None = None


@dataclass(frozen=True, eq=False)
class ResultField:
    """One key of a result, with its values in JSON and its columns in a table."""

    name: str
    type: Any  # with None, if a result may lack it
    description: str
    source: str  # the attribute of the results that is None where they lack the field
    values: Callable[[Any, slice], Iterable[Any]]
    columns: Callable[[Any], Iterable[pl.Series]] = lambda results: ()
    query: str | None = None  # the only kind of query that gives it


def _cells(cells: Cells, rows: np.ndarray) -> list[Any]:
    if isinstance(cells, pl.Series):
        return cells.gather(rows).to_list()
    return [cells[row] for row in rows.tolist()]


def _id_column(results: Any) -> list[pl.Series]:
    ids = results.ids if isinstance(results.ids, pl.Series) else series_of_values("id", results.ids)
    return [as_text(ids).gather(results.rows).alias("id")]


def decision_id_column(logged_as: str | pl.Series, index: pl.Series) -> pl.Series:
    return (logged_as + "-" + index.cast(pl.Int64).cast(pl.String)).alias("decision_id")


def _by_name(names: Sequence[str], rows: np.ndarray) -> list[dict[str, float]]:
    return [dict(zip(names, row, strict=False)) for row in rows.tolist()]


def _spread(prefix: str, names: Sequence[str], rows: np.ndarray) -> list[pl.Series]:
    return [pl.Series(f"{prefix}_{name}", each) for name, each in zip(names, rows.T, strict=True)]


def _warnings_column(results: ResultArrays) -> list[pl.Series]:
    column = pl.repeat(None, len(results), dtype=pl.String, eager=True).alias("warnings")
    if places := sorted(results.warnings):
        column.scatter(places, ["; ".join(results.warnings[place]) for place in places])
    return [column]


def _leaves(results: Any, part: slice) -> list[Any]:
    return [results.leaves.of_row(row) for row in range(len(results))[part]]


INDEX = ResultField(
    "index", int, "The row's place in the request.", "probabilities",
    ResultArrays.indexes, lambda r: [pl.Series("index", r.index)],
)  # fmt: skip
PROBABILITIES = ResultField(
    "probabilities", ByClass, "One for each class.", "probabilities",
    lambda r, part: _by_name(r.model.classes, r.probabilities[part]),
    lambda r: _spread("p", r.model.classes, r.probabilities),
)  # fmt: skip
WARNINGS = ResultField(
    "warnings", list[str] | None, "The values that training did not prepare it for.", "findings",
    lambda r, part: map(r.warnings.get, range(len(r))[part]), _warnings_column,
)  # fmt: skip
# In the order of a table's columns.
FIELDS = (
    INDEX,
    ResultField(
        "id", Any | None, "The row's value in the column `id`.", "ids",
        lambda r, part: _cells(r.ids, r.rows_of(part)), _id_column,
    ),
    ResultField(
        "decision_id", str | None, "Its record in the decision log, if that is on.", "logged_as",
        lambda r, part: r.decision_ids(part),
        lambda r: [decision_id_column(r.logged_as, pl.Series(r.index))],
    ),
    ResultField(
        "rank", int, "From 1, within the row's group.", "ranks",
        lambda r, part: r.ranks[part].tolist(), lambda r: [pl.Series("rank", r.ranks)], "rank",
    ),
    ResultField(
        "group", Any | None, "The row's value in the column `group`.", "groups",
        lambda r, part: _cells(r.groups, r.rows_of(part)), query="rank",
    ),
    PROBABILITIES,
    ResultField(
        "expected_value", float | None, "The probability times `value`.", "expected_values",
        lambda r, part: r.expected_values[part].tolist(),
        lambda r: [pl.Series("expected_value", r.expected_values)], "rank",
    ),
    ResultField(
        "cost", float | None, "The row's value in the column `cost`.", "spends",
        lambda r, part: r.spends[part].tolist(), lambda r: [pl.Series("cost", r.spends)], "rank",
    ),
    ResultField(
        "action", str, "The cheapest, within any capacity.", "chosen",
        lambda r, part: map(r.costs.actions.__getitem__, r.chosen[part].tolist()),
        lambda r: [pl.Series("action", r.costs.actions).gather(r.chosen)], "decide",
    ),
    ResultField(
        "expected_costs", dict[str, float], "One for each action.", "expected_costs",
        lambda r, part: _by_name(r.costs.actions, r.expected_costs[part]),
        lambda r: _spread("cost", r.costs.actions, r.expected_costs), "decide",
    ),
    ResultField(
        "evidence", EvidenceRecord | None, "The training data behind the answer.", "evidence",
        lambda r, part: r.evidence.records(r.model.classes, part),
        lambda r: r.evidence.columns(r.model.classes),
    ),
    ResultField(
        "reasons", ReasonsRecord | None, "What moved the probability most.", "reasons",
        lambda r, part: r.reasons.records(r.model, part), lambda r: r.reasons.columns(r.model),
    ),
    ResultField(
        "leaves", list[LeafRecord], "The leaves that the row reaches.", "leaves",
        _leaves, lambda r: [pl.Series("leaves", _leaves(r, slice(None)))], "leaves",
    ),
    WARNINGS,
)  # fmt: skip
DETAILS = [field for field in FIELDS if field not in (INDEX, PROBABILITIES, WARNINGS)]
