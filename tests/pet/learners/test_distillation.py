"""The method `tree`."""

import pet
from tests.support.tables import loans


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
