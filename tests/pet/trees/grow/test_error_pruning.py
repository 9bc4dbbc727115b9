"""C4.5's pruning, by hand and against the plain reference."""

import numpy as np
from hypothesis import given, settings

import pet
from pet.learners.fitting import fit
from pet.learners.methods import settings_from
from pet.tables.training_set import training_set
from pet.trees.grow.error_pruning import prune_by_errors
from tests.support import reference
from tests.support.small_tables import classes, gaps, rows, seeds
from tests.support.tables import mixed


@settings(max_examples=30)
@given(seeds, classes, gaps)
def test_c45_prunes_like_the_reference(seed, n_classes, gap):
    data = training_set(*mixed(seed, 150, n_classes, gap))
    plain = reference.C45(data, np.ones(len(data)))
    forest = fit(data, settings_from({"method": "c4.5"})).forest
    reference.assert_same_tree(forest, 0, plain.prune(plain.collapse(plain.grow())))


def test_a_subtree_is_raised():
    # The root's light branch obeys the heavy branch's test on b, so that test can take its place:
    # two pure leaves of 12 and 10 are charged 1.31 + 1.29, against 1.29 + 1.29 + 1.00 for three.
    table = rows(("x", "p", "yes", 10), ("x", "q", "no", 10), ("y", "p", "yes", 2))
    grown = pet.learner("c4.4", forced_tests=["a"]).fit(*table).model_.forest
    assert (grown.feature[0], grown.n_leaves) == (0, 3)
    data, nothing_fixed = training_set(*table), np.zeros(grown.n_nodes, bool)
    pruned = prune_by_errors(grown, data.matrix, data.labels, np.ones(22), nothing_fixed)
    assert pruned.feature[0] == 1
    assert pruned.counts.tolist() == [[10, 12], [0, 12], [10, 0]]
