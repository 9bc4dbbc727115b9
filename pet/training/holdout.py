"""Choosing the rows to measure on."""

import numpy as np

from pet.errors import PetError
from pet.learners.out_of_sample import shuffled_by_class
from pet.learners.seeds import Stream
from pet.tables.training_set import TrainingSet

SHARE = 0.2


def _at_random(labels: np.ndarray, groups: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Every fifth group of the shuffled classes, but never all of a class."""
    held = shuffled_by_class(labels, groups, random) % round(1 / SHARE) == 0
    is_lost = np.bincount(labels, ~held)[labels] == 0
    return held & ~np.isin(groups, groups[is_lost])


def _latest(times: np.ndarray) -> np.ndarray:
    """Rows of one moment stay on one side."""
    moments, counts = np.unique(times, return_counts=True)
    if len(moments) < 2:
        raise PetError(
            "the time column has only one value, so no rows are the latest; leave out --time, or "
            "with --like, give --drop for that column"
        )
    from_here = np.cumsum(counts[::-1])[::-1][1:]
    return times >= moments[1 + np.argmin(np.abs(from_here - SHARE * len(times)))]


def hold_out(data: TrainingSet, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weight in learning, and in measuring."""
    random = Stream.HOLD_OUT.random(seed)
    labels = data.labels
    groups = data.row_groups
    if data.are_counts and data.groups is None and data.times is None:
        cases = _of_cases(labels, data.cases, random)
        return data.row_weights - cases, cases.astype(float)
    held = _at_random(labels, groups, random) if data.times is None else _latest(data.times)
    # A group on both sides of a cut in time gives only its early rows, or only its late ones.
    both = np.intersect1d(groups[held], groups[~held])
    late_only = np.isin(groups, random.permutation(both)[: len(both) // 2])
    learned = ~held & ~late_only
    held &= late_only | ~np.isin(groups, both)
    if not held.any() or len(np.unique(labels[learned])) < 2:
        raise PetError(
            "no hold-out leaves both rows to measure on and two classes to learn from; give more "
            "rows, or a file to measure on with --test"
        )
    return data.row_weights * learned, data.row_weights * held


def _of_cases(labels: np.ndarray, cases: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """How many of each row's cases to measure on: some, but never all of a class."""
    held = random.binomial(cases, SHARE)
    held[np.argmax(cases)] = max(1, held[np.argmax(cases)])
    for label in np.flatnonzero(np.bincount(labels, cases - held) == 0):
        held[np.flatnonzero(labels == label)[:1]] -= 1
    return held
