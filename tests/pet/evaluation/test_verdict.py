"""Predicted against observed."""

import numpy as np
import pytest
from scipy.stats import beta, binomtest, norm, t

from pet.evaluation.resampling import SampleDesign
from pet.evaluation.verdict import judge, judge_classes


def interval(sample, hits):
    return judge("a", np.zeros(len(hits)), hits, sample).interval


@pytest.mark.parametrize(("n_hits", "n_rows"), [(0, 20), (3, 50), (310, 1000), (7, 7), (1, 1)])
def test_plain_rows_and_their_counts_give_the_exact_interval(n_hits, n_rows):
    expected = pytest.approx(tuple(binomtest(n_hits, n_rows).proportion_ci(method="exact")))
    hits = np.arange(n_rows) < n_hits
    assert interval(SampleDesign(np.ones(n_rows)), hits) == expected
    assert interval(SampleDesign(np.full(n_rows, 0.01)), hits) == expected
    counts = SampleDesign(np.array([n_hits, n_rows - n_hits], float), are_counts=True)
    assert interval(counts, np.array([True, False])) == expected


def test_open_outcomes_allow_only_a_verdict_that_holds_however_they_turn_out():
    place = np.arange(10_000)
    hits, sample = place < 2000, SampleDesign(np.ones(10_000), is_open=place >= 7000)
    found = [judge("bad", np.full(10_000, rate), hits, sample) for rate in (0.1, 0.2, 0.5, 0.6)]
    assert [v.direction for v in found] == ["too low", "not judged", "not judged", "too high"]
    assert "where at least 20.0% happened" in str(found[0])
    assert "where at most 50.0% happened" in str(found[3])
    assert "--horizon" in str(found[1])


@pytest.mark.parametrize("design", ["groups", "weights", "sampled by class"])
def test_the_interval_covers_the_true_rate_as_often_as_it_says(design):
    random, covered = np.random.default_rng(0), []
    for _ in range(500):
        hits = random.random(2000) < 0.2
        sample = SampleDesign(random.lognormal(0, 1, 2000))
        if design == "groups":
            sample = SampleDesign(np.ones(2000), np.arange(2000) // 50)
            hits = random.random(2000) < random.beta(1, 4, 40)[sample.groups]
        elif design == "sampled by class":
            hits = hits[hits | (random.random(2000) < 0.1)]
            sample = SampleDesign(np.where(hits, 1.0, 10.0))
        low, high = interval(sample, hits)
        covered.append(low <= 0.2 <= high)
    assert 0.92 < np.mean(covered) < 0.98


def test_the_sentence_has_the_direction_and_both_rates():
    hits = np.arange(1000) < 310
    found = [judge("yes", np.full(1000, rate), hits) for rate in (0.14, 0.3, 0.4)]
    assert [each.direction for each in found] == ["too low", "in line", "too high"]
    assert "too low on these rows: it predicts 14.0% where 31.0% happened" in str(found[0])
    assert "0.010% where 0.100%" in str(judge("x", np.full(1000, 1e-4), np.arange(1000) < 1))


def test_one_group_shows_nothing():
    one = SampleDesign(np.ones(100), np.zeros(100, int))
    assert judge("a", np.zeros(100), np.arange(100) < 50, one).interval == (0, 1)


def test_many_classes_do_not_fault_a_sound_model_more_often():
    random, classes, even = np.random.default_rng(0), tuple("abcdefghij"), np.full((1000, 10), 0.1)
    found = [
        judge_classes(classes, even, random.integers(10, size=1000), SampleDesign(np.ones(1000)))
        for _ in range(200)
    ]
    assert np.mean([any(v.direction != "in line" for v in each) for each in found]) < 0.1


def test_a_few_groups_widen_the_interval_by_students_t():
    groups = np.arange(400) // 100
    hits = np.arange(400) % 100 < np.array([10, 30, 50, 70])[groups]
    size = 0.4 * 0.6 / (np.var([0.1, 0.3, 0.5, 0.7]) / 4)
    size = min(size, 4) * (norm.ppf(0.975) / t.ppf(0.975, 3)) ** 2
    low = beta.ppf(0.025, 0.4 * size, 0.6 * size + 1)
    assert interval(SampleDesign(np.ones(400), groups), hits)[0] == pytest.approx(low)
