"""`pet.evaluate` and its report, against scikit-learn's metrics."""

import doctest

import numpy as np
import pytest
from bs4 import BeautifulSoup
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

import pet
from pet.evaluation.curves import curves_of
from tests.support.tables import loans

FRESH = loans(400, 5)


def test_the_example_in_the_docstring(no_charts):
    [example] = doctest.DocTestFinder().find(pet.evaluate)
    assert example.examples
    assert not doctest.DocTestRunner().run(example).failed


def test_the_metrics_and_the_reports_numbers(fitted, no_charts):
    weights = np.random.default_rng(0).exponential(size=len(FRESH))
    is_bad, scores = (FRESH["outcome"] == "bad").to_numpy(), fitted.predict_proba(FRESH)[:, 0]
    constant = np.full(len(FRESH), (loans(1500)["outcome"] == "bad").mean())
    found = pet.evaluate(fitted, FRESH, FRESH["outcome"], sample_weight=weights)
    cards = BeautifulSoup(found.report(), "html.parser").select(".metric")
    shown = {c.contents[0]: (c.b.text, c.select_one(".baseline").text.split()[1]) for c in cards}
    for key, label, metric in [
        ("log_loss", "log-loss", log_loss),
        ("half_brier", "half-Brier", brier_score_loss),
        ("auc", "AUC", roc_auc_score),
    ]:
        value, baseline = (metric(is_bad, p, sample_weight=weights) for p in (scores, constant))
        assert found.to_dict()["metrics"][f"test_{key}"] == pytest.approx(value)
        assert shown[label] == (f"{value:.4f}", f"{baseline:.4f}")
    [curve] = curves_of(found.assessment)
    assert curve.area == pytest.approx(roc_auc_score(is_bad, scores, sample_weight=weights))


def test_training_rows_and_too_few_groups_are_told(fitted):
    seen = loans(1500)
    assert pet.evaluate(fitted, seen, seen["outcome"]).measured_on.trained_on is True
    found = pet.evaluate(fitted.model_, FRESH, FRESH["outcome"], groups=FRESH["region"])
    assert (found.measured_on.trained_on, found.measured_on.group) == (None, "region")
    assert found.log_loss_interval is None


@pytest.mark.parametrize("option", ["sample_weight", "groups"])
def test_a_short_column_is_refused(fitted, option):
    with pytest.raises(pet.PetError, match=f"{option} has 1 values for 400 labels"):
        pet.evaluate(fitted, FRESH, FRESH["outcome"], **{option: [1]})
