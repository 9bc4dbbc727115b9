"""A new calibrator, and those of the folds."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from pet.evaluation.assessment import assess
from pet.evaluation.missing_outcomes import account_for
from pet.evaluation.recalibration import folds_of, out_of_fold, recalibrate
from tests.support.tables import loans


@pytest.fixture
def found(fitted):
    recent = loans(1000, 2)
    return assess(fitted.model_, "test", recent, recent["outcome"])


def test_a_rows_own_label_does_not_reach_its_probability_out_of_fold(found):
    folds = folds_of(found.matrix.hashes, None)
    account = account_for(found.labels >= 0, found.probabilities[:, 0])

    def first_fold(labels):
        new = recalibrate(replace(found, labels=labels), account, folds)
        return out_of_fold(new.model, new.fold_calibrators, found.matrix, folds)[folds == 0]

    assert first_fold(np.where(folds == 0, 0, found.labels)) == pytest.approx(
        first_fold(found.labels)
    )


def test_a_thinly_sampled_group_keeps_its_share_of_the_base_rate(found):
    is_reviewed = found.probabilities[:, 0] > 0.4
    is_seen = ~is_reviewed | (np.arange(1000) % 3 == 0)
    actions = pl.Series(np.where(is_reviewed, "review", "approve"))
    account = account_for(is_seen, found.probabilities[:, 0], actions, horizon=timedelta())
    sampled = replace(found, labels=np.where(is_seen, found.labels, -1))
    new = recalibrate(sampled, account, folds_of(found.matrix.hashes, None)).model
    rate = sum(
        part.mean() * np.mean(found.labels[part & is_seen] == 0)
        for part in (is_reviewed, ~is_reviewed)
    )
    assert new.frequencies[0] == pytest.approx(rate)
