"""Collapsing and chi-square pruning, on cases worked out by hand."""

import pet
from tests.support.small_tables import rows


def test_a_split_that_saves_no_errors_collapses():
    # Both branches say "no": the same 10 errors as one leaf, though 2% and 45% are far apart.
    table = rows(("x", "no", 49), ("x", "yes", 1), ("y", "no", 11), ("y", "yes", 9), names="a")
    assert pet.learner("c4.5").fit(*table).model_.forest.n_leaves == 1
    assert pet.learner("c4.4").fit(*table).model_.forest.n_leaves == 2


def test_chi_square_merges_leaves():
    # 7-3 against 3-7: every cell is 2 from its expected 5, so chi-square is 3.2 and p is 0.074.
    table = rows(("x", "no", 7), ("x", "yes", 3), ("y", "no", 3), ("y", "yes", 7), names="a")
    leaves = [
        pet.learner("c4.4-x", level=p).fit(*table).model_.forest.n_leaves for p in (0.07, 0.08)
    ]
    assert leaves == [1, 2]
