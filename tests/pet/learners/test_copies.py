"""Copies of rows, tables of counts, and weights that leave no data."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import pet
from pet.errors import PetError
from pet.evaluation.evaluation_data import EvaluationData
from pet.learners.copies import group_near_copies, group_repeats
from pet.learners.counts import counted_cases
from pet.learners.factory import Workers
from pet.learners.methods import settings_from
from pet.sources.read_options import ReadOptions
from pet.tables.training_set import training_set
from pet.training.holdout import hold_out
from pet.training.job import run_experiment
from pet.training.protocol import splits
from pet.training.reading import read_for_training
from pet.training.table import Roles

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


def encoded(frame, weights=None):
    return training_set(frame.drop("y"), frame["y"], weights)


def n_groups(frame):
    return group_repeats(encoded(frame)).row_groups.max() + 1


def shuffled_labels(frame):
    return frame.with_columns(pl.col("y").shuffle(1))


def log_loss(learner, frame):
    return pet.evaluate(learner, frame.drop("y"), frame["y"]).metrics["test_log_loss"]


def fitted(frame):
    return pet.learner("bag", n_estimators=40).fit(frame.drop("y"), frame["y"])


def experiment(folder, frame, method="auto", test=None, weights_are=None, **roles):
    frame.write_csv(folder / "train.csv")
    table = read_for_training(folder / "train.csv", Roles("y", **roles), ReadOptions())
    data, said = table.for_training(), []
    if test is not None:
        test.write_csv(path := folder / "test.csv")
        weight = roles.get("weight")
        test, _ = EvaluationData(path, target="y", weight=weight).read(data)
    settings = settings_from(
        {
            "method": method,
            "n_estimators": 30 if method == "auto" else None,
            "weights_are": weights_are,
        }
    )
    trained = run_experiment(table, data, settings, test, lambda _: Workers(), said.append)
    return trained, " ".join(said)


def with_rare_copies(frame, times):
    frame = frame.with_columns(y=pl.Series(np.where(np.arange(len(frame)) < 30, "bad", "good")))
    return pl.concat([frame, *[frame.head(30)] * (times - 1)]).sample(
        fraction=1, shuffle=True, seed=0
    )


NOISE = shuffled_labels(continuous(60))
COPIED = {
    "twice over": pl.concat([shuffled_labels(continuous())] * 2),
    "a few dozen rows": NOISE.sample(1500, with_replacement=True, seed=0),
    "a rare class": with_rare_copies(continuous(4000), 2),
    "a rare class, balanced": with_rare_copies(continuous(1500), 49),
    "a rare class in a sparse grid": with_rare_copies(levels((10,) * 4, 3000), 4),
    "a rare class in a full grid": with_rare_copies(levels((8,) * 3, 2000), 6),
}


@pytest.mark.parametrize("name", COPIED)
def test_copies_of_noise_are_not_learned(tmp_path, name):
    trained, said = experiment(tmp_path, COPIED[name])
    metrics = trained.assessment.metrics()
    assert metrics["holdout_auc"] < 0.75
    assert metrics["holdout_log_loss"] > 0.93 * metrics["holdout_log_loss_baseline"]
    assert "may be copies" in said


def test_a_table_twice_over_learns_as_much_as_the_table():
    fresh = continuous(4000, seed=1)
    clean = log_loss(fitted(continuous()), fresh)
    assert log_loss(fitted(pl.concat([continuous()] * 2)), fresh) < 1.03 * clean


def test_the_papers_methods_learn_from_every_row():
    twice = pl.concat([continuous()] * 2)
    for calibrate in (False, True):
        learner = pet.learner("c4.4", calibrate=calibrate).fit(twice.drop("y"), twice["y"])
        assert learner.model_.forest.weight[0] == 800


@pytest.mark.parametrize(
    "clean", [continuous(600, 1), continuous(300, 30), levels((50, 700, 3), 600)]
)
def test_a_copied_fifth_is_grouped_in_narrow_wide_and_coarse_tables(clean):
    assert n_groups(pl.concat([clean, clean.head(len(clean) // 5)])) == n_groups(clean)


@pytest.mark.parametrize("sizes", [(2, 3), (4, 4, 4), (3,) * 5, (20, 20)])
def test_the_repeats_of_a_coarse_table_are_separate_cases(sizes):
    frame = levels(sizes, 3000)
    assert n_groups(frame) == 3000
    assert n_groups(frame.with_columns(y=pl.col("x0") % 2)) == 3000
    assert n_groups(frame.to_dummies(frame.columns[:-1])) == 3000


def test_a_common_row_among_distinct_ones_is_separate_cases():
    frame = continuous(2000)
    blank = frame.head(100).with_columns(pl.exclude("y") * 0)
    assert n_groups(pl.concat([frame, blank])) == 2100


def test_each_pattern_of_a_coarse_table_learns_its_own_rate(tmp_path):
    random = np.random.default_rng(0)
    rates = random.choice([0.1, 0.9], (6, 6))
    a, b = random.integers(6, size=(2, 3000))
    frame = pl.DataFrame(
        {"a": a, "b": b, "y": np.where(random.random(3000) < rates[a, b], "bad", "good")}
    )
    assert fitted(frame).predict_proba(frame.drop("y"))[:, 0] == pytest.approx(
        rates[a, b], abs=0.12
    )
    trained, said = experiment(tmp_path, frame)
    assert trained.assessment.metrics()["holdout_log_loss"] == pytest.approx(0.325, abs=0.06)
    assert "copies" not in said


def test_no_copy_or_group_is_on_both_sides():
    rows = np.arange(600)
    data = replace(encoded(continuous()[rows % 400]), groups=rows // 4)
    for times in (None, rows // 7):
        learned, held = (
            part > 0 for part in hold_out(group_repeats(replace(data, times=times)), 0)
        )
        assert not set(rows[learned] % 400) & set(rows[held] % 400)
        assert not set(data.groups[learned]) & set(data.groups[held])
    assert times[learned].max() < times[held].min()


def jittered(frame, times):
    copies = pl.concat([frame] * times)
    noise = np.random.default_rng(0).normal(0, 0.02, (frame.width - 1, len(copies)))
    return copies.with_columns(pl.col(f"x{place}") + each for place, each in enumerate(noise))


@pytest.mark.parametrize(("width", "times"), [(5, 4), (25, 2)])
def test_near_copies_give_both_figures_and_a_calibrated_model(tmp_path, width, times):
    table = jittered(continuous(400, width), times)
    trained, _ = experiment(tmp_path, table)
    fresh = continuous(3000, width, seed=1)
    truth = log_loss(trained.model, fresh)
    held = trained.assessment.metrics()["holdout_log_loss"]
    assert truth < 0.68
    assert held == pytest.approx(truth, abs=0.08)
    [warning] = trained.warnings
    assert f"log-loss {held:.4f}" in warning
    assert "parts twins gives AUC" in warning


@pytest.mark.parametrize(
    "frame",
    [
        continuous(3000, 1),
        continuous(3000, 2),
        continuous(300, 30),
        levels((10,) * 4, 3000),
        continuous(3000, 2).with_columns(y=(pl.col("x0") * 4).floor() % 2),
        labelled([np.random.default_rng(1).normal(size=2000), np.arange(2000) % 50]),
    ],
)
def test_close_neighbours_of_an_honest_table_are_no_twins(frame):
    data = encoded(frame)
    assert group_near_copies(data) is data


def test_the_protocol_keeps_copies_on_one_side():
    twice = pl.concat([continuous(300)] * 2)
    train, test = next(splits(group_repeats(encoded(twice))))
    assert (len(train), len(test)) == (400, 200)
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


def survey(frame):
    weights = np.random.default_rng(0).integers(500, 3000, len(frame))
    return shuffled_labels(frame).with_columns(w=weights)


GRID = levels((4, 4, 5), 2000).unique(["x0", "x1", "x2"], maintain_order=True)


@pytest.mark.parametrize(
    "frame",
    [
        continuous(),
        continuous(width=1),
        levels((4, 4, 4), 400),
        levels((4, 4, 5), 60),
        GRID[:60],
        GRID,
    ],
)
def test_survey_weights_are_not_counts(frame):
    table = survey(frame)
    assert counted_cases(encoded(table.drop("w"), table["w"]), None) is None


def test_a_survey_with_some_rows_of_both_classes_is_not_counts():
    table = survey(GRID)
    other = table.head(20).with_columns(pl.col("y").replace({"bad": "good", "good": "bad"}))
    table = pl.concat([table, other])
    assert counted_cases(encoded(table.drop("w"), table["w"]), None) is None


def test_the_declaration_settles_what_weights_are(tmp_path):
    table = survey(GRID)
    trained, said = experiment(tmp_path, table, weight="w")
    assert trained.assessment.metrics()["holdout_auc"] < 0.75
    assert "give --weights-are counts" in said
    trained, said = experiment(tmp_path, table, weights_are="counts", weight="w")
    assert trained.assessment.metrics()["holdout_auc"] > 0.99
    assert "give --weights-are importance" in said
    _, said = experiment(tmp_path, counts(100)[0], weights_are="importance", weight="n")
    assert "taken as each row's importance" in said
    with pytest.raises(PetError, match="counts must be whole numbers"):
        experiment(tmp_path, table.with_columns(pl.col("w") / 7), weights_are="counts", weight="w")


def test_weights_that_leave_no_data_are_refused():
    frame = continuous()
    rows = frame.drop("y"), frame["y"]
    with pytest.raises(PetError, match="weights of the 400 rows add up to 1,"):
        pet.learner("c4.4").fit(*rows, sample_weight=np.full(400, 1 / 400))
    with pytest.raises(PetError, match="weights are so unequal"):
        pet.learner("auto").fit(*rows, sample_weight=np.append(1e9, np.ones(399)))


@pytest.mark.parametrize("times", [2, 5])
def test_copies_from_a_join_are_kept_together(tmp_path, times):
    random = np.random.default_rng(0)
    rows = pl.concat([shuffled_labels(continuous())] * times).sample(
        fraction=1, shuffle=True, seed=0
    )
    rows = rows.with_columns(
        load=random.random(len(rows)), month=random.integers(12, size=len(rows))
    )
    assert group_near_copies(encoded(rows)).groups.max() + 1 == 400
