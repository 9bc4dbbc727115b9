"""Ranking the tests at a node, and forcing them."""

import numpy as np
import pytest

import pet
from tests.support.small_tables import rows
from tests.support.tables import loans


def test_gain_ratio_with_a_missing_value():
    # Quinlan's golf table, with one outlook unknown. On the 13 known cases the entropy falls from
    # 0.961 to 0.747 bits, so the gain is 13/14 of 0.214. The split has four parts: 5, 3, 5 and 1.
    table = rows(
        ("sunny", "play", 2), ("sunny", "stay", 3), ("overcast", "play", 3),
        ("rain", "play", 3), ("rain", "stay", 2), (None, "play", 1), names=["outlook"],
    )  # fmt: skip
    [test] = pet.ranked_tests(*table).to_dicts()
    assert test["gain"] == pytest.approx(0.199, abs=5e-4)
    assert test["gain_ratio"] == pytest.approx(0.199 / 1.809, abs=5e-4)
    counts = pet.learner("c4.4").fit(*table).model_.forest.counts
    assert np.allclose(counts[1:], [[3 + 3 / 13, 0], [3 + 5 / 13, 2], [2 + 5 / 13, 3]])


@pytest.mark.parametrize("method", ["id3", "c4.5", "c4.4-b", "auto", "tree", "multi-id3"])
def test_forced_tests_are_on_top_of_every_tree(method):
    table = loans(600)
    learner = pet.learner(method, forced_tests=["amount<=5010", "region"])
    model = learner.fit(table.drop("outcome"), table["outcome"]).model_
    forest, names = model.forest, np.array(model.schema.names)
    assert set(names[forest.feature[forest.roots]]) == {"amount"}
    assert set(forest.threshold[forest.roots]) == {5010}
    assert set(names[forest.feature[forest.first_child[forest.roots]]]) == {"region"}


def test_tests_can_be_ranked_below_the_root_and_forced_by_branch():
    table = loans(600)
    frame, labels = table.drop("outcome"), table["outcome"]
    south = table.filter(region="south")
    below = pet.ranked_tests(frame, labels, at=["region=south"])
    assert np.allclose(
        below["gain"], pet.ranked_tests(south.drop("outcome"), south["outcome"])["gain"]
    )
    assert below["gain"].is_sorted(descending=True)
    model = (
        pet.learner("id3", forced_tests=["region", {"south": "amount"}]).fit(frame, labels).model_
    )
    last_branch = model.forest.children(0)[-1]
    assert model.schema.names[model.forest.feature[last_branch]] == "amount"
