"""An answer, held as arrays, in the shapes that callers want: records and tables."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from pet.decisions.costs import CostTable
from pet.decisions.scale import GRADE, POINTS, Scale
from pet.explanations.evidence import Evidence
from pet.explanations.leaves import LeafLists
from pet.explanations.reasons import RowReasons
from pet.model.predictor import Predictor
from pet.scoring.rejects import Reject
from pet.tables.encoding import CellIssue
from pet.tables.fork_safety import needs_polars
from pet.tables.frames import as_text, series_of_values
from pet.tables.rows import Cells

if TYPE_CHECKING:
    import pandas as pd

ALL = slice(None)
_ADDED_LATER = ("decision_id", "version", "checksum")  # a kept column never takes these names


def dictionaries(keys: tuple[str, ...], columns: Iterable[Iterable[Any]]) -> list[Any]:
    """A dictionary for each row of the columns."""
    return [dict(zip(keys, row, strict=False)) for row in zip(*columns, strict=True)]


@dataclass
class Results:
    """What `score`, `rank`, `leaves` and `decide` return.

    `probabilities` is (results, classes), and `index` gives each result's place in the input.

    >>> results = model.score([{"age": 22}, {"age": None}])
    >>> results.probabilities.shape, results.warnings
    ((2, 2), {1: ['age: the value is missing, which it never was in training']})
    """

    model: Predictor
    probabilities: np.ndarray
    findings: list[CellIssue]  # by input row, as `ids` and `groups` are; the rest go by result
    ids: Cells | None = None
    priors: Sequence[float] | None = None
    positions: np.ndarray | None = None  # of the input rows, when they are part of a larger whole
    logged_as: str | None = None  # what the decision ids start with, if the log is on
    pandas_index: Any = None  # the input's, if it had one
    remarks: Sequence[str] = ()  # on how a table was read
    kept: Mapping[str, Cells] | None = None  # the columns of the option `keep`, by input row
    rejects: Sequence[Reject] | None = None  # the bad rows, under that option

    listed: np.ndarray | None = None
    scored: np.ndarray | None = None  # the probabilities of all the input rows, listed or not
    ranks: np.ndarray | None = None
    ranked_class: int = 0
    expected_values: np.ndarray | None = None
    groups: Cells | None = None
    last_place_tied: bool = False  # with a row that was left out
    dropped_warnings: Counter[tuple[str, str]] | None = None  # of rows out in an early round
    budget: float | None = None
    is_net: bool = False  # whether `spends` are subtracted from `expected_values`
    spends: np.ndarray | None = None
    shortfall: float = 0.0

    costs: CostTable | None = None
    expected_costs: np.ndarray | None = None
    chosen: np.ndarray | None = None
    prices: dict[str, float] | None = None  # they sway `chosen`, and are not in `expected_costs`
    limits: dict[str, int] | None = None  # the rows that a batch's capacity allowed

    rule_names: tuple[str, ...] = ()
    ruled: np.ndarray | None = None  # each row's place in `rule_names`, or -1
    scale: Scale | None = None
    marks: np.ndarray | None = None  # the scale's, by input row

    evidence: Evidence | None = None
    reasons: RowReasons | None = None
    leaves: LeafLists | None = None

    def __len__(self) -> int:
        return len(self.probabilities)

    def __repr__(self) -> str:
        return repr(self.to_frame())

    @cached_property
    def rows(self) -> np.ndarray:
        """Each result's place among the rows that were scored together."""
        return np.arange(len(self)) if self.listed is None else self.listed

    @property
    def index(self) -> np.ndarray:
        """Each result's place in the input."""
        return self.rows.copy() if self.positions is None else self.positions[self.rows]

    @property
    def actions(self) -> list[str]:
        """Each row's action, from `decide`."""
        return self._actions(ALL)

    def labels(self, part: slice = ALL) -> dict[str, tuple[Sequence[str | None], np.ndarray]]:
        """Whichever of `grade`, `action` and `rule` it has: the names, and each result's place."""
        labels: dict[str, tuple[Sequence[str | None], np.ndarray]] = {}
        if self.scale and self.scale.names:
            labels["grade"] = self.scale.names, self._marks(GRADE)[part].astype(np.int64)
        if self.costs and self.chosen is not None:
            labels["action"] = self.costs.actions, self.chosen[part]
        if self.ruled is not None:
            labels["rule"] = (None, *self.rule_names), self.ruled[part] + 1
        return labels

    @property
    def points(self) -> np.ndarray | None:
        """Each result's points, if the stored policy gives them."""
        return self._marks(POINTS) if self.scale and self.scale.points else None

    def _marks(self, line: int) -> np.ndarray:
        assert self.marks is not None
        return self.marks[line] if self.listed is None else self.marks[line, self.listed]

    @cached_property
    def warnings(self) -> dict[int, list[str]]:
        """Messages by the result's place, for the results that have any."""
        messages: dict[int, list[str]] = {}
        for finding in self.findings:
            places = np.flatnonzero(np.isin(self.rows, finding.rows))
            for place, row in zip(places.tolist(), self.rows[places].tolist(), strict=True):
                message = f"{finding.feature.name}: {finding.problem(row)}"
                messages.setdefault(place, []).append(message)
        return messages

    def _actions(self, part: slice) -> list[str]:
        if self.costs is None or self.chosen is None:
            return []
        return list(map(self.costs.actions.__getitem__, self.chosen[part].tolist()))

    def _indexes(self, part: slice) -> Sequence[int]:
        if self.positions is not None:
            return self.positions[self.rows[part]].tolist()
        if self.listed is not None:
            return self.listed[part].tolist()
        return range(len(self.probabilities))[part]

    def _cells(self, cells: Cells, part: slice) -> list[Any]:
        if isinstance(cells, pl.Series):
            return cells.gather(self.rows[part]).to_list()
        return [cells[row] for row in self.rows[part].tolist()]

    def _column(self, name: str, cells: Cells) -> pl.Series:
        column = cells if isinstance(cells, pl.Series) else series_of_values(name, cells)
        return as_text(column).gather(self.rows)

    def _kept_columns(self, own: Iterable[str]) -> list[pl.Series]:
        """Names that differ only in case clash too, as they do in most databases."""
        kept = self.kept or {}
        reserved = {name.lower() for name in (*own, *_ADDED_LATER)}
        taken = reserved | {name.lower() for name in kept}
        columns = []
        for name, cells in kept.items():
            free = name
            if name.lower() in reserved:
                while free.lower() in taken:
                    free = f"input_{free}"
            columns.append(self._column(name, cells).alias(free))
        return columns

    def decision_ids(self, part: slice = ALL) -> list[str]:
        return [f"{self.logged_as}-{index}" for index in self._indexes(part)]

    def fields(self, part: slice, objects: Callable[..., Any] = dictionaries) -> dict[str, Any]:
        """The one description of a result: each key but `warnings`, with its values in a part of
        the results. `objects` does the job of `dictionaries`."""
        classes = self.model.classes
        fields = {
            "index": self._indexes(part),
            "probabilities": objects(classes, self.probabilities[part].T.tolist()),
        }
        if self.ids is not None:
            fields["id"] = self._cells(self.ids, part)
        if self.kept:
            columns = (self._cells(cells, part) for cells in self.kept.values())
            fields["kept"] = dictionaries(tuple(self.kept), columns)
        if self.logged_as:
            fields["decision_id"] = self.decision_ids(part)
        if self.ranks is not None:
            fields["rank"] = self.ranks[part].tolist()
        if self.groups is not None:
            fields["group"] = self._cells(self.groups, part)
        if self.expected_values is not None:
            fields["expected_value"] = self.expected_values[part].tolist()
        if self.spends is not None:
            fields["cost"] = self.spends[part].tolist()
        if self.scale and self.marks is not None:
            rows = part if self.listed is None else self.listed[part]
            points, grades = self.marks[:, rows].tolist()
            if self.scale.points:
                fields["points"] = points
            if names := self.scale.names:
                fields["grade"] = [names[int(place)] for place in grades]
        if self.costs:
            fields["action"] = self._actions(part)
        if self.ruled is not None:
            rules = (*self.rule_names, None)
            fields["rule"] = [rules[place] for place in self.ruled[part].tolist()]
        if self.costs and self.expected_costs is not None:
            by_action = self.expected_costs[part].T.tolist()
            fields["expected_costs"] = objects(tuple(self.costs.actions), by_action)
        if self.evidence:
            fields["evidence"] = self.evidence.records(classes, part)
        if self.reasons:
            fields["reasons"] = self.reasons.records(self.model, part)
        if self.leaves:
            fields["leaves"] = map(self.leaves.of_row, range(len(self))[part])
        return fields

    def records(self, start: int = 0, stop: int | None = None) -> list[dict[str, Any]]:
        """The results from `start` to `stop`, each as the dictionary that a reply has."""
        part = slice(start, stop)
        fields = self.fields(part)
        records = dictionaries(tuple(fields), fields.values())
        for place, record in zip(range(len(self))[part], records, strict=True):
            if place in self.warnings:
                record["warnings"] = self.warnings[place]
        return records

    def summary(self) -> dict[str, Any]:
        """The reply, apart from `results`."""
        model = self.model
        summary: dict[str, Any] = {"checksum": model.checksum, "classes": list(model.classes)}
        if self.priors:
            summary["priors"] = dict(zip(model.classes, self.priors, strict=True))
        if self.costs and self.costs.is_money:
            summary["costs"] = self.costs.as_applied()
        if self.limits:
            summary["capacity"] = dict(self.limits)
        if self.prices:
            summary["prices"] = dict(self.prices)
        if self.ranks is not None:
            summary["class"] = model.classes[self.ranked_class]
            summary["expected_hits"] = float(self.probabilities[:, self.ranked_class].sum())
            summary["last_place_tied"] = self.last_place_tied
        if self.expected_values is not None:
            summary["expected_value"] = float(self.expected_values.sum())
        if self.spends is not None:
            summary["expected_spend"] = float(self.spends.sum())
        if self.budget is not None:
            summary["budget"] = self.budget
            summary["expected_return"] = summary.get("expected_value", summary["expected_hits"])
            summary["shortfall_at_most"] = self.shortfall
        if self.leaves or self.evidence:
            summary["counts_are"] = model.counts_are
        if self.rejects is not None:
            summary["rejects"] = [each.record() for each in self.rejects]
        if warnings := [*self.remarks, *self._unlisted_warnings()]:
            summary["warnings"] = warnings
        return summary

    def _unlisted_warnings(self) -> list[str]:
        if self.listed is None:
            return []
        counts = Counter(self.dropped_warnings)
        for found in self.findings:
            counts[found.feature.name, found.kind] += len(np.setdiff1d(found.rows, self.listed))
        return [
            f"{name}: {kind}, in {count:,} of the rows that are not listed"
            for (name, kind), count in (+counts).items()
        ]

    def to_dict(self) -> dict[str, Any]:
        """The whole answer, as the service's JSON has it.

        >>> model.score([{"age": 22}]).to_dict()["results"]
        [{'index': 0, 'probabilities': {'bad': 0.8, 'good': 0.2}}]
        """
        return self.summary() | {"results": self.records()}

    def to_frame(self) -> pl.DataFrame:
        """A polars table with a row for each result, and columns for all that was asked for.
        A kept column whose name the results use gets `input_` before it.

        >>> model.score([{"age": 22}], reasons={"class": "bad", "top": 1}).to_frame().columns[3:6]
        ['reason_1', 'value_1', 'contribution_1']
        """
        needs_polars("making a frame")
        index = pl.Series(self.index)
        columns: dict[str, Any] = {"index": index}
        if self.ids is not None:
            columns["id"] = self._column("id", self.ids)
        n_leading = len(columns)
        if self.logged_as:
            columns["decision_id"] = decision_id_column(self.logged_as, index)
        columns["rank"] = self.ranks
        columns |= _spread("p", self.model.classes, self.probabilities)
        columns |= {"expected_value": self.expected_values, "cost": self.spends}
        columns["points"] = self.points
        for label, (names, codes) in self.labels().items():
            columns[label] = pl.Series(names, dtype=pl.String).gather(codes)
        if self.costs and self.expected_costs is not None:
            columns |= _spread("cost", self.costs.actions, self.expected_costs)
        if self.evidence:
            columns |= self.evidence.columns(self.model.classes)
        if self.reasons:
            columns |= self.reasons.columns(self.model)
        if self.leaves:
            columns["leaves"] = pl.Series(list(map(self.leaves.of_row, range(len(self)))))
        columns["warnings"] = pl.repeat(None, len(self), dtype=pl.String, eager=True)
        if places := sorted(self.warnings):
            columns["warnings"].scatter(places, ["; ".join(self.warnings[at]) for at in places])
        frame = pl.DataFrame({name: each for name, each in columns.items() if each is not None})
        if self.kept:
            for place, column in enumerate(self._kept_columns(frame.columns), n_leading):
                frame.insert_column(place, column)
        return frame

    def to_pandas(self) -> "pd.DataFrame":
        """The same table in pandas, under the input's pandas index if it had one. The column
        `index` counts the input's rows from 0.

        >>> model.score([{"age": 22}]).to_pandas()["p_bad"].tolist()
        [0.8]
        """
        table = self.to_frame().to_pandas()
        return table if self.pandas_index is None else table.set_axis(self.pandas_index[self.index])


def _spread(prefix: str, names: Sequence[str], rows: Any) -> dict[str, np.ndarray]:
    return {f"{prefix}_{name}": column for name, column in zip(names, rows.T, strict=True)}


def decision_id_column(logged_as: str | pl.Series, index: pl.Series) -> pl.Series:
    return (logged_as + "-" + index.cast(pl.Int64).cast(pl.String)).alias("decision_id")


def stamped(frame: pl.DataFrame, stamp: dict[str, Any]) -> pl.DataFrame:
    """A table of results with the version and checksum that gave it."""
    return frame.with_columns(**{name: pl.lit(value) for name, value in stamp.items()})
