"""The population stability index of the score and of each feature, against training."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.stats import chi2

from pet.evaluation.assessment import Assessment
from pet.evaluation.verdict import LEVEL, percentages, shared_level
from pet.monitoring.findings import MIN_ODDS, critical, odds_apart, surprise
from pet.monitoring.measures import measures_of
from pet.monitoring.shifts import GAP, LOW, ODD, bins_of, shifts_of, training_shares
from pet.reference import Reference
from pet.statistics import effective_rows, equal_bands, largest_first
from pet.tables.schema import Feature

MODERATE = 0.1  # the customary limits
LARGE = 0.25
N_BANDS = 10
MAX_CATEGORIES = 20  # more are pooled into this many bands, by their frequency
MIN_ROWS = 5  # in training; a rarer category is pooled with the unseen ones

Reading = Literal[
    "stable", "moderate shift", "large shift", "too few rows", "moves with time", "may be the refit"
]


@dataclass(frozen=True)
class Stability:
    """A feature's or a score's index. Sampling alone may take it as high as `by_chance`, and a
    shift must exceed that. `where` tells the largest change in words."""

    name: str
    psi: float
    by_chance: float
    reading: Reading
    where: str

    @property
    def has_shifted(self) -> bool:
        return self.reading in ("moderate shift", "large shift")


def _evidence(found: Assessment) -> float:
    """The number of plain rows that these are worth."""
    sample = found.sample
    if sample.groups is None:
        return float(sample.weights.sum())
    return effective_rows(np.bincount(sample.groups, sample.weights))


def _index(now: np.ndarray, before: np.ndarray, n_tests: int) -> tuple[float, float, Reading]:
    """From the plain rows in each band: the index, what chance gives, and how to read them."""
    is_used = now + before > 0
    # Half a row keeps an empty band finite. It is the same share of both, so it adds no shift.
    padding = 0.5 / min(now.sum(), before.sum())
    new, old = (
        (counts[is_used] / counts.sum() + padding) / (1 + padding * is_used.sum())
        for counts in (now, before)
    )
    psi = float(np.sum((new - old) * np.log(new / old)))
    limit = chi2.ppf(shared_level(n_tests), max(is_used.sum() - 1, 1))
    by_chance = float(limit * (1 / now.sum() + 1 / before.sum()))
    if psi >= max(MODERATE, by_chance):
        return psi, by_chance, "large shift" if psi >= LARGE else "moderate shift"
    return psi, by_chance, "stable" if by_chance < MODERATE else "too few rows"


def _bands(feature: Feature, trained: np.ndarray) -> np.ndarray:
    """The band of each of a feature's bins, from their rows in training. Gaps have their own."""
    bands = np.arange(len(trained))
    known = trained[:LOW]
    if not feature.is_categorical and len(known):
        if len(known) > N_BANDS:
            bands[:LOW] = equal_bands(bands[:LOW], known, N_BANDS)
        bands[LOW] = 0
        bands[ODD] = bands[LOW - 1]
    elif len(known) > MAX_CATEGORIES:
        ranks = np.argsort(largest_first(known))
        pooled = equal_bands(ranks, known, MAX_CATEGORIES)
        bands[:LOW] = np.where(known < MIN_ROWS, bands[ODD], pooled)
    return bands


def _of_measure(feature: Feature, counts: np.ndarray, n_tests: int) -> Stability:
    assert feature.distribution
    trained = training_shares(feature) * feature.distribution.rows
    bands = _bands(feature, trained)
    psi, by_chance, reading = _index(
        np.bincount(bands, counts), np.bincount(bands, trained), n_tests
    )
    shift = max(shifts_of(feature, counts))
    where = shift.words
    gaps = counts[GAP] / counts.sum()
    if abs(gaps - feature.distribution.missing) > shift.size:
        shares = percentages(gaps, feature.distribution.missing)
        where = "{} are missing, against {} in training".format(*shares)
    elif (odd := counts[LOW:GAP].sum() / counts.sum()) > shift.size:
        where = f"{percentages(odd)[0]} are unlike any value in training"
    if feature.is_date:
        reading = "moves with time"
    return Stability(feature.name, psi, by_chance, reading, where)


def feature_stability(everyone: Assessment) -> list[Stability]:
    """Each feature whose distribution was stored, the most shifted first. A text has the index of
    its length or of its share of known words, whichever is greater."""
    schema = everyone.model.schema
    measures = [measures_of(schema, place) for place in range(len(schema.features))]
    features = {row: each for own in measures for row, each in own.items()}
    weights = everyone.weights * (_evidence(everyone) / everyone.weights.sum())
    counts = {row: np.zeros(len(training_shares(each))) for row, each in features.items()}

    def count(block: np.ndarray, at: slice) -> None:
        for row, each in features.items():
            counts[row] += np.bincount(bins_of(each, block[row]), weights[at], len(counts[row]))

    everyone.matrix.each(count)
    found = []
    for own in filter(None, measures):
        indexes = (_of_measure(each, counts[row], len(features)) for row, each in own.items())
        found.append(max(indexes, key=lambda each: each.psi))
    return sorted(found, key=lambda each: (not each.has_shifted, -each.psi))


def score_stability(
    everyone: Assessment, reference: Reference, place: int, is_refitted: bool = False
) -> Stability:
    """A class's probability, in the deciles of the `reference`.

    If the model `is_refitted` since, that alone can reshape the scores and give a large index. It
    leaves their mean, so a shift then counts only if the mean has moved too.
    """
    name = everyone.model.classes[place]
    quantiles = np.array(reference.quantiles[name])
    steps = len(quantiles) - 1
    edges = np.unique(quantiles[steps // N_BANDS : -1 : steps // N_BANDS])
    # Rows that tie at an edge reach as far as the last quantile that equals it.
    reached = (np.searchsorted(quantiles, edges, "right") - 1) / steps
    before = np.diff(reached, prepend=0, append=1) * reference.rows
    scores = everyone.probabilities[:, place]
    now = np.bincount(np.searchsorted(edges, scores), everyone.weights, len(before))
    now *= _evidence(everyone) / now.sum()
    mean = everyone.sample.mean(scores)
    usual = reference.means[name]
    where = "it averages {}, against {}".format(*percentages(mean, usual))
    found = Stability(name, *_index(now, before, 1), where)
    is_beyond_chance = surprise(mean, now.sum(), usual, reference.rows) > critical(1 - LEVEL)
    has_moved = is_beyond_chance and odds_apart(mean, usual) >= MIN_ODDS
    if is_refitted and found.has_shifted and not has_moved:
        return replace(found, reading="may be the refit")
    return found
