"""The independent units of evidence among rows to measure on."""

from dataclasses import dataclass, replace

import numpy as np

from pet.evaluation.resampling import Bootstrap, CaseBootstrap, Resampling
from pet.learners.cases import examine
from pet.learners.counts import Counts
from pet.tables.training_set import TrainingSet


@dataclass(frozen=True)
class Units:
    """Which rows count as one piece of evidence, or as many."""

    numbers: np.ndarray  # rows that are resampled together share one
    cases: np.ndarray | None = None  # of each row, in a table of counts

    @classmethod
    def of(cls, data: TrainingSet) -> "Units":
        """The units of some rows. Copies and counts are told as in training."""
        if data.labels.min() < 0:  # a missing outcome is a class of its own
            data = replace(data, classes=("", *data.classes), labels=data.labels + 1)
        numbers, kept = np.arange(len(data)), np.flatnonzero(data.row_weights)
        found, originals = examine(data if len(kept) == len(data) else data.take(kept))
        if originals is not None:
            numbers[kept] = kept[originals]
        cases = data.row_weights.astype(np.int64) if isinstance(found, Counts) else None
        return cls(np.unique(numbers, return_inverse=True)[1], cases)

    def count(self, rows: np.ndarray, groups: np.ndarray | None = None) -> int:
        """How many units some rows are."""
        if groups is None and self.cases is not None:
            return int(self.cases[rows].sum())
        return len(np.unique((self.numbers if groups is None else groups)[rows]))

    def bootstrap(self, weights: np.ndarray, groups: np.ndarray | None = None) -> Resampling:
        if groups is None and self.cases is not None:
            return CaseBootstrap(self.cases * (weights > 0))
        return Bootstrap(self.numbers if groups is None else groups, weights)
