"""The metrics, by hand and against scikit-learn."""

import numpy as np
import pytest
from sklearn import metrics as theirs

from pet import metrics


@pytest.mark.parametrize("n_classes", [2, 4])
def test_metrics_agree_with_scikit_learn(n_classes):
    random = np.random.default_rng(0)
    predicted = random.dirichlet(np.ones(n_classes), 30)[random.integers(30, size=400)]
    labels, weights = random.integers(n_classes, size=400), random.random(400)
    found, each = metrics.measure(predicted, labels, weights), np.eye(n_classes)[labels]
    assert found["log_loss"] == pytest.approx(
        theirs.log_loss(labels, predicted, sample_weight=weights)
    )
    assert found["half_brier"] == pytest.approx(
        theirs.brier_score_loss(labels, predicted, sample_weight=weights, scale_by_half=True)
    )
    assert found["auc"] == pytest.approx(
        theirs.roc_auc_score(each, predicted, average="weighted", sample_weight=weights)
    )


def test_calibration_error_by_hand():
    predicted = np.array([[0.75, 0.25]] * 4 + [[0.15, 0.85]] * 4)
    labels = np.array([1, 1, 0, 0, 1, 1, 1, 1])
    assert metrics.calibration_error(predicted, labels) == pytest.approx((0.25 + 0.15) / 2)


def test_calibration_errors_of_both_signs_do_not_cancel():
    scores = np.repeat([0.25, 0.75], 4)
    labels = np.array([0, 0, 1, 1, 0, 0, 1, 1])
    found = metrics.calibration_error(np.column_stack([1 - scores, scores]), labels)
    assert found == pytest.approx(0.25)


def test_a_row_may_be_a_hit_in_part():
    scores = np.array([0.1, 0.4, 0.4, 0.8])
    halves = np.tile(scores, 2), np.arange(8) < 4, np.append(scores, 1 - scores)
    assert metrics.auc(scores, scores) == pytest.approx(metrics.auc(*halves))
