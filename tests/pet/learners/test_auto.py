"""The default method, on awkward tables."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

import pet
from benchmarks.generated import draw


def test_auto_is_close_to_the_truth():
    features, labels, _ = draw("steps", 4000, 0)
    fresh, _, truth = draw("steps", 2000, 1)
    predicted = pet.learner().fit(features, labels).predict_proba(fresh)[:, 1]
    assert np.abs(predicted - truth).mean() < 0.03


def test_thirty_rows_do_better_than_their_base_rate():
    fresh, truth, _ = draw("linear", 2000, 99)
    ratios = []
    for seed in range(8):
        features, labels, _ = draw("linear", 30, seed)
        predicted = pet.learner().fit(features, labels).predict_proba(fresh)
        ratios.append(log_loss(truth, predicted) / log_loss(truth, np.full(2000, labels.mean())))
    assert np.mean(ratios) < 1
    assert max(ratios) < 1.1


def test_two_positives_in_a_thousand():
    random = np.random.default_rng(0)
    features = random.normal(size=(40_000, 4))
    labels = random.random(40_000) < 0.0006 * np.exp(1.5 * features[:, 0])
    predicted = (
        pet.learner().fit(features[:20_000], labels[:20_000]).predict_proba(features[20_000:])
    )
    assert predicted[:, 1].mean() == pytest.approx(labels[:20_000].mean(), rel=0.3)
    assert log_loss(labels[20_000:], predicted) < log_loss(labels[20_000:], np.full(20_000, 0.002))


def test_a_weights_unit_does_not_change_auto():
    features, labels, _ = draw("linear", 400, 0)
    weights = np.random.default_rng(0).integers(1, 5, 400)
    one, other = (
        pet.learner(n_estimators=30).fit(features, labels, sample_weight=w).predict_proba(features)
        for w in (weights, weights * 1024)
    )
    assert np.allclose(one, other)
