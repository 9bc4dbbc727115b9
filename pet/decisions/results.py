"""An answer, held as arrays, and its two shapes: a table, and the reply's JSON."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from pet.decisions.costs import CostTable
from pet.explanations.evidence import Evidence
from pet.explanations.leaves import LeafLists
from pet.explanations.reasons import RowReasons
from pet.model import Model, Shares
from pet.tables.encoding import Finding
from pet.tables.frames import as_text, series_of_values
from pet.tables.rows import Cells


def _pick(cells: Cells, rows: np.ndarray) -> list[Any]:
    if isinstance(cells, pl.Series):
        return cells.gather(rows).to_list()
    return [cells[row] for row in rows.tolist()]


@dataclass
class Results:
    """Arrays have one entry for each result; `findings`, `ids` and `groups` go by input row."""

    model: Model
    probabilities: np.ndarray
    findings: list[Finding]
    ids: Cells | None = None
    priors: Shares | None = None
    positions: np.ndarray | None = None  # of the input rows, when they are part of a larger whole

    listed: np.ndarray | None = None
    ranks: np.ndarray | None = None
    ranked_class: int = 0
    expected_values: np.ndarray | None = None
    groups: Cells | None = None

    costs: CostTable | None = None
    expected_costs: np.ndarray | None = None
    chosen: np.ndarray | None = None

    evidence: Evidence | None = None
    stable: np.ndarray | None = None
    reasons: RowReasons | None = None
    leaves: LeafLists | None = None

    def __len__(self) -> int:
        return len(self.probabilities)

    def __repr__(self) -> str:
        return repr(self.to_frame())

    def _rows_of(self, part: slice) -> np.ndarray:
        return np.arange(*part.indices(len(self))) if self.listed is None else self.listed[part]

    def index_of(self, part: slice) -> np.ndarray:
        rows = self._rows_of(part)
        return rows if self.positions is None else self.positions[rows]

    @property
    def rows(self) -> np.ndarray:
        return self._rows_of(slice(None))

    @property
    def index(self) -> np.ndarray:
        """Each result's place in the input."""
        return self.index_of(slice(None))

    def is_bare(self, part: slice) -> bool:
        """Whether these records hold only an index, probabilities and perhaps a rank."""
        details = self.ids, self.groups, self.expected_values, self.costs
        if any(each is not None for each in (*details, self.evidence, self.reasons, self.leaves)):
            return False
        return self.warnings.keys().isdisjoint(range(len(self))[part])

    @property
    def actions(self) -> list[str]:
        if self.costs is None or self.chosen is None:
            return []
        return [self.costs.actions[action] for action in self.chosen.tolist()]

    @cached_property
    def warnings(self) -> dict[int, list[str]]:
        """Messages by the result's place, for the results that have any."""
        messages: dict[int, list[str]] = {}
        for finding in self.findings:
            places = np.flatnonzero(np.isin(self.rows, finding.rows))
            for place, row in zip(places.tolist(), self.rows[places].tolist(), strict=True):
                messages.setdefault(place, []).append(
                    f"{finding.feature.name}: {finding.problem(row)}"
                )
        return messages

    def summary(self) -> dict[str, Any]:
        """The reply, apart from `results`."""
        model = self.model
        summary: dict[str, Any] = {"checksum": model.checksum, "classes": list(model.classes)}
        if self.priors:
            summary["priors"] = dict(zip(model.classes, self.priors, strict=True))
        if self.costs:
            summary["costs"] = self.costs.as_applied()
        if self.ranks is not None:
            summary["class"] = model.classes[self.ranked_class]
            summary["expected_hits"] = float(self.probabilities[:, self.ranked_class].sum())
        if self.expected_values is not None:
            summary["expected_value"] = float(self.expected_values.sum())
        if self.leaves or self.evidence:
            summary["counts_are"] = model.counts_are
        return summary

    def records(self, start: int = 0, stop: int | None = None) -> list[dict[str, Any]]:
        part, classes = slice(start, stop), self.model.classes
        whole = self.listed is None and self.positions is None
        index = range(len(self))[part] if whole else self.index_of(part).tolist()
        records = [
            {"index": place, "probabilities": dict(zip(classes, row, strict=False))}
            for place, row in zip(index, self.probabilities[part].tolist(), strict=False)
        ]
        for name, values in self._further_fields(part).items():
            for record, value in zip(records, values, strict=True):
                record[name] = value
        if self.findings:
            for place, record in enumerate(records, start):
                if place in self.warnings:
                    record["warnings"] = self.warnings[place]
        return records

    def _further_fields(self, part: slice) -> dict[str, list[Any]]:
        fields: dict[str, list[Any]] = {}
        if self.ids is not None:
            fields["id"] = _pick(self.ids, self._rows_of(part))
        if self.ranks is not None:
            fields["rank"] = self.ranks[part].tolist()
        if self.groups is not None:
            fields["group"] = _pick(self.groups, self._rows_of(part))
        if self.expected_values is not None:
            fields["expected_value"] = self.expected_values[part].tolist()
        if self.costs and self.chosen is not None and self.expected_costs is not None:
            actions, expected = self.costs.actions, self.expected_costs[part].tolist()
            fields["action"] = [actions[action] for action in self.chosen[part].tolist()]
            fields["expected_costs"] = [dict(zip(actions, row, strict=True)) for row in expected]
        if self.evidence:
            fields["evidence"] = self.evidence.records(self.model.classes, part)
            for place, stable in enumerate(() if self.stable is None else self.stable[part]):
                fields["evidence"][place]["action_is_stable"] = bool(stable)
        if self.reasons:
            fields["reasons"] = self.reasons.records(self.model, part)
        if self.leaves:
            fields["leaves"] = [self.leaves.of_row(row) for row in range(len(self))[part]]
        return fields

    def to_dict(self) -> dict[str, Any]:
        return self.summary() | {"results": self.records()}

    def to_frame(self) -> pl.DataFrame:
        """The table of results. Leaves, evidence and reasons are in `to_dict` only."""
        columns = [pl.Series("index", self.index)]
        if isinstance(self.ids, pl.Series):
            columns.append(as_text(self.ids).gather(self.rows).alias("id"))
        elif self.ids is not None:
            columns.append(as_text(series_of_values("id", self.ids)).gather(self.rows))
        if self.ranks is not None:
            columns.append(pl.Series("rank", self.ranks))
        for name, values in zip(self.model.classes, self.probabilities.T, strict=True):
            columns.append(pl.Series(f"p_{name}", values))
        if self.costs and self.chosen is not None and self.expected_costs is not None:
            columns.append(pl.Series("action", self.costs.actions).gather(self.chosen))
            for name, values in zip(self.costs.actions, self.expected_costs.T, strict=True):
                columns.append(pl.Series(f"cost_{name}", values))
        warnings = pl.repeat(None, len(self), dtype=pl.String, eager=True).alias("warnings")
        if self.warnings:
            places = sorted(self.warnings)
            warnings.scatter(places, ["; ".join(self.warnings[place]) for place in places])
        return pl.DataFrame([*columns, warnings])


def stamped(frame: pl.DataFrame, stamp: dict[str, Any]) -> pl.DataFrame:
    """A table of results with the version and checksum that gave it."""
    return frame.with_columns(**{name: pl.lit(value) for name, value in stamp.items()})
