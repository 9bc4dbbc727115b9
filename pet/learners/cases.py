"""What a table's rows stand for: one case each, copies, counts of cases, or weighted cases."""

from dataclasses import replace

import numpy as np

from pet.errors import PetError
from pet.learners.copies import find_originals
from pet.learners.counts import Counts, are_counts
from pet.learners.hyperparameters import Settings
from pet.learners.repeats import Repeats
from pet.tables.training_set import TrainingSet


def effective_rows(weights: np.ndarray) -> float:
    """Kish's effective sample size: the number of equal rows that carry as much evidence."""
    scaled = weights / weights.max()
    return float(scaled.sum() ** 2 / (scaled @ scaled))


def check_weights(data: TrainingSet, settings: Settings) -> None:
    """Refuse weights that leave next to no data."""
    if data.weights is None or isinstance(data, Counts):
        return
    n_rows, total, effective = len(data), data.weights.sum(), effective_rows(data.weights)
    if effective < max(min(10, n_rows / 10), min(30, n_rows / 100)):
        raise PetError(
            f"the weights are so unequal that the {n_rows:,} rows count as {effective:.1f}: the "
            f"largest, {data.weights.max():g}, is {data.weights.max() / total:.0%} of their sum; "
            "correct or cap the largest weights, or train without weights"
        )
    if not settings.is_ours and total < max(min(10, n_rows / 2), min(101, n_rows / 10)):
        raise PetError(
            f"the weights of the {n_rows:,} rows add up to {total:.3g}, and {settings.method!r} "
            "takes a weight as a number of cases; scale the weights to a mean of 1, or use the "
            "method 'auto'"
        )


def examine(
    data: TrainingSet, times: np.ndarray | None = None
) -> tuple[TrainingSet, np.ndarray | None]:
    """The table, as Counts if it is one, and each row's original if it has copies."""
    if isinstance(data, Counts):
        return data, None
    repeats = Repeats.of(data)
    if data.weights is not None and are_counts(repeats):
        return Counts.of(data), None
    return data, find_originals(repeats, times)


def without_copies(data: TrainingSet, originals: np.ndarray | None) -> TrainingSet:
    """Each original once, with the mean weight of its copies."""
    if originals is None:
        return data
    rows, place, sizes = np.unique(originals, return_inverse=True, return_counts=True)
    weights = None if data.weights is None else np.bincount(place, data.weights) / sizes
    return replace(data.take(rows), weights=weights)


def describe(data: TrainingSet, originals: np.ndarray | None, settings: Settings) -> list[str]:
    """Sentences that tell the user what was made of the copies and the weights."""
    remarks = []
    if originals is not None:
        n_copies = np.count_nonzero(originals != np.arange(len(data)))
        treated = (
            f"{settings.method!r} learns from them all, as in its paper, but the hold-out has none."
            if settings.is_as_published
            else "Each such row counts once, in learning and in the hold-out."
        )
        remarks.append(
            f"{n_copies:,} of the {len(data):,} rows are copies of other rows, more than chance "
            f"explains. {treated}"
        )
    if isinstance(data, Counts):
        remarks.append(
            f"The weights are taken as counts: {len(data):,} rows stand for "
            f"{data.cases.sum():,} cases."
        )
    elif data.weights is not None and settings.is_ours:
        kept = without_copies(data, originals).row_weights
        remarks.append(
            "The weights are taken as each row's importance, not as counts of cases: the evidence "
            f"is that of {effective_rows(kept):,.0f} equal rows."
        )
    return remarks
