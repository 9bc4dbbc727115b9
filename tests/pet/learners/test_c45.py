"""The papers' methods: small cases worked out by hand, and Weka's results."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as theirs

import pet
from pet.learners.fitting import fit
from pet.learners.methods import settings_from
from pet.learners.out_of_sample import deal
from pet.tables.training_set import training_set
from pet.training import protocol
from pet.trees.predict.averaging import average
from pet.trees.predict.compiled_forest import compile_forest
from tests.support.datasets import load
from tests.support.small_tables import rows
from tests.support.tables import mixed


def test_a_leaf_of_five_in_five_gives_six_sevenths():
    table = rows(("x", "yes", 5), ("y", "no", 5), names="a")
    for method, expected in (("c4.4", 6 / 7), ("c4.5-l", 6 / 7), ("c4.5", 1), ("id3", 1)):
        assert pet.learner(method).fit(*table).predict_proba([{"a": "x"}])[0, 1] == expected


def test_id3_fits_its_training_set_even_without_gain_at_the_root():
    table = rows(("x", "p", 0, 1), ("x", "q", 1, 1), ("y", "p", 1, 1), ("y", "q", 0, 1))
    assert pet.learner("id3").fit(*table).score(*table) == 1
    grown, pruned = (
        pet.learner("id3", prune=p).fit(*mixed(1)).model_.forest for p in (False, True)
    )
    assert pruned.n_leaves < grown.n_leaves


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


def test_the_cross_validated_level_has_the_best_held_out_auc():
    def held_out_auc(data, fold, level):
        predicted = np.empty(len(data))
        for number in range(5):
            held, settings = fold == number, settings_from({"method": "c4.4-x", "level": level})
            model = fit(data.take(np.flatnonzero(~held)), settings)
            compiled = compile_forest(model.forest, data.schema.n_categories)
            predicted[held] = average(compiled, model.probabilities, data.matrix[:, held])[:, 1]
        return theirs.roc_auc_score(data.labels, predicted.round(12))

    levels, winners = (0.001, 0.01, 0.05, 0.1, 0.2), set()
    for seed in range(6):
        data = training_set(*mixed(seed, 300))
        _, fold = deal(data, 0)
        best = levels[np.argmax([held_out_auc(data, fold, level) for level in levels])]
        chosen, expected = (
            fit(data, settings_from({"method": "c4.4-x", "level": level})) for level in ("cv", best)
        )
        assert chosen.checksum == expected.checksum
        winners.add(best)
    assert len(winners) >= 3  # so that no fixed level passes
