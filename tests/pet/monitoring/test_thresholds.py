"""A case just either side of each threshold: of size, on many rows, and of chance."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit

import pet
from pet.monitoring.review import Training, review
from pet.monitoring.tally import ScoredRows
from pet.reference import Reference
from pet.tables.distribution import summarise
from pet.tables.schema import Feature, Schema

ROWS = 60_000
EVEN = (np.arange(ROWS) * 0.6180339887498949) % 1  # evenly spread in any stretch of rows
OTHER = (np.arange(ROWS) * 0.4142135623730951) % 1
RISKS = 0.1 + 0.3 * EVEN


@pytest.fixture(scope="module")
def model():
    labels = np.where(OTHER < RISKS, "bad", "good")
    learner = pet.learner("bag", n_estimators=1)
    return learner.fit(pl.DataFrame({"x": EVEN})[:20_000], labels[:20_000]).model_


def kinds(model, x=EVEN, risks=RISKS, rates=None, n_rows=ROWS, **others):
    """The findings on rows that were given `risks`, and go bad at `rates`."""
    points = np.linspace(0.1, 0.4, 101)
    quantiles = {"bad": tuple(points), "good": tuple(1 - points[::-1])}
    reference = Reference(
        ROWS, quantiles, {"bad": 0.25, "good": 0.75}, {"a": 0.5, "b": 0.48, "c": 0.02}
    )
    labels = None if rates is None else (rates <= OTHER).astype(int)[:n_rows]
    given = np.column_stack([risks, 1 - risks])[:n_rows]
    part = ScoredRows(x[None, :n_rows], given, labels=labels, **others)
    return [each.kind for each in review(model, [part], Training(reference)).findings]


def times_odds(factor):
    return expit(logit(RISKS) + np.log(factor))


def actions(b, c):
    return pl.Series(np.select([c > OTHER, b + c > OTHER], ["c", "b"], "a"))


def less_ranked(share):
    return share * 0.25 + (1 - share) * RISKS


CASES = {
    "gaps": ("feed", 0.048, 0.052, lambda v: {"x": np.where(v > OTHER, np.nan, EVEN)}),
    "far above": ("feed", 0.018, 0.022, lambda v: {"x": np.where(v > OTHER, 50, EVEN)}),
    "far below": ("feed", 0.018, 0.022, lambda v: {"x": np.where(v > OTHER, -50, EVEN)}),
    "shift": ("feature", 0.095, 0.105, lambda v: {"x": v + (1 - v) * EVEN}),
    "score": ("score", 1.23, 1.28, lambda v: {"risks": times_odds(v)}),
    "action": ("actions", 0.048, 0.052, lambda v: {"actions": actions(0.48 + v, 0.02)}),
    "rare action": ("actions", 0.038, 0.042, lambda v: {"actions": actions(0.48, v)}),
    "higher rate": ("calibration", 1.23, 1.28, lambda v: {"rates": times_odds(v)}),
    "lower rate": ("calibration", 1 / 1.23, 1 / 1.28, lambda v: {"rates": times_odds(v)}),
    "band": (
        "calibration",
        1.45,
        1.55,
        lambda v: {"rates": times_odds(np.where(RISKS < 0.2, 1 / v, 1))},
    ),
    "segment": (
        "segment",
        1.45,
        1.58,
        lambda v: {
            "rates": times_odds(np.where(np.arange(ROWS) % 4, 1, v)),
            "by": [pl.Series("shop", np.arange(ROWS) % 4)],
        },
    ),
    "auc": ("ranking", 0.2, 0.26, lambda v: {"rates": less_ranked(v)}),
    "chance": ("calibration", 250, 500, lambda v: {"rates": times_odds(1.55), "n_rows": v}),
}


@pytest.mark.parametrize(("kind", "under", "over", "case"), CASES.values(), ids=CASES)
def test_a_finding_begins_at_its_threshold(model, kind, under, over, case):
    assert kinds(model, **case(under)) == []
    assert kind in kinds(model, **case(over))


def shops(model, before, now, n_rows, seed):
    """The findings on rows drawn from the shares `now`, after 3,000 from `before`."""
    random = np.random.default_rng(seed)
    seen, codes = np.unique(random.choice(len(before), 3000, p=before), return_inverse=True)
    distribution = summarise(codes.astype(float), None, len(seen))
    feature = Feature("x", "categorical", tuple(map(str, seen)), distribution=distribution)
    drawn = random.choice(len(now), n_rows, p=now)
    codes = np.where(np.isin(drawn, seen), np.searchsorted(seen, drawn), -1.0)
    part = ScoredRows(codes[None], np.full((n_rows, 2), 0.5))
    return review(replace(model, schema=Schema((feature,))), [part], Training()).findings


@pytest.fixture
def leaf(monkeypatch):
    """A model with no test, which suits any categories. Its features' effects are not asked."""
    monkeypatch.setattr("pet.monitoring.features.MAX_RESCORED", 0)
    return pet.learner("c4.4").fit(pl.DataFrame({"x": ["a"] * 4}), ["bad", "good"] * 2).model_


@pytest.mark.parametrize("n_rows", [100, 3000, 30_000])
@pytest.mark.parametrize("skew", [0, 1])
@pytest.mark.parametrize("n_shops", [30, 400, 2000])
def test_many_categories_raise_no_false_alarm(leaf, n_shops, skew, n_rows):
    shares = 1.0 / np.arange(1, n_shops + 1) ** skew
    shares /= shares.sum()
    assert not any(shops(leaf, shares, shares, n_rows, seed) for seed in range(4))


@pytest.mark.parametrize(
    ("n_shops", "moved", "count"), [(10, 0.07, 0), (10, 0.15, 1), (400, 0.3, 1)]
)
def test_a_shift_that_is_spread_over_categories_is_found(leaf, n_shops, moved, count):
    before = np.full(n_shops, 1 / n_shops)
    now = before * (1 + 2 * moved * (-1) ** np.arange(n_shops))
    assert len(shops(leaf, before, now, 3000, 0)) == count
