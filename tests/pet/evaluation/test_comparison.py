"""The verdict on a candidate."""

from datetime import timedelta

import numpy as np
import pytest
from scipy.special import expit, logit

from pet.evaluation.comparison import Contender, HeadToHead
from pet.evaluation.missing_outcomes import account_for
from pet.evaluation.policies import NONE, Decided, Labels
from pet.evaluation.resampling import SampleDesign
from pet.metrics import log_loss

COSTS = np.array([[3.0, 0.0], [0.0, 1.0]])  # approve and decline, for bad and good


def acting(chosen, charged, excess=0.0):
    return Decided(Labels(["act"], chosen), Labels([NONE], chosen), charged=charged, excess=excess)


def compared(labels, before, after, groups=None, costs=(None, None), horizon=None):
    def side(probabilities, charged):
        chosen = np.zeros(len(labels), int)
        return Contender(probabilities, None if charged is None else acting(chosen, charged))

    champion, candidate = map(side, (before, after), costs)
    account = account_for(labels >= 0, before[:, 0], horizon=horizon)
    sample = SampleDesign(
        np.ones(len(labels)), np.arange(len(labels)) if groups is None else groups
    )
    trial = HeadToHead(tuple("abcde"[: before.shape[1]]), labels, sample, account, champion)
    return trial.compare(candidate, margin=0.02)


def verdict(*arguments, **options):
    return compared(*arguments, **options).verdict


def drawn(n_rows, n_classes):
    random = np.random.default_rng(0)
    truth = random.dirichlet(np.ones(n_classes), n_rows)
    return (truth.cumsum(axis=1) < random.random((n_rows, 1))).sum(axis=1), truth


def lending(n_rows, seed=0, centre=-1.6):
    """Labels, where 0 is bad, and the true probabilities."""
    random = np.random.default_rng(seed)
    risk = expit(random.normal(centre, 1, n_rows))
    return (random.random(n_rows) > risk).astype(int), both(risk)


def both(risk):
    return np.column_stack([risk, 1 - risk])


def shifted(probabilities, factor):
    moved = probabilities * [factor, *[1] * (probabilities.shape[1] - 1)]
    return moved / moved.sum(axis=1, keepdims=True)


def charged(probabilities):
    return COSTS[(probabilities @ COSTS.T).argmin(axis=1)]


@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_sharper_candidate_is_refused_if_its_mean_is_clearly_off(n_classes):
    labels, truth = drawn(20_000, n_classes)
    blunt = (truth + 1 / n_classes) / 2
    assert verdict(labels, blunt, truth) == "pass"
    assert verdict(labels, blunt, shifted(truth, 1.05)) == "pass"
    assert verdict(labels, blunt, shifted(truth, 1.5)) == "biased"
    assert verdict(labels, shifted(blunt, 1.6), shifted(truth, 1.5)) == "pass"


def test_a_bias_that_few_groups_cannot_show_is_not_called_one():
    labels, truth = drawn(40, 2)
    units = np.repeat(np.arange(40), 200)
    sides = labels[units], truth[units], shifted(truth, 0.7 if labels.mean() < 0.5 else 1.4)[units]
    assert verdict(*sides, units) != "biased"


def test_a_surely_dearer_candidate_is_refused():
    labels, truth = drawn(5000, 2)
    cost, noise = np.random.default_rng(1).normal(size=(2, 5000, 1)).repeat(2, axis=2)
    noise -= noise.mean()
    assert verdict(labels, truth, truth, costs=(cost, cost + noise + 0.01)) == "pass"
    assert verdict(labels, truth, truth, costs=(cost, cost + noise + 0.1)) == "dearer"


@pytest.mark.parametrize("n_rows", [200, 1000])
def test_an_overconfident_candidate_does_not_pass_for_want_of_events(n_rows):
    passes = 0
    for seed in range(20):
        labels, truth = lending(n_rows, seed, centre=-4.4)
        risk = truth[:, 0]
        too_sure = both(np.where(risk < np.quantile(risk, 0.3), risk / 150, risk))
        assert -(truth * np.log(too_sure)).sum() > 1.04 * -(truth * np.log(truth)).sum()
        passes += verdict(labels, truth, too_sure) == "pass"
    assert passes <= 1


def test_a_candidate_that_is_shown_worse_is_called_worse_though_it_may_be_within_the_margin():
    labels, truth = lending(4000)
    noisy = both(expit(logit(truth[:, 0]) + np.random.default_rng(1).normal(0, 0.29, 4000)))
    found = compared(labels, truth, noisy)
    assert 0 < found.lower < found.increase < 0.02 < found.upper
    assert found.verdict == "worse"


def test_a_change_among_declines_counts_as_it_truly_does():
    labels, truth = lending(20_000)
    declined = truth[:, 0] > 0.25
    blind = both(np.minimum(truth[:, 0], 0.24))
    found = compared(np.where(declined, -1, labels), truth, blind)
    assert found.verdict == "worse"
    truly = log_loss(blind, labels) / log_loss(truth, labels) - 1
    assert found.increase == pytest.approx(truly, abs=0.01)
    assert found.measured_on.coverage.unseen == declined.sum()


def test_approving_the_declines_is_dearer_though_they_have_no_outcome():
    labels, truth = lending(20_000)
    seen = np.where(truth[:, 0] > 0.25, -1, labels)
    lax = charged(shifted(truth, 0.5))
    assert verdict(seen, truth, truth, costs=(charged(truth), lax)) == "dearer"


def test_approving_more_is_not_dearer_when_the_outcomes_have_improved():
    labels, truth = lending(20_000)
    stale, repaired = shifted(truth, 2), shifted(truth, 1.4)
    seen = np.where(stale[:, 0] > 0.25, -1, labels)
    assert verdict(seen, stale, repaired, costs=(charged(stale), charged(repaired))) == "pass"


def test_outcomes_that_may_still_come_decide_nothing_until_the_horizon_says_they_will_not():
    labels, truth = lending(20_000)
    random = np.random.default_rng(1)
    bad_first = np.where((labels == 0) | (random.random(20_000) < 0.3), labels, -1)
    assert verdict(bad_first, truth, shifted(truth, 3.3)) == "outcomes missing"
    taken_up = np.where(random.random(20_000) < 0.7, labels, -1)
    assert verdict(taken_up, shifted(truth, 0.6), truth) == "outcomes missing"
    final = compared(taken_up, shifted(truth, 0.6), truth, horizon=timedelta())
    assert final.verdict == "pass"
    truly = log_loss(truth, labels) / log_loss(shifted(truth, 0.6), labels) - 1
    assert final.lower < truly < final.upper


def test_a_cost_that_open_outcomes_could_raise_is_no_pass():
    labels, truth = lending(2000)
    seen = np.where(np.arange(2000) % 2, labels, -1)
    free = np.zeros((2000, 2))
    risky = np.where(seen[:, None] < 0, [5.0, 0.0], 0.0)
    assert verdict(seen, truth, truth, costs=(free, free)) == "pass"
    assert verdict(seen, truth, truth, costs=(free, risky)) == "outcomes missing"


@pytest.mark.parametrize(("n_groups", "ruling"), [(29, "too few rows"), (30, "pass")])
def test_a_verdict_needs_thirty_groups(n_groups, ruling):
    labels, truth = lending(300)
    assert verdict(labels, truth, truth, np.arange(300) % n_groups) == ruling


def test_rows_under_the_horizon_do_not_dilute_a_loss():
    labels, truth = lending(1000)
    is_old = np.arange(1000) < 200
    times = np.where(is_old, 0, np.inf)
    account = account_for(is_old, truth[:, 0], times=times, horizon=timedelta(90))
    sample = SampleDesign(np.ones(1000), np.arange(1000))
    rows = HeadToHead(("a", "b"), np.where(is_old, labels, -1), sample, account, Contender(truth))
    worse = shifted(truth, 3)
    found = rows.compare(Contender(worse), margin=0.02)
    assert found.candidate["log_loss"] == pytest.approx(log_loss(worse[is_old], labels[is_old]))


@pytest.mark.parametrize(("excess", "ruling"), [(0.09, "dearer"), (0.11, "pass")])
def test_a_champions_overrun_is_charged_at_its_price(excess, ruling):
    labels, truth = lending(200)
    chosen = np.zeros(200, int)
    champion = Contender(truth, acting(chosen, np.zeros((200, 2)), excess=excess))
    candidate = Contender(truth, acting(chosen, np.full((200, 2), 0.1)))
    sample = SampleDesign(np.ones(200), np.arange(200))
    rows = HeadToHead(("a", "b"), labels, sample, account_for(labels >= 0, truth[:, 0]), champion)
    found = rows.compare(candidate, margin=0.02)
    assert (found.verdict, bool(found.buys_capacity)) == (ruling, ruling == "pass")
    assert ("that excess covers the difference" in str(found)) == (ruling == "pass")


def test_an_outcome_stands_for_those_that_will_never_come():
    labels, _ = lending(1000)
    is_seen = np.arange(1000) % 4 == 0
    even = both(np.full(1000, 0.5))
    fixed = both(np.full(1000, 0.2))
    found = compared(np.where(is_seen, labels, -1), even, fixed, horizon=timedelta())
    assert found.candidate["log_loss"] == pytest.approx(log_loss(fixed[is_seen], labels[is_seen]))
