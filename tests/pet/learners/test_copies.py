"""Copies of rows, tables of counts, and weights that leave no data."""

import numpy as np
import polars as pl
import pytest

import pet
from pet.errors import PetError
from pet.learners.cases import examine
from pet.learners.counts import Counts
from pet.learners.factory import Workers
from pet.learners.methods import settings_from
from pet.sources.read_options import ReadOptions
from pet.tables.training_set import training_set
from pet.training.holdout import hold_out_originals
from pet.training.job import run_experiment
from pet.training.protocol import splits
from pet.training.table import Roles, read_for_training
from registry.roles import Columns

RATES = np.array([0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.15, 0.3, 0.45, 0.3, 0.6, 0.9])


def labelled(columns, seed=0):
    score = (columns[0] - columns[0].mean()) / columns[0].std()
    bad = np.random.default_rng(seed + 99).random(len(score)) < 1 / (1 + np.exp(-score))
    frame = pl.DataFrame({f"x{place}": column for place, column in enumerate(columns)})
    return frame.with_columns(y=np.where(bad, "bad", "good"))


def continuous(n=400, width=4, seed=0):
    return labelled(np.random.default_rng(seed).normal(size=(width, n)).round(3), seed)


def levels(sizes, n):
    random = np.random.default_rng(0)
    return labelled([random.integers(size, size=n).astype(float) for size in sizes])


def counts(each):
    bad = np.rint(RATES * each).astype(int)
    cells = pl.DataFrame({"grade": np.repeat(list("ABCD"), 3), "channel": list("wsp") * 4})
    parts = [cells.with_columns(y=pl.lit(y), n=n) for y, n in (("bad", bad), ("good", each - bad))]
    return pl.concat(parts), cells


def examined(frame, weights=None):
    return examine(training_set(frame.drop("y"), frame["y"], weights))


def experiment(folder, frame, method="auto", test=None, **roles):
    frame.write_csv(folder / "train.csv")
    table = read_for_training(folder / "train.csv", Roles("y", **roles), ReadOptions())
    data, said = table.for_training(), []
    if test is not None:
        test.write_csv(path := folder / "test.csv")
        weight = roles.get("weight")
        test, _ = Columns("y", weight).read(path, data, ReadOptions())
    settings = settings_from({"method": method, "n_estimators": 30 if method == "auto" else None})
    trained = run_experiment(table, data, settings, test, lambda _: Workers(), said.append)
    return trained, " ".join(said)


@pytest.mark.parametrize(("n_copied", "times"), [(400, 1), (80, 1), (80, 2), (400, 9), (20, 9)])
def test_copies_change_neither_the_model_nor_the_hold_out(tmp_path, n_copied, times):
    clean = continuous()
    once, silent = experiment(tmp_path, clean)
    copied, said = experiment(tmp_path, pl.concat([clean, *[clean.head(n_copied)] * times]))
    assert copied.assessment.metrics() == once.assessment.metrics()
    assert np.array_equal(copied.model.probabilities, once.model.probabilities)
    assert f"{n_copied * times:,} of the" in said
    assert "copies" not in silent


def test_python_drops_copies_unless_the_method_is_a_papers_own():
    twice = pl.concat([continuous()] * 2)
    for calibrate, n_rows in ((False, 800), (True, 400)):
        learner = pet.learner("c4.4", calibrate=calibrate).fit(twice.drop("y"), twice["y"])
        assert learner.model_.forest.weight[0] == n_rows


@pytest.mark.parametrize(
    "clean", [continuous(600, 2), continuous(300, 30), levels((50, 700, 3), 600)]
)
def test_a_copied_fifth_is_found_in_narrow_wide_and_coarse_tables(clean):
    assert examined(clean)[1] is None
    _, originals = examined(pl.concat([clean, clean.head(len(clean) // 5)]))
    assert len(np.unique(originals)) == pytest.approx(len(clean), rel=0.02)


@pytest.mark.parametrize("sizes", [(2, 3), (4, 4, 4), (3,) * 6, (10,) * 4, (2,) * 14, (300,)])
@pytest.mark.parametrize("n", [300, 3000])
def test_chance_repeats_are_evidence(sizes, n):
    frame = levels(sizes, n)
    assert examined(frame)[1] is None
    assert examined(frame.with_columns(y=pl.col("x0") % 2))[1] is None
    if max(sizes) <= 10:
        assert examined(frame.to_dummies(frame.columns[:-1]))[1] is None


def test_no_copy_or_group_is_on_both_sides():
    rows = np.arange(600)
    originals, groups = rows % 400, rows // 7
    for times in (None, rows.astype(float)):
        learned, held = hold_out_originals(rows % 2, originals, 0, groups, times)
        assert not set(originals[learned]) & set(originals[held])
        assert not set(groups[learned]) & set(groups[held])
    assert held.min() > 300


def test_the_protocol_splits_a_copied_table_by_its_originals():
    twice = pl.concat([continuous(300)] * 2)
    train, test = next(splits(training_set(twice.drop("y"), twice["y"])))
    assert (len(train), len(test)) == (200, 100)
    assert not set(map(tuple, train.matrix.T)) & set(map(tuple, test.matrix.T))


def test_training_rows_are_refused_as_test_rows_however_often_they_were_copied(tmp_path):
    with pytest.raises(PetError, match="100% of the test rows are training rows"):
        experiment(tmp_path, pl.concat([continuous()] * 2), test=continuous().head(100))


@pytest.mark.parametrize("method", ["auto", "tree", "c4.4"])
@pytest.mark.parametrize("each", [5000, 10**9])
def test_counts_give_their_rates(tmp_path, method, each):
    table, cells = counts(each)
    trained, said = experiment(tmp_path, table, method, weight="n")
    matrix = training_set(cells, np.arange(12) % 2).matrix
    predicted = trained.model.estimate(matrix)[1]
    assert predicted[:, 0] == pytest.approx(RATES, rel=0.1, abs=0.005)
    entropy = -np.mean(RATES * np.log(RATES) + (1 - RATES) * np.log(1 - RATES))
    assert trained.assessment.metrics()["holdout_log_loss"] == pytest.approx(entropy, abs=0.02)
    drawn = 0.632 if method == "auto" else 1
    assert trained.model.forest.weight[0] == pytest.approx(12 * each * drawn, rel=0.02)
    assert f"{12 * each:,} cases" in said


@pytest.mark.parametrize("method", ["auto", "tree"])
def test_small_counts_learn_what_their_rows_would(method):
    table, cells = counts(100)
    rows = table[np.repeat(np.arange(len(table)), table["n"])]
    counted = pet.learner(method).fit(table.drop("y", "n"), table["y"], sample_weight=table["n"])
    written = pet.learner(method).fit(rows.drop("y", "n"), rows["y"])
    assert counted.predict_proba(cells) == pytest.approx(written.predict_proba(cells), abs=0.03)


def test_fresh_counts_are_a_test_and_the_same_counts_are_not(tmp_path):
    table = counts(5000)[0]
    trained, _ = experiment(tmp_path, table, "c4.4", counts(900)[0], weight="n")
    assert trained.assessment.metrics()["test_calibration_error"] < 0.001
    with pytest.raises(PetError, match="training rows"):
        experiment(tmp_path, table, "c4.4", table, weight="n")


def test_survey_weights_are_not_counts():
    for frame in (continuous(), continuous(width=1), levels((4, 4, 4), 400), levels((9,) * 3, 400)):
        weights = np.where(frame["y"] == "good", 20, 1)
        assert not isinstance(examined(frame, weights)[0], Counts)


def test_weights_that_leave_no_data_are_refused():
    frame = continuous()
    rows = frame.drop("y"), frame["y"]
    with pytest.raises(PetError, match="weights of the 400 rows add up to 1,"):
        pet.learner("c4.4").fit(*rows, sample_weight=np.full(400, 1 / 400))
    with pytest.raises(PetError, match="weights are so unequal"):
        pet.learner("auto").fit(*rows, sample_weight=np.append(1e9, np.ones(399)))
