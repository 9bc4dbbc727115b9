"""Choosing the rows to measure on, and noticing when a random choice would flatter."""

import numpy as np

from pet.errors import PetError
from pet.learners.seeds import Stream
from pet.learners.time_order import drifting_counts

SHARE = 0.2


def _by_class(labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Every fifth row of the shuffled classes, but never a class's only row."""
    order = np.lexsort((random.random(len(labels)), labels))
    order = order[np.bincount(labels)[labels[order]] > 1]
    held = np.zeros(len(labels), np.bool_)
    held[order[:: round(1 / SHARE)]] = True
    return held


def _by_group(groups: np.ndarray, random: np.random.Generator) -> np.ndarray:
    n_groups = int(groups.max()) + 1
    return random.permutation(n_groups)[groups] < max(1, round(SHARE * n_groups))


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


def hold_out(
    labels: np.ndarray, seed: int, groups: np.ndarray | None = None, times: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The rows to learn from, and those to measure on."""
    random = Stream.HOLD_OUT.random(seed)
    if times is None:
        held = _by_class(labels, random) if groups is None else _by_group(groups, random)
    else:
        held = _latest(times)
    learned = ~held
    if times is not None and groups is not None:
        # A group on both sides of the cut gives only its early rows, or only its late ones.
        both = np.intersect1d(groups[held], groups[learned])
        late_only = np.isin(groups, random.permutation(both)[: len(both) // 2])
        held &= late_only | ~np.isin(groups, both)
        learned &= ~late_only
    if not held.any() or len(np.unique(labels[learned])) < 2:
        raise PetError(
            "no hold-out leaves both rows to measure on and two classes to learn from; give more "
            "rows, or a file to measure on with --test"
        )
    return np.flatnonzero(learned), np.flatnonzero(held)


def hold_out_originals(
    labels: np.ndarray,
    originals: np.ndarray,
    seed: int,
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """A hold-out with no copies in it. The copies of the other rows go with them, unless their
    own group is held out."""
    rows = np.unique(originals)
    numbers = None if groups is None else np.unique(groups[rows], return_inverse=True)[1]
    parts = hold_out(labels[rows], seed, numbers, None if times is None else times[rows])
    learned, held = np.isin(originals, rows[parts[0]]), rows[parts[1]]
    if groups is not None:
        learned &= ~np.isin(groups, groups[held])
    return np.flatnonzero(learned), held


def hold_out_cases(labels: np.ndarray, cases: np.ndarray, seed: int) -> np.ndarray:
    """How many of each row's cases to measure on: some, but never all of a class."""
    held = Stream.HOLD_OUT.random(seed).binomial(cases, SHARE)
    held[np.argmax(cases)] = max(1, held[np.argmax(cases)])
    for label in np.flatnonzero(np.bincount(labels, cases - held) == 0):
        held[np.flatnonzero(labels == label)[:1]] -= 1
    return held


def drift(labels: np.ndarray, classes: tuple[str, ...]) -> str | None:
    """A remark, if the class rate changes along the rows by more than chance would have it."""
    if (parts := drifting_counts(labels, len(classes), 5)) is None:
        return None
    rates = parts / parts.sum(axis=1, keepdims=True)
    moved = int(np.argmax(np.ptp(rates, axis=0) / np.sqrt(rates.mean(axis=0) + 1e-9)))
    return (
        f"The class rate drifts with row order: {classes[moved]!r} is "
        f"{', '.join(f'{rate:.1%}' for rate in rates[:, moved])} of each fifth in turn. If the "
        "rows are in date order, a random hold-out flatters: give --time COLUMN."
    )
