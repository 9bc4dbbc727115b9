"""One pass over scored rows, in bounded memory: exact sums by period, and uniform samples."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from operator import mul
from typing import Any

import numpy as np
import polars as pl
from scipy.special import entr

from pet.evaluation.proxies import PROXY_ROWS
from pet.explanations.summary import shown_class
from pet.metrics import row_log_loss
from pet.monitoring.measures import measures_of
from pet.monitoring.shifts import bins_of, training_shares
from pet.scoring.model import Model
from pet.sources.batch import stacked
from pet.tables.values import date_text, milliseconds

MAX_PERIODS = 24
SAMPLE_CELLS = 1_000_000  # of the sample for AUC, segments and the score's distribution
MODEL_ROWS = 2000  # in the sample that is scored again
NO_ACTION = "(none)"
BAND_EDGES = (0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.99)
# Each length of period divides the next, so that sums can be merged when the span grows.
_WIDTHS = tuple(2**n for n in range(64))
_ROW_WIDTHS = tuple(50 * width for width in _WIDTHS)
_TIME_WIDTHS = tuple(accumulate((60_000, 5, 3, 4, 3, 2, 4, 7, *[2] * 30), mul))
CELL = "period", "taken", "band", "is_young"  # rows whose outcomes have one standing
_KEYS = *CELL, "action", "is_usual", "is_known", "is_costed"


@dataclass(frozen=True)
class ScoredRows:
    """Some rows with the answers that they were given, and what is known of their outcomes."""

    matrix: np.ndarray  # the model's; infinite where a cell could not be read
    probabilities: np.ndarray
    times: np.ndarray | None = None  # NaN where unknown; without them, the rows' order stands in
    time_column: str | None = None  # named if the times are its numbers, and not milliseconds
    labels: np.ndarray | None = None  # -1 where unknown
    actions: pl.Series | None = None
    taken: pl.Series | None = None  # the actions that the rows got, if not those
    amounts: Mapping[str, np.ndarray] = field(default_factory=dict)  # that the costs read
    costs: np.ndarray | None = None  # (rows, classes), of each row's action; NaN where unknown
    weights: np.ndarray | None = None
    is_usual: np.ndarray | None = None  # answered by the reference version, with no other options
    by: Sequence[pl.Series] = ()


def readable(matrix: np.ndarray) -> np.ndarray:
    """The matrix for a model, with gaps where cells could not be read."""
    return np.ascontiguousarray(np.where(np.isinf(matrix), np.nan, matrix))


def total(sums: pl.DataFrame, column: str = "weight") -> float:
    return float(sums[column].sum())


def mean(sums: pl.DataFrame, column: str) -> float:
    """A summed column's weighted mean over the rows."""
    return total(sums, column) / total(sums)


def _with_lowest(kept: pl.DataFrame, new: Mapping[str, np.ndarray], count: int) -> pl.DataFrame:
    """Of the rows that were kept and some new ones, those with the lowest keys, in order."""
    keys = new["key"]
    rows = np.argpartition(keys, count)[:count] if len(keys) > count else np.arange(len(keys))
    added = pl.DataFrame({name: values[rows] for name, values in new.items()})
    return pl.concat([kept, added], how="diagonal").sort("key").head(count)


class Tally:
    """What monitoring keeps of the rows that it has seen.

    `sums` adds up `terms` and the losses within each `CELL`. A band is of the probability of the
    class `shown`. `counts` has each period's weight in each bin of each feature. `sample` has a
    uniform sample of the answers, and `inputs` a smaller one of the rows. `features` are by their
    rows in the matrix, with a text's measures in its place; `measures` has those of each feature.
    If there are columns `by`, `proxy_inputs` has the features of the first rows of `sample` by key.
    """

    def __init__(
        self, model: Model, horizon: timedelta | None = None, are_counts: bool = False
    ) -> None:
        self.model = model
        self.are_counts = are_counts
        self.horizon = horizon
        shown = shown_class(model)
        self.places = list(range(len(model.classes))) if shown is None else [shown]
        self.shown = int(np.argmin(model.frequencies))
        self.measures = [measures_of(model.schema, at) for at in range(len(model.schema.features))]
        self.features = {row: each for own in self.measures for row, each in own.items()}
        self.rows = 0
        self.weight = 0.0
        self.has_labels = False  # even if none is known
        self.is_timed = False
        self.unit = "row"  # of the periods, if they are not of time
        self.width = 1
        self.first = np.iinfo(np.int64).max
        self.last = np.iinfo(np.int64).min
        self.sums = pl.DataFrame()
        self.sample = pl.DataFrame()
        self.inputs = pl.DataFrame()
        self.proxy_inputs = pl.DataFrame()
        self.counts: dict[int, dict[int, Any]] = {place: Counter() for place in self.features}
        self.by: list[str] = []
        self._squares = 0.0
        self._random = np.random.default_rng(0)
        self._cutoff = 1.0

    @property
    def matrix(self) -> np.ndarray:
        """The features of `inputs`."""
        return self.inputs["features"].to_numpy().T

    @property
    def efficiency(self) -> float:
        """The plain rows that one unit of weight is worth as evidence, by Kish's rule."""
        return 1.0 if self.are_counts else self.weight / self._squares

    @property
    def training_rows(self) -> int | None:
        return next((f.distribution.rows for f in self.features.values() if f.distribution), None)

    def by_columns(self, rows: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
        """Some of the columns `by`, in rows of `sample`."""
        return pl.DataFrame({name: rows[f"by{self.by.index(name)}"] for name in names})

    def start(self, period: int) -> int:
        """A period's first time, or row."""
        return max(period * self.width, self.first)

    def name(self, period: int) -> str:
        if self.is_timed:
            return date_text(period * self.width)
        if self.unit == "row":
            return f"row {self.start(period) + 1:,}"
        return f"{self.unit} {self.start(period)}"

    def add(self, part: ScoredRows) -> None:
        n_rows = len(part.probabilities)
        if not n_rows:
            return
        self.has_labels |= part.labels is not None
        self.is_timed = part.times is not None and not part.time_column
        self.unit = part.time_column or "row"
        given = self.rows + np.arange(n_rows) if part.times is None else part.times
        times = np.nan_to_num(given, nan=np.nanmax([self.last, np.fmax.reduce(given)])).astype(int)
        is_young = np.zeros(n_rows, bool)
        if self.horizon and self.is_timed:
            is_young = ~(given <= milliseconds(datetime.now(UTC) - self.horizon))
        weights = np.ones(n_rows) if part.weights is None else part.weights
        self.rows += n_rows
        self.weight += float(weights.sum())
        self._squares += float(weights @ weights)
        self._widen(
            times, _TIME_WIDTHS if self.is_timed else _WIDTHS if part.time_column else _ROW_WIDTHS
        )
        self._count(part.matrix, times // self.width, weights)
        labels = np.full(n_rows, -1) if part.labels is None else part.labels
        actions = pl.lit(None, pl.String) if part.actions is None else part.actions
        rows = pl.from_numpy(
            part.probabilities, [f"p{c}" for c in range(len(self.model.classes))], orient="row"
        )
        rows = rows.with_columns(
            time=times,
            weight=weights,
            label=labels,
            action=actions.fill_null(NO_ACTION),
            taken=(actions if part.taken is None else part.taken).fill_null(NO_ACTION),
            band=np.searchsorted(BAND_EDGES, part.probabilities[:, self.shown]),
            is_young=is_young,
            is_usual=True if part.is_usual is None else part.is_usual,
        )
        self._sum(part, rows, labels)
        self._sample(part, rows, weights)

    def terms(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Rows like those of `sample`, with each judged class's weighted probability and hit."""
        weight = pl.col("weight")
        label = pl.col("label")
        return rows.with_columns(
            *((weight * pl.col(f"p{c}")).alias(f"predicted{c}") for c in self.places),
            *((weight * (label == c)).alias(f"hits{c}") for c in self.places),
            rows=pl.lit(1, pl.Int64),
            is_known=label >= 0,
            period=pl.col("time") // self.width,
        )

    def _widen(self, times: np.ndarray, widths: Sequence[int]) -> None:
        self.first = min(self.first, int(times.min()))
        self.last = max(self.last, int(times.max()))
        width = next(w for w in widths if self.last // w - self.first // w < MAX_PERIODS)
        factor = width // self.width
        self.width = width
        if factor == 1 or self.sums.is_empty():
            return
        self.sums = self.sums.with_columns(pl.col("period") // factor)
        for place, by_period in self.counts.items():
            self.counts[place] = Counter()
            for period, counts in by_period.items():
                self.counts[place][period // factor] += counts

    def _count(self, matrix: np.ndarray, periods: np.ndarray, weights: np.ndarray) -> None:
        first = int(periods.min())
        last = int(periods.max())
        for place, feature in self.features.items():
            n_bins = len(training_shares(feature))
            cells = (periods - first) * n_bins + bins_of(feature, matrix[place])
            counts = np.bincount(cells, weights, (last - first + 1) * n_bins).reshape(-1, n_bins)
            for period, own in enumerate(counts, first):
                if own.any():
                    self.counts[place][period] += own

    def _sum(self, part: ScoredRows, rows: pl.DataFrame, labels: np.ndarray) -> None:
        given = part.probabilities
        costs = np.full(given.shape, np.nan) if part.costs is None else part.costs
        expected_cost = np.vecdot(costs, given)
        losses = {
            "entropy": entr(given).sum(axis=1),
            "log_loss": row_log_loss(given, labels),
            "expected_cost": expected_cost,
            "cost": costs[np.arange(len(labels)), labels],
        }
        weighted = {name: rows["weight"] * pl.Series(own) for name, own in losses.items()}
        terms = self.terms(rows).with_columns(is_costed=~np.isnan(expected_cost), **weighted)
        sums = terms.group_by(_KEYS).agg(
            pl.sum("rows", "weight", *losses), pl.sum(r"^(predicted|hits)\d+$")
        )
        self.sums = pl.concat([self.sums, sums], how="diagonal").group_by(_KEYS).sum().sort(_KEYS)

    def _sample(self, part: ScoredRows, rows: pl.DataFrame, weights: np.ndarray) -> None:
        """Keep the rows with the lowest random keys."""
        keys = self._random.random(len(rows))
        columns = {"key": keys, "weight": weights, "features": part.matrix.T}
        columns |= {f"amount {name}": values for name, values in part.amounts.items()}
        self.inputs = _with_lowest(self.inputs, columns, MODEL_ROWS)
        if part.by:
            self.proxy_inputs = _with_lowest(self.proxy_inputs, columns, PROXY_ROWS)

        self.by = [column.name for column in part.by]
        rows = rows.with_columns(
            *(column.alias(f"by{place}") for place, column in enumerate(part.by)),
            key=keys,
        ).filter(keys < self._cutoff)
        self.sample = rows if self.sample.is_empty() else stacked([self.sample, rows])
        size = SAMPLE_CELLS // rows.width
        if len(self.sample) > 2 * size:
            self._cutoff = float(np.partition(self.sample["key"].to_numpy(), size)[size])
            self.sample = self.sample.filter(pl.col("key") < self._cutoff)
