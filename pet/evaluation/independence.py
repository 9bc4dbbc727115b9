"""The independent units of evidence among rows to measure on."""

from dataclasses import dataclass

import numpy as np

from pet.evaluation.resampling import Bootstrap, CaseBootstrap, Resampling
from pet.learners.counts import counted_cases
from pet.learners.hyperparameters import WeightsAre
from pet.learners.repeats import group_repeats
from pet.tables.training_set import TrainingSet


@dataclass(frozen=True)
class Units:
    """Which rows count as one piece of evidence, or as many."""

    groups: np.ndarray | None  # rows that are resampled together share one; None for loose cases
    cases: np.ndarray | None = None  # of each row, in a table of counts

    @classmethod
    def of(cls, data: TrainingSet, weights_are: WeightsAre) -> "Units":
        """The given groups of some rows, or else their cases or repeats, as in training."""
        cases = counted_cases(data, weights_are)
        if cases is None and data.groups is None:
            return cls(group_repeats(data).row_groups)
        return cls(data.groups, cases)

    def count(self, rows: np.ndarray) -> int:
        """How many units some rows are."""
        if self.groups is not None:
            return len(np.unique(self.groups[rows]))
        return int(np.sum(self.cases, where=rows))

    def bootstrap(self, weights: np.ndarray) -> Resampling:
        if self.groups is None:
            return CaseBootstrap(self.cases * (weights > 0))
        return Bootstrap(self.groups, weights)
