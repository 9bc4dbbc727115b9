"""Columns that give the label away by themselves, as one filled in after the outcome does."""

import shlex

import numpy as np

from pet.tables.training_set import TrainingSet

_SAMPLE = 6_000
_FOLDS = 5
_MIN_NATS = 25  # labels that hold less than this, a column can match by chance
_MAX_ERRORS = 0.025  # of all rows
_MAX_ERRORS_LEFT = 0.1  # of those made by always naming the commonest class


def _sample(data: TrainingSet) -> tuple[TrainingSet, np.ndarray]:
    """Rows of every class, however rare, and the weights that restore the classes' shares."""
    sizes = np.bincount(data.labels)
    chances = np.minimum(1, max(20, _SAMPLE / len(sizes)) / np.maximum(sizes, 1))
    rows = np.flatnonzero(np.random.default_rng(0).random(len(data)) < chances[data.labels])
    sample = data.take(rows)
    return sample, sample.row_weights / chances[sample.labels]


def _intervals(values: np.ndarray, labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each value's interval, cut where a class of the `known` rows begins or ends. 0 is a gap."""
    known = known & ~np.isnan(values)
    if not known.any():
        return np.zeros(len(values), np.int64)
    distinct, ranks = np.unique(values[known], return_inverse=True)
    by_class = ranks[np.lexsort((ranks, labels[known]))]
    sizes = np.unique(labels[known], return_counts=True)[1]
    shares = np.array([[0], [0.005], [0.02], [0.1], [0.5], [0.9], [0.98], [0.995], [1]])
    marks = by_class[np.cumsum(sizes) - sizes + (shares * (sizes - 1)).astype(np.int64)]
    midpoints = distinct[:-1] / 2 + distinct[1:] / 2
    cuts = midpoints[np.intersect1d([marks - 1, marks], np.arange(len(midpoints)))]
    return np.where(np.isnan(values), 0, 1 + np.searchsorted(cuts, values))


def _cross_validated_errors(
    values: np.ndarray, ordered: bool, labels: np.ndarray, weights: np.ndarray, folds: np.ndarray
) -> float:
    """The weight of the rows that are not of the commonest class of their value or interval."""
    distinct, cells = np.unique(values, return_inverse=True)
    # With only a few rows to a value, copies of rows would pass for a rule.
    is_wide = len(distinct) > max(2 * (labels.max() + 1), len(values) / (20 if ordered else 5))
    if is_wide and not ordered:
        return np.inf
    errors, width = 0.0, labels.max() + 1
    for fold in range(_FOLDS):
        known = folds != fold
        if is_wide:
            cells = _intervals(values, labels, known)
        counts = np.bincount(cells * width + labels, weights * known, (cells.max() + 1) * width)
        counts = counts.reshape(-1, width)
        guesses = np.where(counts.any(axis=1), counts.argmax(axis=1), counts.sum(axis=0).argmax())
        errors += weights[~known & (guesses[cells] != labels)].sum()
        if errors > _MAX_ERRORS * weights.sum():
            return np.inf
    return errors


def _only_class(filled: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> int | None:
    """The class that has all the `filled` rows, if they are much of it and chance is no cause."""
    totals = np.bincount(labels, weights)
    within = np.bincount(labels, weights * filled, len(totals))
    best = int(within.argmax())
    others = totals.sum() - totals[best]
    strays = within.sum() - within[best]
    if strays > 0.01 * min(within[best], others) or within[best] < totals[best] / 3:
        return None
    # Either count of rows can be the surprise: the filled of this class, or the empty of others.
    nats = max(
        -filled.sum() * np.log(totals[best] / totals.sum()),
        -np.sum(labels != best) * np.log(max(1 - within.sum() / totals.sum(), 1e-12)),
    )
    return best if nats >= _MIN_NATS else None


def leak_remarks(data: TrainingSet) -> list[str]:
    """A sentence for each column that all but determines the class."""
    sizes = np.bincount(data.labels)
    if -np.log(sizes[data.labels] / len(data)).sum() < _MIN_NATS:
        return []
    sample, weights = _sample(data)
    labels = sample.labels
    units = np.arange(len(sample)) if sample.groups is None else sample.groups
    folds = np.random.default_rng(0).permutation(units.max() + 1)[units] % _FOLDS
    base_errors = weights.sum() - np.bincount(labels, weights).max()
    remarks = []
    for feature, values in zip(data.schema.features, sample.matrix, strict=True):
        ordered = feature.kind != "categorical"
        errors = _cross_validated_errors(values, ordered, labels, weights, folds)
        if (only := _only_class(~np.isnan(values), labels, weights)) is not None:
            how = f"it is filled in only, or almost only, for the class {data.classes[only]!r}"
        elif errors <= _MAX_ERRORS_LEFT * base_errors:
            how = f"by itself it tells the class of {1 - errors / weights.sum():.1%} of rows"
        else:
            continue
        remarks.append(
            f"The column {feature.name!r} gives the label away: {how}. Unless it is known before "
            f"the outcome, the metrics are too good: give --drop {shlex.quote(feature.name)}."
        )
    return remarks
