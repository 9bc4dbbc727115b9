"""Scoring, against the plain reference."""

import numpy as np
import pytest

import pet
from pet.learners.fitting import fit
from pet.learners.methods import METHODS, settings_from
from pet.tables.kinds import UNSEEN
from pet.tables.training_set import training_set
from tests.support import reference
from tests.support.small_tables import rows
from tests.support.tables import mixed


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("n_classes", "gap"), [(2, 0.1), (5, 0.1), (2, 0)])
def test_scoring_agrees_with_the_reference(method, n_classes, gap):
    size = {"n_estimators": 21} if "n_estimators" in METHODS[method].defaults else {}
    data = training_set(*mixed(3, 500, n_classes, gap))
    model = fit(data, settings_from({"method": method, "calibrate": True, **size}))
    matrix = training_set(*mixed(4, 36, n_classes, gaps=0.25)).matrix
    matrix = np.column_stack([matrix, data.matrix[:, :10], np.full(5, np.nan)])
    matrix[2, ::3] = matrix[3, ::4] = UNSEEN
    expected = [reference.uncalibrated(model, row) for row in matrix.T]
    raw = model.bag_mean(matrix)
    assert np.allclose(raw, expected, rtol=0, atol=1e-12)
    final = [reference.calibrated(model, row) for row in expected]
    assert np.allclose(model.calibrated(raw), final, rtol=0, atol=1e-7)


@pytest.mark.parametrize("method", ["auto", "c4.4-b"])
def test_a_row_does_not_depend_on_its_batch(method):
    model = pet.learner(method, n_estimators=25).fit(*mixed(1, 600, 3)).model_
    frame = mixed(2, 9000)[0]
    together = model.predict_proba(frame)
    for start, size in ((0, 1), (5, 3), (100, 9), (200, 37), (4000, 700), (8999, 1)):
        part = frame[start : start + size]
        assert np.array_equal(model.predict_proba(part), together[start : start + size])
        assert np.array_equal(model.predict_proba(part.to_dicts()), together[start : start + size])


def test_a_row_on_an_empty_branch_stops_at_the_parent():
    table = rows(
        ("x", "p", "yes", 6), ("x", "q", "no", 4), ("y", "r", "no", 9), ("y", "p", "no", 9)
    )
    model = pet.learner("c4.4", forced_tests=["a"]).fit(*table).model_
    [result] = model.leaves([{"a": "x", "b": "r"}], rules=True).records()
    assert result["probabilities"]["yes"] == pytest.approx(7 / 12)
    assert [(e["counts"], e["rule"]) for e in result["leaves"]] == [({"no": 4, "yes": 6}, "a = x")]


def test_a_tree_of_one_leaf_scores_a_batch():
    fitted = pet.learner("c4.5").fit(np.zeros((10, 1)), [0] * 7 + [1] * 3)
    assert np.array_equal(fitted.predict_proba(np.zeros((100, 1))), [[0.7, 0.3]] * 100)
