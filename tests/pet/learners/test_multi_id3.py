"""Kwok and Carter's multiple trees."""

import numpy as np
import pytest

import pet
from tests.support.tables import mixed


def test_multi_id3_differs_at_the_root_and_combines_both_ways():
    frame, labels = mixed(2, 400, gaps=0)
    averaged = pet.learner("multi-id3", n_estimators=2, prune=False).fit(frame, labels).model_
    assert len(set(averaged.forest.feature[averaged.forest.roots])) == 2
    voting = pet.learner("multi-id3", n_estimators=3, combine="vote").fit(frame, labels)
    sixths = 6 * voting.predict_proba(mixed(3, gaps=0)[0])
    assert np.allclose(sixths, sixths.round())
    weighted = pet.learner("multi-id3", tree_weights="held-out").fit(frame, labels).model_.forest
    assert weighted.tree_weight.sum() == pytest.approx(1)
    assert np.ptp(weighted.tree_weight) > 0
