"""An answer in the shapes that callers want: JSON, and a polars or pandas table."""

from collections import Counter
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from pet.scoring.arrays import ResultArrays
from pet.scoring.fields import DETAILS, FIELDS, INDEX, PROBABILITIES, WARNINGS, ResultField
from pet.tables.fork_safety import needs_polars

if TYPE_CHECKING:
    import pandas as pd

_BARE = "decision_id", "rank", "action", "expected_costs"
_SOURCES_OF_DETAILS = attrgetter(*(field.source for field in DETAILS if field.name not in _BARE))


class Results(ResultArrays):
    """What `score`, `rank`, `leaves` and `decide` return.

    `probabilities` is (results, classes), and `index` gives each result's place in the input.

    >>> results = model.score([{"age": 22}, {"age": None}])
    >>> results.probabilities.shape, results.warnings
    ((2, 2), {1: ['age: the value is missing, which it never was in training']})
    """

    def __repr__(self) -> str:
        return repr(self.to_frame())

    def _details(self) -> list[ResultField]:
        return [field for field in DETAILS if getattr(self, field.source) is not None]

    @property
    def has_details(self) -> bool:
        """Whether its records hold more than probabilities, a decision, a rank and warnings."""
        for source in _SOURCES_OF_DETAILS(self):  # noqa: SIM110  (a generator is slower)
            if source is not None:
                return True
        return False

    def summary(self) -> dict[str, Any]:
        """The reply, apart from `results`."""
        model = self.model
        summary: dict[str, Any] = {"checksum": model.checksum, "classes": list(model.classes)}
        if self.priors:
            summary["priors"] = dict(zip(model.classes, self.priors, strict=True))
        if self.costs:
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
            summary["budget"] = self.budget
            summary["expected_spend"] = float(self.spends.sum())
            summary["expected_return"] = summary.get("expected_value", summary["expected_hits"])
            summary["shortfall_at_most"] = self.shortfall
        if self.leaves or self.evidence:
            summary["counts_are"] = model.counts_are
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

    def records(self, start: int = 0, stop: int | None = None) -> list[dict[str, Any]]:
        """The results from `start` to `stop`, each as the dictionary that a reply has."""
        part = slice(start, stop)
        pairs = zip(INDEX.values(self, part), PROBABILITIES.values(self, part), strict=False)
        records = [{"index": place, "probabilities": row} for place, row in pairs]
        fields = [*self._details(), WARNINGS] if self.findings else self._details()
        for field in fields:
            for record, value in zip(records, field.values(self, part), strict=True):
                if value is not None or field is not WARNINGS:
                    record[field.name] = value
        return records

    def to_dict(self) -> dict[str, Any]:
        """The whole answer, as the service's JSON has it.

        >>> model.score([{"age": 22}]).to_dict()["results"]
        [{'index': 0, 'probabilities': {'bad': 0.8, 'good': 0.2}}]
        """
        return self.summary() | {"results": self.records()}

    def to_frame(self) -> pl.DataFrame:
        """A polars table with a row for each result, and columns for all that was asked for.

        >>> model.score([{"age": 22}], reasons={"class": "bad", "top": 1}).to_frame().columns[3:6]
        ['reason_1', 'value_1', 'contribution_1']
        """
        needs_polars("making a frame")
        present = [INDEX, PROBABILITIES, WARNINGS, *self._details()]
        fields = (field for field in FIELDS if field in present)
        return pl.DataFrame([column for field in fields for column in field.columns(self)])

    def to_pandas(self) -> "pd.DataFrame":
        """The same table in pandas, under the input's pandas index if it had one. The column
        `index` counts the input's rows from 0.

        >>> model.score([{"age": 22}]).to_pandas()["p_bad"].tolist()
        [0.8]
        """
        table = self.to_frame().to_pandas()
        return table if self.pandas_index is None else table.set_axis(self.pandas_index[self.rows])


def stamped(frame: pl.DataFrame, stamp: dict[str, Any]) -> pl.DataFrame:
    """A table of results with the version and checksum that gave it."""
    return frame.with_columns(**{name: pl.lit(value) for name, value in stamp.items()})
