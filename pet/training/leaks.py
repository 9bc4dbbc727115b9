"""Columns that give the label away by themselves, as one filled in after the outcome does."""

import shlex

import numpy as np

from pet.tables.training_set import TrainingSet
from pet.training.column_score import column_score, folds_of, intervals

_SAMPLE = 6_000
_MIN_Z = 3
_MIN_SKILL = 0.8  # as when a column tells 95% of two even classes
_MIN_SKILL_OF_GAPS = 0.25  # as when it is filled in for a third of one class


def _sample(data: TrainingSet) -> tuple[TrainingSet, np.ndarray]:
    """Rows of every class, however rare, and the weights that restore the classes' shares."""
    sizes = np.bincount(data.labels)
    chances = np.minimum(1, max(20, _SAMPLE / len(sizes)) / np.maximum(sizes, 1))
    rows = np.flatnonzero(np.random.default_rng(0).random(len(data)) < chances[data.labels])
    sample = data.take(rows)
    return sample, sample.row_weights / sample.row_weights.mean() / chances[sample.labels]


def leak_remarks(data: TrainingSet) -> list[str]:
    """A sentence for each column that all but determines the class."""
    sample, weights = _sample(data)
    labels = sample.labels
    folds = folds_of(sample.row_groups)
    remarks = []
    for feature, values in zip(data.schema.features, sample.matrix, strict=True):
        if feature.kind == "categorical":
            cells = np.unique(values, return_inverse=True)[1]
        else:
            cells = intervals(values, labels)
        score = column_score(cells, labels, folds, weights)
        least = _MIN_SKILL
        how = f"by itself it removes {score.skill:.0%} of the error"
        is_filled = ~np.isnan(values)
        filled = np.bincount(labels, weights * is_filled)
        only = int(filled.argmax())
        if score.skill < least and filled[only] > 0.99 * filled.sum():
            score = column_score(1 * is_filled, 1 * (labels == only), folds, weights)
            least = _MIN_SKILL_OF_GAPS
            how = f"it is filled in only, or almost only, for the class {data.classes[only]!r}"
        if score.skill >= least and score.z >= _MIN_Z:
            remarks.append(
                f"The column {feature.name!r} gives the label away: {how}. Unless it is known "
                "before the outcome, the metrics are too good: give "
                f"--drop {shlex.quote(feature.name)}."
            )
    return remarks
