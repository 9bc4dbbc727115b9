"""What training tells the user of a table's repeats and weights."""

import numpy as np

from pet.learners.counts import Counts
from pet.learners.repeats import Repeats
from pet.statistics import effective_rows
from pet.tables.training_set import TrainingSet

SPARSE_GRID = 0.1  # chance leaves some rows single in a table that covers no more of its grid


def original_rows(data: TrainingSet) -> np.ndarray:
    """Each row's place, or only the originals' where every row is copied. There any row would
    pass for a chance match of a training row."""
    repeats = Repeats(data)
    if isinstance(data, Counts) or repeats.size.min() == 1 or repeats.coverage() > SPARSE_GRID:
        return np.arange(len(data))
    return np.unique(repeats.originals())


def case_remarks(data: TrainingSet, grouped: TrainingSet) -> list[str]:
    """What was made of the weights, and of the repeats that `grouped` keeps together."""
    if isinstance(data, Counts):
        return [
            f"The weights are taken as counts: {len(data):,} rows stand for {data.cases.sum():,} "
            "cases. If they are not, give --weights-are importance."
        ]
    remarks = []
    if n_repeats := data.row_groups.max() - grouped.row_groups.max():
        remarks.append(
            f"{n_repeats:,} of the {len(data):,} rows repeat others, or nearly, and may be copies. "
            "All are learned from, but none is measured by a model that saw its like."
        )
    if data.weights is not None:
        remarks.append(
            "The weights are taken as each row's importance: the evidence is that of "
            f"{effective_rows(data.weights):,.0f} equal rows. If they count cases, give "
            "--weights-are counts."
        )
    return remarks
