"""Labels to fit to, where outcomes are missing: the version that decided speaks for the rows
that it kept from having one. A fit to approvals alone knows nothing of whom to decline."""

from dataclasses import dataclass

import numpy as np

from pet.errors import PetError
from pet.evaluation.missing_outcomes import (
    HORIZON_ADVICE,
    MEASURED,
    NEARLY_ALL,
    OPEN,
    UNSEEN,
    Account,
)

GOLDEN = (5**0.5 - 1) / 2  # its multiples fill the unit interval most evenly


@dataclass(frozen=True)
class FittingRows:
    """The `rows` to fit to, with their labels, some of them inferred. A count is shared among the
    classes, so its row may come several times, each with its `share` of the weight."""

    rows: np.ndarray
    labels: np.ndarray
    is_inferred: np.ndarray
    share: np.ndarray


def _drawn(probabilities: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """(rows, classes): each row's cases, drawn systematically along the score, so that rows with
    like probabilities get just the labels that those promise."""
    scores = probabilities[:, probabilities.std(axis=0).argmax()]
    offsets = np.argsort(np.argsort(scores, kind="stable")) * GOLDEN % 1
    cumulative = probabilities.cumsum(axis=1)
    ends = np.floor(cumulative / cumulative[:, -1:] * cases[:, None] + offsets[:, None])
    return np.diff(ends, axis=1, prepend=0)


def rows_to_fit(
    account: Account,
    labels: np.ndarray,
    probabilities: np.ndarray,
    times: np.ndarray | None,
    cases: np.ndarray | None = None,
) -> FittingRows:
    """The measured outcomes, and labels drawn from `probabilities` for the unseen groups."""
    real = np.flatnonzero((account.standing == MEASURED) & (labels >= 0))
    is_inferred = np.isin(account.standing, (OPEN, UNSEEN))
    if times is not None and len(real):  # the latest rows are only waiting for theirs
        is_inferred &= ~(times > times[real].max())
    n_open = np.count_nonzero(is_inferred & (account.standing == OPEN))
    if not len(real) and not n_open:
        raise PetError(f"no outcome can be learned from. {account.coverage}")
    if len(real) < NEARLY_ALL * (len(real) + n_open):
        raise PetError(
            f"too many outcomes are missing to learn from the rest, since bad ones often come "
            f"first. {account.coverage} {HORIZON_ADVICE}"
        )
    inferred = np.flatnonzero(is_inferred)
    if not len(inferred):
        return FittingRows(real, labels[real], np.zeros(len(real), np.bool_), np.ones(len(real)))
    sizes = np.ones(len(inferred)) if cases is None else cases[inferred]
    drawn = _drawn(probabilities[inferred], sizes)
    places, classes = np.nonzero(drawn)
    rows = np.append(real, inferred[places])
    order = np.argsort(rows, kind="stable")
    return FittingRows(
        rows[order],
        np.append(labels[real], classes)[order],
        order >= len(real),
        np.append(np.ones(len(real)), drawn[places, classes] / sizes[places])[order],
    )
