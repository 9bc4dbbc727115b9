"""An answer, held as arrays."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pet.decisions.costs import CostTable
from pet.explanations.evidence import Evidence
from pet.explanations.leaves import LeafLists
from pet.explanations.reasons import RowReasons
from pet.model.predictor import Predictor
from pet.model.storage import Shares
from pet.tables.encoding import CellIssue
from pet.tables.rows import Cells


@dataclass
class ResultArrays:
    """An answer. Its arrays have an entry for each result, but `findings`, `ids` and `groups` go
    by input row."""

    model: Predictor
    probabilities: np.ndarray
    findings: list[CellIssue]
    ids: Cells | None = None
    priors: Shares | None = None
    positions: np.ndarray | None = None  # of the input rows, when they are part of a larger whole
    logged_as: str | None = None  # what the decision ids start with, if the log is on
    pandas_index: Any = None  # the input's, if it had one
    remarks: Sequence[str] = ()  # on how a table was read

    listed: np.ndarray | None = None
    scored: np.ndarray | None = None  # the probabilities of all the input rows, listed or not
    ranks: np.ndarray | None = None
    ranked_class: int = 0
    expected_values: np.ndarray | None = None
    groups: Cells | None = None
    last_place_tied: bool = False  # with a row that was left out
    dropped_warnings: Counter[tuple[str, str]] | None = None  # of rows out in an early round
    budget: float | None = None
    spends: np.ndarray | None = None
    shortfall: float = 0.0

    costs: CostTable | None = None
    expected_costs: np.ndarray | None = None
    chosen: np.ndarray | None = None
    prices: dict[str, float] | None = None  # they sway `chosen`, and are not in `expected_costs`
    limits: dict[str, int] | None = None  # the rows that a batch's capacity allowed

    evidence: Evidence | None = None
    reasons: RowReasons | None = None
    leaves: LeafLists | None = None

    def __len__(self) -> int:
        return len(self.probabilities)

    def rows_of(self, part: slice) -> np.ndarray:
        return np.arange(*part.indices(len(self))) if self.listed is None else self.listed[part]

    def index_of(self, part: slice) -> np.ndarray:
        rows = self.rows_of(part)
        return rows if self.positions is None else self.positions[rows]

    def indexes(self, part: slice) -> Sequence[int]:
        in_order = self.listed is None and self.positions is None
        return range(len(self))[part] if in_order else self.index_of(part).tolist()

    def decision_ids(self, part: slice = slice(None)) -> list[str]:
        return [f"{self.logged_as}-{index}" for index in self.indexes(part)]

    @property
    def rows(self) -> np.ndarray:
        return self.rows_of(slice(None))

    @property
    def index(self) -> np.ndarray:
        """Each result's place in the input."""
        return self.index_of(slice(None))

    @property
    def actions(self) -> list[str]:
        """Each row's cheapest action, from `decide`."""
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
