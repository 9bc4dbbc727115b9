"""The default method: on awkward tables, and where it does and does not correct its bag."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

import pet
from pet.learners.factory import Workers
from pet.learners.fitting import fit_examined
from pet.learners.methods import settings_from
from pet.training.in_memory import read_in_memory
from tests.support.generated import draw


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


@pytest.mark.parametrize("kind", ["ratio", "additive"])
def test_a_correction_beats_the_bag_where_trees_need_many_steps(kind):
    random = np.random.default_rng(0)
    features = random.normal(size=(6000, 8))
    score = features.sum(axis=1)
    if kind == "ratio":
        features[:, 0] = np.exp(2 * features[:, 0])
        score = 2 * features[:, 1]
        features[:, 1] = features[:, 0] * np.exp(0.1 * score)
    labels = random.random(6000) < expit(score)
    auto, bag = (
        pet.learner(method, n_estimators=40).fit(features[:3000], labels[:3000]).model_
        for method in ("auto", "bag")
    )
    loss, bags = (log_loss(labels[3000:], m.predict_proba(features[3000:])) for m in (auto, bag))
    assert bag.correction is None
    assert loss < 0.96 * bags
    derived = {
        (each.operation, *sorted(each.sources)) for each in auto.correction.derivation.features
    }
    assert kind != "ratio" or ("ratio", 0, 1) in derived


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_noise_gets_no_correction(seed):
    random = np.random.default_rng(seed)
    noise = {f"x{place}": random.normal(size=2000) for place in range(4)}
    noise |= {f"k{size}": random.integers(size, size=2000).astype(str) for size in (4, 30, 300)}
    model = pet.learner(n_estimators=30).fit(noise, random.random(2000) < 0.3).model_
    assert model.correction is None


def test_a_customers_repeated_rows_do_not_flatter_the_correction():
    random = np.random.default_rng(0)
    customer = random.permutation(np.arange(2400) // 8)
    features = random.normal(size=(300, 4))[customer] + random.normal(0, 0.01, (2400, 4))
    table = {f"x{place}": column for place, column in enumerate(features.T)}
    table["street"] = (customer // 2).astype(str)
    labels = (random.random(300) < 0.4)[customer]
    model = pet.learner(n_estimators=30).fit(table, labels, groups=customer).model_
    assert model.correction is None


def test_a_bag_is_small_beside_a_linear_term_that_does_the_work():
    random = np.random.default_rng(0)
    features = random.normal(size=(1000, 8))
    smooth = random.random(1000) < expit(features.sum(axis=1))
    chequered = features[:, 0] * features[:, 1] > 0
    small, large = (pet.learner().fit(features, y).model_ for y in (smooth, chequered))
    assert small.correction.linear is not None
    assert small.forest.n_trees < 100 < large.forest.n_trees


def test_a_plan_gives_the_same_bag_again_on_any_number_of_threads():
    data, _ = read_in_memory(*draw("interaction", 600, 0)[:2])
    settings = settings_from({})
    model, plan = fit_examined(data, settings, Workers(1))
    threaded, threaded_plan = fit_examined(data, settings, Workers(2))
    again, _ = fit_examined(data, settings.model_copy(update={"bag_plan": plan}), Workers(1))
    assert threaded_plan == plan
    assert np.array_equal(threaded.estimate(data.matrix)[1], model.estimate(data.matrix)[1])
    assert np.array_equal(again.forest.counts, model.forest.counts)
