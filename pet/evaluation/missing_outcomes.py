"""The one account of missing outcomes: which rows a verdict may rest on.

Outcomes are not missing at random. A declined applicant never has one, and bad ones often come
before good ones. So the rows are grouped, and each group's share of outcomes gives it a standing.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain

import numpy as np
import polars as pl
from scipy.special import entr

from pet.evaluation.provenance import Coverage

MEASURED = 0  # nearly all outcomes are known, or no more will come
OPEN = 1  # a result counts only if it holds however the missing ones turn out
UNSEEN = 2  # next to none are known, so the champion's probabilities stand
YOUNG = 3  # younger than the horizon, so left out

NEARLY_ALL = 0.9
NEXT_TO_NONE = 0.1  # of the share that is usual where there are outcomes
MIN_EVIDENCE = 25  # the G statistic that divides a group; chance reaches it under 1 time in 10,000

HORIZON_ADVICE = (
    "Bring the outcomes up to date. If no more will come, give --horizon 0; if the rows have "
    "dates, give the time in which outcomes are due, as in --horizon 90d"
)


@dataclass(frozen=True)
class Account:
    """Each row's `standing`, and the number of its group's rows that its outcome `stands_for`:
    0 without one that counts, 1 in an open group, and more where others' will never come."""

    standing: np.ndarray
    stands_for: np.ndarray
    coverage: Coverage

    @property
    def gaps(self) -> Coverage | None:
        """The coverage, unless every row has an outcome that counts."""
        return None if self.coverage.measured == self.coverage.rows else self.coverage

    @property
    def is_settled(self) -> bool:
        """Whether the open groups are too small to matter beside the measured outcomes."""
        return self.coverage.measured >= NEARLY_ALL * (self.coverage.measured + self.coverage.open)

    def outcomes(self, labels: np.ndarray, champion: np.ndarray) -> np.ndarray:
        """(rows, classes): the champion's probabilities, corrected by the outcomes that count.

        A mean loss under these sees every row, and is unbiased in measured groups: it is the
        doubly robust estimate. With every outcome known, these are the labels themselves.
        """
        seen = np.arange(champion.shape[1]) == labels[:, None]
        return champion + self.stands_for[:, None] * (seen - champion)


def _likelihood(rows: np.ndarray, known: np.ndarray) -> np.ndarray:
    share = np.clip(known / np.maximum(rows, 1e-300), 0, 1)
    return -rows * (entr(share) + entr(1 - share))


def _bands(
    group: np.ndarray, key: np.ndarray, rows: np.ndarray, known: np.ndarray
) -> Iterator[np.ndarray]:
    """A group, cut along `key` wherever its share of outcomes clearly changes. The highest
    band comes first."""
    waiting = [group[np.argsort(key[group], kind="stable")]]
    while waiting:
        band = waiting.pop()
        n_rows = np.cumsum(rows[band])
        n_known = np.cumsum(known[band])
        apart = _likelihood(n_rows, n_known)
        apart += _likelihood(n_rows[-1] - n_rows, n_known[-1] - n_known)
        evidence = 2 * (apart - apart[-1]) * np.append(np.diff(key[band]) > 0, False)
        if evidence.max() < MIN_EVIDENCE:
            yield band
        else:
            waiting += np.split(band, [evidence.argmax() + 1])


def _lagging(
    periods: list[np.ndarray], rows: np.ndarray, known: np.ndarray
) -> Iterator[np.ndarray]:
    """The latest periods, as far back as they have clearly fewer outcomes than the earlier ones.
    Whatever the horizon promises, such a file of outcomes is stale."""
    shares = [known[period].sum() / max(rows[period].sum(), 1e-300) for period in periods]
    for place, period in enumerate(periods[:-1]):
        earlier = max(shares[place + 1 :])
        if shares[place] >= NEARLY_ALL * earlier or earlier <= NEXT_TO_NONE:
            return
        yield period


def account_for(
    known: np.ndarray,
    scores: np.ndarray,
    actions: pl.Series | None = None,
    times: np.ndarray | None = None,
    horizon: timedelta | None = None,
    rows: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    event_rate: float = 1.0,
) -> Account:
    """The account of some rows, from whether each has an outcome, and its score and action.

    An entry may also be a cell of `rows` rows, of which `known` have outcomes. `times` are those
    of the decisions, in milliseconds since 1970. Without them, only a `horizon` of 0 applies.
    `event_rate` is the usual share of the rarer classes, which a few missing rows could hide.
    """
    rows = np.ones(len(known)) if rows is None else rows
    scale = np.ones(len(known)) if weights is None else weights / weights.mean()
    size = rows * scale
    found = known * scale
    is_young = np.zeros(len(known), np.bool_)
    is_final = horizon is not None and (not horizon or times is not None)
    if horizon and times is not None:
        is_young = ~(times <= (datetime.now(UTC) - horizon).timestamp() * 1000)

    given = np.zeros(len(known)) if actions is None else actions.rank("dense").fill_null(0)
    given = np.where(is_young, -1, given)
    groups = [np.flatnonzero(given == action) for action in np.unique(given[~is_young])]
    is_late = np.zeros(len(known), np.bool_)
    if (known < rows).any():
        if times is not None:
            periods = [list(_bands(group, times, size, found)) for group in groups]
            groups = [period for own in periods for period in own]
            for period in chain.from_iterable(_lagging(own, size, found) for own in periods):
                is_late[period] = bool(horizon)
        groups = [band for group in groups for band in _bands(group, scores, size, found)]
    share = np.zeros(len(known))
    for group in groups:
        share[group] = found[group].sum() / max(size[group].sum(), 1e-300)
    usual = share @ found / max(found[~is_young].sum(), 1e-300)

    is_unseen = share <= NEXT_TO_NONE * usual
    is_measured = is_final | (share >= max(NEARLY_ALL, 1 - event_rate / 2))
    standing = np.select(
        [is_young, is_late, is_unseen, is_measured], [YOUNG, OPEN, UNSEEN, MEASURED], OPEN
    )
    stands_for = np.select(
        [known == 0, standing == MEASURED, standing == OPEN], [0, 1 / np.maximum(share, 1e-300), 1]
    )
    n_rows = np.bincount(standing, rows, 4).round().astype(int).tolist()
    n_known = np.bincount(standing, known, 4).round().astype(int).tolist()
    unseen = set() if actions is None else set(actions.filter(standing == UNSEEN).unique()) - {None}
    coverage = Coverage(
        rows=sum(n_rows),
        measured=n_known[MEASURED],
        absent=n_rows[MEASURED] - n_known[MEASURED],
        open=n_rows[OPEN],
        open_known=n_known[OPEN],
        unseen=n_rows[UNSEEN],
        unseen_actions=tuple(name[:60] for name in sorted(unseen)[:5]),  # to fit in the history
        young=n_rows[YOUNG],
    )
    return Account(standing, stands_for, coverage)
