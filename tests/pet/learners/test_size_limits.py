"""A model that would be too large is refused after its first trees, with advice that works."""

import re

import numpy as np
import pytest

import pet
from pet.learners import factory


def test_a_category_too_wide_is_named_with_the_trees_that_would_fit(monkeypatch):
    monkeypatch.setattr(factory, "MAX_STEPS", 3_000_000)
    random = np.random.default_rng(0)
    frame, labels = (
        {"shop": random.integers(400, size=2000).astype(str)},
        random.integers(2, size=2000),
    )
    with pytest.raises(pet.LimitError, match=r"'shop' has \d+ categories") as refusal:
        pet.learner("c4.4-b", n_estimators=10_000).fit(frame, labels)
    advised = int(re.search(r"at most (\d+) trees", str(refusal.value))[1])
    monkeypatch.setattr(factory, "MAX_STEPS", 3_000_000 / advised * 20)
    assert pet.learner("c4.4-b", n_estimators=20).fit(frame, labels).model_.forest.n_trees == 20


def test_auto_leaves_a_very_wide_category_to_the_correction():
    random = np.random.default_rng(0)
    risks, shops = random.beta(1, 3, 3000), random.integers(3000, size=24_000)
    labels = random.random(len(shops)) < risks[shops]
    model = pet.learner().fit({"shop": shops.astype(str)}, labels).model_
    assert model.forest.n_nodes == model.forest.n_trees
    seen = np.unique(shops)
    found = model.predict_proba({"shop": seen.astype(str)})[:, 1]
    assert np.corrcoef(found, risks[seen])[0, 1] > 0.7
    for unknown in ("new", None):
        result = model.score([{"shop": unknown}], evidence=True, reasons={"class": True})
        assert result.probabilities[0, 1] == pytest.approx(0.25, abs=0.03)
