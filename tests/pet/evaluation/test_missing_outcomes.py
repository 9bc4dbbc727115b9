"""Which rows a verdict may rest on, and the labels that a fit may take."""

import time
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from pet import PetError
from pet.evaluation.missing_outcomes import MEASURED, OPEN, UNSEEN, YOUNG, account_for
from pet.evaluation.reject_inference import rows_to_fit

N = 6000
SCORES = np.random.default_rng(0).random(N)
LOT = np.random.default_rng(1).permutation(N) / N
DAY = 86_400_000
AGES = np.linspace(360, 0, N)
TIMES = time.time() * 1000 - AGES * DAY


@pytest.mark.parametrize(
    ("share", "open_standing", "final_standing"),
    [
        (0.91, MEASURED, MEASURED),
        (0.89, OPEN, MEASURED),
        (0.13, OPEN, MEASURED),
        (0.07, UNSEEN, UNSEEN),
    ],
)
def test_an_action_stands_by_its_share_of_outcomes(share, open_standing, final_standing):
    is_reviewed = np.arange(N) % 3 == 0
    known = ~is_reviewed | (np.arange(N) // 3 % 100 < 100 * share)
    actions = pl.Series(np.where(is_reviewed, "review", "approve"))
    for horizon, expected in [(None, open_standing), (timedelta(), final_standing)]:
        account = account_for(known, SCORES, actions, horizon=horizon)
        assert account.standing.tolist() == np.where(is_reviewed, expected, MEASURED).tolist()


def test_a_cut_off_is_found_to_the_row_without_any_action():
    account = account_for(SCORES < 0.937, SCORES)
    assert account.standing.tolist() == np.where(SCORES < 0.937, MEASURED, UNSEEN).tolist()
    assert "with scores in a range" in str(account.coverage)


def test_a_thin_random_sample_is_measured_once_it_is_final():
    assert account_for(LOT < 0.02, SCORES).coverage.open == N
    final = account_for(LOT < 0.02, SCORES, horizon=timedelta())
    assert (final.coverage.measured, final.coverage.absent) == (120, N - 120)
    assert final.stands_for.sum() == pytest.approx(N)


def test_young_rows_are_left_out_whatever_their_label():
    account = account_for(LOT < 0.8, SCORES, times=TIMES, horizon=timedelta(90))
    assert account.standing.tolist() == np.where(AGES < 90, YOUNG, MEASURED).tolist()
    assert not account.stands_for[AGES < 90].any()


def test_a_horizon_cannot_settle_rows_without_dates():
    assert account_for(LOT < 0.8, SCORES, horizon=timedelta(90)).coverage.open == N


def test_cells_of_sums_stand_as_their_rows_do():
    rows, known = np.array([500, 500, 500, 500]), np.array([500, 490, 250, 3])
    account = account_for(known, np.arange(4), rows=rows)
    assert account.standing.tolist() == [MEASURED, MEASURED, OPEN, UNSEEN]


def test_inferred_labels_keep_to_the_probabilities():
    labels = np.where(SCORES < 0.5, 1, -1)
    given = np.column_stack([SCORES, 1 - SCORES])
    fitting = rows_to_fit(account_for(labels >= 0, SCORES), labels, given, None)
    assert fitting.is_inferred.tolist() == (labels < 0).tolist()
    for low in (0.5, 0.7, 0.9):
        band = (low < SCORES) & (low + 0.1 > SCORES)
        assert np.mean(fitting.labels[band] == 0) == pytest.approx(SCORES[band].mean(), abs=0.01)


def test_a_count_without_an_outcome_is_shared_among_the_classes():
    labels, given = np.array([0, 1, -1]), np.array([[0.1, 0.9], [0.1, 0.9], [0.7, 0.3]])
    account = account_for(labels >= 0, given[:, 0], pl.Series(["approve", "approve", "decline"]))
    fitting = rows_to_fit(account, labels, given, None, np.array([10, 90, 1000]))
    assert fitting.rows.tolist() == [0, 1, 2, 2]
    assert fitting.share.tolist() == pytest.approx([1, 1, 0.7, 0.3], abs=0.002)


def test_the_latest_rows_wait_and_open_ones_are_not_learned_from():
    given = np.column_stack([SCORES, 1 - SCORES])
    labels = np.where((AGES > 90) | (LOT < 0.3), 0, -1)
    fitting = rows_to_fit(account_for(labels >= 0, SCORES, times=TIMES), labels, given, TIMES)
    assert not fitting.is_inferred.any()
    assert AGES[fitting.rows].min() == pytest.approx(90, abs=1)
    with pytest.raises(PetError, match="--horizon"):
        rows_to_fit(account_for(LOT < 0.8, SCORES), np.where(LOT < 0.8, 0, -1), given, None)


@pytest.mark.parametrize("share", [0, 0.07, 0.6])
def test_a_stale_file_of_outcomes_leaves_its_latest_rows_open(share):
    known = np.where(AGES > 150, LOT < 0.8, share > LOT)
    account = account_for(known, SCORES, times=TIMES, horizon=timedelta(90))
    assert (account.standing[AGES > 160] == MEASURED).all()
    assert (account.standing[(AGES > 90) & (AGES < 140)] == OPEN).all()


def test_a_few_missing_rows_are_too_many_if_they_could_hide_a_rare_class():
    assert account_for(LOT < 0.99, SCORES, event_rate=0.021).is_settled
    assert not account_for(LOT < 0.99, SCORES, event_rate=0.019).is_settled


def test_declines_are_not_stale_for_once_having_had_a_few_outcomes():
    known = (SCORES < 0.5) | ((AGES > 200) & (LOT < 0.08))
    actions = pl.Series(np.where(SCORES < 0.5, "approve", "decline"))
    assert not account_for(known, SCORES, actions, TIMES, timedelta(90)).coverage.open
