"""Calibration, on awkward tables."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

import pet
from pet.model.calibration import apply, fit_calibrator
from tests.support.generated import draw


@pytest.mark.parametrize("method", ["auto", "tree", "c4.4-b", "c4.5"])
def test_pure_noise_gives_the_base_rate(method):
    random = np.random.default_rng(0)
    features, labels = random.normal(size=(6000, 8)), random.random(6000) < 0.3
    fitted = pet.learner(method, calibrate=True).fit(features[:2000], labels[:2000])
    base = log_loss(labels[2000:], np.full(4000, labels[:2000].mean()))
    assert log_loss(labels[2000:], fitted.predict_proba(features[2000:])) < 1.01 * base


@pytest.mark.parametrize("method", ["auto", "tree"])
def test_no_probability_is_0_or_1_even_for_a_class_with_one_row(method):
    features = np.arange(201.0)[:, None]
    predicted = (
        pet.learner(method).fit(features, [0] * 100 + [1] * 100 + [2]).predict_proba(features)
    )
    assert 0 < predicted.min() < predicted.max() < 1
    assert np.allclose(predicted.sum(axis=1), 1)
    assert predicted[:150, 2].max() < 0.02


def test_a_calibrator_keeps_the_order_even_when_the_scores_are_backwards():
    scores = np.linspace(0, 1, 500)
    raw = np.column_stack([1 - scores, scores])
    calibrator, _ = fit_calibrator(raw, (scores < 0.3).astype(int), np.ones(500))
    assert np.all(np.diff(apply(calibrator, raw)[:, 1]) > 0)


def test_groups_keep_repeated_customers_from_flattering_the_calibration():
    features, labels, _ = draw("weak", 3600, 0)
    copies = np.repeat(np.arange(600), 3)
    visits = features[copies] + np.random.default_rng(0).normal(0, 1e-3, (1800, 1))

    def loss(**given):
        fitted = pet.learner().fit(visits, labels[copies], **given)
        return log_loss(labels[600:], fitted.predict_proba(features[600:]))

    assert loss(groups=copies) < 0.61
    assert loss() < 0.61  # near copies are found without being named
