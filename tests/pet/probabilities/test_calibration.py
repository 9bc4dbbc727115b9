"""`auto`, `tree` and calibration, on awkward tables."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

import pet
from benchmarks.generated import draw
from pet.probabilities.calibration import apply, fit_calibrator
from tests.support.tables import loans


def test_auto_is_close_to_the_truth():
    features, labels, _ = draw("steps", 4000, 0)
    fresh, _, truth = draw("steps", 2000, 1)
    predicted = pet.learner().fit(features, labels).predict_proba(fresh)[:, 1]
    assert np.abs(predicted - truth).mean() < 0.03


@pytest.mark.parametrize("method", ["auto", "tree", "c4.4-b", "c4.5"])
def test_pure_noise_gives_the_base_rate(method):
    random = np.random.default_rng(0)
    features, labels = random.normal(size=(6000, 8)), random.random(6000) < 0.3
    fitted = pet.learner(method, calibrate=True).fit(features[:2000], labels[:2000])
    base = log_loss(labels[2000:], np.full(4000, labels[:2000].mean()))
    assert log_loss(labels[2000:], fitted.predict_proba(features[2000:])) < 1.01 * base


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

    assert loss(groups=copies) < 0.61 < loss()


def test_the_readable_tree_is_small_and_counts_real_rows():
    table = loans(2000)
    model = pet.learner("tree", max_leaves=8).fit(table.drop("outcome"), table["outcome"]).model_
    assert 2 < model.forest.n_leaves <= 8
    reached = {}
    for result, label in zip(model.leaves(table).records(), table["outcome"], strict=True):
        [leaf] = result["leaves"]
        reached.setdefault(leaf["leaf"], (leaf["counts"], []))[1].append(label)
    assert len(reached) == model.forest.n_leaves
    for counts, labels in reached.values():
        assert counts == {name: labels.count(name) for name in model.classes}


def test_a_weights_unit_does_not_change_auto():
    features, labels, _ = draw("linear", 400, 0)
    weights = np.random.default_rng(0).integers(1, 5, 400)
    one, other = (
        pet.learner(n_estimators=30).fit(features, labels, sample_weight=w).predict_proba(features)
        for w in (weights, weights * 1024)
    )
    assert np.allclose(one, other)
