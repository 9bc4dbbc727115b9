"""Small cases worked out by hand, and the papers' methods."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics as theirs

import pet
from benchmarks.datasets import load
from pet import metrics, protocol
from pet.learners.methods import settings_from
from pet.tables.training_set import training_set
from tests.support.tables import loans, mixed


def rows(*groups, names="ab"):
    """Each group is (values..., label, how many)."""
    listed = [group[:-1] for group in groups for _ in range(group[-1])]
    frame = pl.DataFrame([row[:-1] for row in listed], schema=list(names), orient="row")
    return frame, [row[-1] for row in listed]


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


def test_a_leaf_of_five_in_five_gives_six_sevenths():
    table = rows(("x", "yes", 5), ("y", "no", 5), names="a")
    for method, expected in (("c4.4", 6 / 7), ("c4.5-l", 6 / 7), ("c4.5", 1), ("id3", 1)):
        assert pet.learner(method).fit(*table).predict_proba([{"a": "x"}])[0, 1] == expected


def test_a_split_that_saves_no_errors_collapses():
    # Both branches say "no": the same 10 errors as one leaf, though 2% and 45% are far apart.
    table = rows(("x", "no", 49), ("x", "yes", 1), ("y", "no", 11), ("y", "yes", 9), names="a")
    assert pet.learner("c4.5").fit(*table).model_.forest.n_leaves == 1
    assert pet.learner("c4.4").fit(*table).model_.forest.n_leaves == 2


def test_a_subtree_is_raised():
    # The root's light branch obeys the heavy branch's test on b, so that test can take its place:
    # two pure leaves of 12 and 10 are charged 1.31 + 1.29, against 1.29 + 1.29 + 1.00 for three.
    from pet.trees.grow.error_pruning import prune_by_errors

    table = rows(("x", "p", "yes", 10), ("x", "q", "no", 10), ("y", "p", "yes", 2))
    grown = pet.learner("c4.4", forced_tests=["a"]).fit(*table).model_.forest
    assert (grown.feature[0], grown.n_leaves) == (0, 3)
    data, nothing_fixed = training_set(*table), np.zeros(grown.n_nodes, bool)
    pruned = prune_by_errors(grown, data.matrix, data.labels, np.ones(22), nothing_fixed)
    assert pruned.feature[0] == 1
    assert pruned.counts.tolist() == [[10, 12], [0, 12], [10, 0]]


def test_chi_square_merges_leaves():
    # 7-3 against 3-7: every cell is 2 from its expected 5, so chi-square is 3.2 and p is 0.074.
    table = rows(("x", "no", 7), ("x", "yes", 3), ("y", "no", 3), ("y", "yes", 7), names="a")
    leaves = [
        pet.learner("c4.4-x", level=p).fit(*table).model_.forest.n_leaves for p in (0.07, 0.08)
    ]
    assert leaves == [1, 2]


def test_a_cross_validated_level_is_one_of_the_papers():
    from pet.learners.c45 import CHI_SQUARE_LEVELS

    chosen, *fixed = (
        pet.learner("c4.4-x", level=level).fit(*mixed(0, 300)).model_.checksum
        for level in ("cv", *CHI_SQUARE_LEVELS)
    )
    assert chosen in fixed


def test_a_row_on_an_empty_branch_stops_at_the_parent():
    table = rows(
        ("x", "p", "yes", 6), ("x", "q", "no", 4), ("y", "r", "no", 9), ("y", "p", "no", 9)
    )
    model = pet.learner("c4.4", forced_tests=["a"]).fit(*table).model_
    [result] = model.leaves([{"a": "x", "b": "r"}], rules=True).records()
    assert result["probabilities"]["yes"] == pytest.approx(7 / 12)
    assert [(e["counts"], e["rule"]) for e in result["leaves"]] == [({"no": 4, "yes": 6}, "a = x")]


def test_id3_fits_its_training_set_even_without_gain_at_the_root():
    table = rows(("x", "p", 0, 1), ("x", "q", 1, 1), ("y", "p", 1, 1), ("y", "q", 0, 1))
    assert pet.learner("id3").fit(*table).score(*table) == 1
    grown, pruned = (
        pet.learner("id3", prune=p).fit(*mixed(1)).model_.forest for p in (False, True)
    )
    assert pruned.n_leaves < grown.n_leaves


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


@pytest.mark.parametrize("n_classes", [2, 4])
def test_metrics_agree_with_scikit_learn(n_classes):
    random = np.random.default_rng(0)
    predicted = random.dirichlet(np.ones(n_classes), 30)[random.integers(30, size=400)]
    labels, weights = random.integers(n_classes, size=400), random.random(400)
    found, each = metrics.measure(predicted, labels, weights), np.eye(n_classes)[labels]
    assert found["log_loss"] == pytest.approx(
        theirs.log_loss(labels, predicted, sample_weight=weights)
    )
    assert found["half_brier"] == pytest.approx(
        theirs.brier_score_loss(labels, predicted, sample_weight=weights, scale_by_half=True)
    )
    assert found["auc"] == pytest.approx(
        theirs.roc_auc_score(each, predicted, average="weighted", sample_weight=weights)
    )


def test_calibration_error_by_hand():
    predicted = np.array([[0.75, 0.25]] * 4 + [[0.15, 0.85]] * 4)
    labels = np.array([1, 1, 0, 0, 1, 1, 1, 1])
    assert metrics.calibration_error(predicted, labels) == pytest.approx((0.25 + 0.15) / 2)


def test_significance_tests_agree_with_scipy():
    differences = np.random.default_rng(1).normal(0.4, size=25)
    expected = stats.wilcoxon(differences, alternative="greater", method="exact").pvalue
    assert protocol.wilcoxon_test(differences) == pytest.approx(expected)
    assert protocol.sign_test(18, 1, 6) == pytest.approx(stats.norm.sf(18.5, 12.5, 2.5))
    assert protocol.sign_test(18, 0, 7) == pytest.approx(stats.binom.sf(17, 25, 0.5), abs=0.01)


@pytest.mark.parametrize("name", ["credit", "hepatitis", "soybean", "wine"])
def test_single_trees_match_weka(data, name):
    table = load(data, name)
    weka = pl.read_csv(data / "uci/weka_reference.csv").filter(pl.first() == name)
    for method in ("c4.5", "c4.5-l", "c4.4"):
        found = protocol.run_method(
            training_set(table.features, table.labels), settings_from({"method": method})
        )
        assert 100 * found["auc"] == pytest.approx(weka[f"{method}_mean"][0], abs=0.35)


def test_the_bag_ranks_adult_as_well_as_wekas(data):
    table = load(data, "adult")
    train, test = table.take(np.arange(32_561)), table.take(np.arange(32_561, len(table.labels)))
    fitted = pet.learner("c4.4-b", n_jobs=2).fit(train.features, train.labels)
    assert theirs.roc_auc_score(test.labels, fitted.predict_proba(test.features)[:, 1]) >= 0.90
