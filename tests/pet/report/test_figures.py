"""The report's figures, each against a slow and obvious reference."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest, ks_2samp
from sklearn.metrics import r2_score, roc_auc_score

import pet
from pet.evaluation.assessment import Assessment, assess
from pet.evaluation.curves import curves_of, deciles_of, metrics_of
from pet.evaluation.importance import effect_of
from pet.evaluation.matrix import Matrix
from pet.evaluation.surrogate import tree_for
from pet.report.charts import LETTER, WIDTH, Axis, Chart
from tests.support.tables import loans, mixed


def scored(model, scores, is_bad, weights=None):
    """An assessment of distinct rows with these probabilities of 'bad'."""
    matrix = np.zeros((len(model.schema.names), len(scores)))
    matrix[model.schema.names.index("income")] = np.arange(len(scores))
    weights = np.ones(len(scores)) if weights is None else weights
    probabilities = np.column_stack([scores, 1 - scores])
    return Assessment(
        model, "test", Matrix.of(model.schema, matrix), probabilities, 1 - is_bad, weights
    )


def rare(random, n_rows=4000):
    scores = random.beta(1, 19, n_rows)
    return scores, random.random(n_rows) < scores


def test_gini_ks_and_their_intervals_match_a_plain_bootstrap(fitted):
    scores, is_bad = rare(random := np.random.default_rng(0))
    found = scored(fitted.model_, scores := scores.round(3), is_bad)
    shown = {each.name: each for each in metrics_of(found, curves_of(found))}

    def figures(rows):
        own, hits = scores[rows], is_bad[rows]
        area = roc_auc_score(hits, own)
        return area, 2 * area - 1, ks_2samp(own[hits], own[~hits], method="asymp").statistic

    resampled = np.array([figures(random.integers(4000, size=4000)) for _ in range(200)])
    widths = np.ptp(np.quantile(resampled, [0.05, 0.95], axis=0), axis=0)
    for name, value, width in zip(("AUC", "Gini", "KS"), figures(...), widths, strict=True):
        assert shown[name].value == pytest.approx(value)
        assert np.ptp(shown[name].interval) == pytest.approx(width, rel=0.25)


def test_the_auc_of_many_classes_is_the_stored_one():
    frame, labels = mixed(0, 900, 5)
    model = pet.learner("c4.4").fit(frame[:500], labels[:500]).model_
    found = assess(model, "test", frame[500:], pl.Series(labels[500:]))
    area = metrics_of(found, curves_of(found))[0]
    assert area.value == pytest.approx(found.metrics()["test_auc"])


def test_deciles_at_a_low_base_rate(fitted):
    scores, is_bad = rare(np.random.default_rng(1), 20_000)
    scores = 0.02 + 0.8 * scores
    found = deciles_of(scored(fitted.model_, scores, is_bad))
    own, hits = (each[np.argsort(-scores)].reshape(10, -1) for each in (scores, is_bad))
    assert found.rows.tolist() == [2000] * 10
    for verdict, scores, is_bad in zip(found.verdicts, own, hits, strict=True):
        assert verdict.predicted == pytest.approx(scores.mean())
        assert verdict.observed == pytest.approx(is_bad.mean())
        exact = binomtest(int(is_bad.sum()), 2000).proportion_ci(0.995)
        assert verdict.interval == pytest.approx(tuple(exact))
    assert found.verdicts[-1].direction == "too high"


@pytest.mark.parametrize("design", ["plain", "weighted", "undersampled", "grouped"])
def test_right_probabilities_seldom_fail_the_test(fitted, design):
    random, failures = np.random.default_rng(2), 0
    for _ in range(100):
        (scores, is_bad), weights, groups = rare(random), None, None
        if design == "weighted":
            weights = random.exponential(size=len(scores))
        elif design == "undersampled":
            kept = is_bad | (random.random(len(scores)) < 0.2)
            scores, is_bad, weights = scores[kept], is_bad[kept], np.where(is_bad[kept], 0.3, 1.5)
        elif design == "grouped":
            groups = np.arange(len(scores)) // 4
            scores, is_bad = scores[groups], is_bad[groups]
        found = deciles_of(replace(scored(fitted.model_, scores, is_bad, weights), groups=groups))
        failures += any(verdict.is_off for verdict in found.verdicts)
    assert failures <= 8


def test_an_effect_is_the_mean_prediction_with_one_value_set(fitted):
    model, fresh = fitted.model_, loans(200, 5)
    found = assess(model, "test", fresh, fresh["outcome"])
    for place, feature in enumerate(model.schema.features):
        effect = effect_of(found, place)
        for value, mean in zip(effect.values, effect.probabilities, strict=True):
            rows = fresh.with_columns(pl.lit(feature.decode(value)).alias(feature.name))
            assert mean == pytest.approx(model.predict_proba(rows).mean(axis=0))


def test_a_sample_keeps_the_weighted_mean(fitted):
    scores, is_bad = rare(np.random.default_rng(3))
    rows, drawn = scored(fitted.model_, scores, is_bad, scores).drawn(250)
    wanted = np.average(scores, weights=scores)
    assert np.average(scores[rows], weights=drawn) == pytest.approx(wanted, rel=0.01)


def test_the_small_tree_has_real_counts_and_its_true_fidelity(fitted):
    fresh = loans(6000, 5)
    found = assess(fitted.model_, "test", fresh, fresh["outcome"])
    tree = tree_for(fitted.model_, found)
    own = tree.model.predict_proba(fresh)[:, 0]
    assert tree.fidelity == pytest.approx(r2_score(found.probabilities[:, 0], own))
    assert tree.fidelity > 0.7
    leaves = np.flatnonzero(tree.model.forest.n_children == 0)
    assert len(leaves) == 8
    for leaf in leaves:
        reached = found.labels[np.isclose(own, tree.model.probabilities[leaf, 0], rtol=1e-9)]
        assert tree.model.forest.counts[leaf].tolist() == np.bincount(reached, None, 2).tolist()


def test_gaps_and_unseen_categories_are_counted_once(fitted):
    fresh = loans(500, 5)
    found = assess(fitted.model_, "test", fresh, fresh["outcome"])
    matrix = found.matrix.whole.copy()
    matrix[:, :3] = np.nan
    matrix[fitted.model_.schema.names.index("region"), 3:50] = -1
    assert (
        tree_for(
            fitted.model_, replace(found, matrix=Matrix.of(fitted.model_.schema, matrix))
        ).model.forest.weight[0]
        == 500
    )


def test_one_small_tree_shows_itself():
    model = pet.learner("c4.4").fit({"age": [20, 25, 60, 65]}, list("aabb")).model_
    assert tree_for(model, None).model is model


@pytest.mark.parametrize("values", [[0, 0], [0.001, 0.37], [-3, 25_000], [1e15, 1e15 + 2], [5, 5]])
def test_an_axis_holds_its_values(values):
    for axis in Axis.fitting("x", values), Axis.of_dates("x", np.minimum(values, 1e12)):
        assert 1 <= len({label for _, label in axis.ticks}) == len(axis.ticks) <= 8
    assert np.all(np.abs(Axis.fitting("x", values).share(values) - 0.5) <= 0.5 + 1e-9)


@pytest.mark.parametrize("span", [0, 2_000, 180_000, 86_400_000, 4e10])
def test_the_labels_of_times_neither_overlap_nor_leave_the_chart(span):
    times = Axis.of_dates("time", [1.7e12, 1.7e12 + span])
    chart = Chart("", "", times, Axis.fitting("", [0, 1]), [])
    ends = [
        chart.label_place(value, label) + side * LETTER * len(label) / 2
        for value, label in chart.x_ticks
        for side in (-1, 1)
    ]
    assert np.all(np.diff([-0.1, *ends, WIDTH + 0.1]) > 0)


def test_long_names_that_differ_in_the_middle_stay_apart():
    names = [f"NumberOfTime{days}DaysPastDueNotWorse" for days in ("30-59", "60-89")]
    [(_, first), (_, second)] = Axis.of_names(names).ticks
    assert ("30-59" in first, "60-89" in second) == (True, True)
