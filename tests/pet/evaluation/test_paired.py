"""The verdict on a candidate."""

import numpy as np
import pytest

from pet.evaluation.paired import ScoredRows, Trial
from pet.metrics import measure, row_log_loss


def verdict(labels, before, after, units=None, costs=(None, None)):
    def scored(probabilities, cost):
        losses = {"log_loss": row_log_loss(probabilities, labels)}
        losses |= {} if cost is None else {"cost": cost}
        return ScoredRows(
            probabilities, probabilities, measure(probabilities, labels), losses, None
        )

    units = np.arange(len(labels)) if units is None else units
    trial = Trial(tuple("abcde"[: before.shape[1]]), labels, np.ones(len(labels)), units)
    return trial.compare(*map(scored, (before, after), costs), margin=0.02).verdict


def drawn(n_rows, n_classes):
    random = np.random.default_rng(0)
    truth = random.dirichlet(np.ones(n_classes), n_rows)
    return (truth.cumsum(axis=1) < random.random((n_rows, 1))).sum(axis=1), truth


def shifted(probabilities, factor):
    moved = probabilities * [factor, *[1] * (probabilities.shape[1] - 1)]
    return moved / moved.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_sharper_candidate_is_refused_if_its_mean_is_clearly_off(n_classes):
    labels, truth = drawn(20_000, n_classes)
    blunt = (truth + 1 / n_classes) / 2
    assert verdict(labels, blunt, truth) == "pass"
    assert verdict(labels, blunt, shifted(truth, 1.05)) == "pass"
    assert verdict(labels, blunt, shifted(truth, 1.5)) == "biased"
    assert verdict(labels, shifted(blunt, 1.6), shifted(truth, 1.5)) == "pass"


def test_a_bias_that_few_groups_cannot_show_is_not_called_one():
    labels, truth = drawn(40, 2)
    units = np.repeat(np.arange(40), 200)
    sides = labels[units], truth[units], shifted(truth, 0.7 if labels.mean() < 0.5 else 1.4)[units]
    assert verdict(*sides, units) != "biased"


def test_a_surely_dearer_candidate_is_refused():
    labels, truth = drawn(5000, 2)
    cost, noise = np.random.default_rng(1).normal(size=(2, 5000))
    noise -= noise.mean()
    assert verdict(labels, truth, truth, costs=(cost, cost + noise + 0.01)) == "pass"
    assert verdict(labels, truth, truth, costs=(cost, cost + noise + 0.1)) == "dearer"
