"""How much each feature matters to a model, and how the probability moves with it."""

from dataclasses import dataclass

import numpy as np

from pet.evaluation.assessment import Assessment
from pet.metrics import half_brier
from pet.model.correction import by_class
from pet.scoring.model import Model
from pet.statistics import largest_first
from pet.trees.pruning import split_gains

MAX_FEATURES = 20
MAX_ROWS = 2000
MAX_CATEGORIES = 10
N_ROWS = 250
QUANTILES = np.linspace(0.02, 0.98, 15)
TAILS = 0.001, 0.005, 0.01, 0.99, 0.995, 0.999  # for a feature that nearly always has one value
MIN_VALUES = 4


def _shares(gains: np.ndarray) -> np.ndarray:
    return gains / max(gains.sum(), 1e-300)


def by_gain(model: Model) -> dict[str, float]:
    """Each feature's share of what the splits gained in training, largest first. The bag and its
    correction's trees count alike."""
    forest = model.forest
    names = model.schema.names
    shares = _shares(np.bincount(forest.feature, split_gains(forest), len(names)))
    if corrector := model.corrector:
        trees = corrector.forest
        values = corrector.values
        moved = trees.weight * np.linalg.norm(values - values[trees.parent], axis=1) ** 2
        gains = np.bincount(
            trees.feature, trees.sum_over_children(moved), len(corrector.schema.names)
        )
        shares = (shares + _shares(corrector.derivation.credited(gains))) / 2
    return {names[f]: shares[f] for f in largest_first(shares)}


def with_linear_term(model: Model, matrix: np.ndarray) -> dict[str, float]:
    """`by_gain`, in which the linear term has its share of how the log-odds vary over some rows."""
    gains = by_gain(model)
    corrector = model.corrector
    if corrector is None or corrector.linear is None:
        return gains
    amounts = by_class(corrector.linear.amounts(corrector.layout, matrix, True).swapaxes(1, 2))
    of_splits = np.log(model.estimate(matrix)[0]) - amounts.sum(axis=0)
    parts = np.concatenate([[of_splits], amounts])
    variances = (parts - parts.mean(axis=2, keepdims=True)).var(axis=1).sum(axis=1)
    names = model.schema.names
    shares = _shares(variances[0] * _shares(np.array([gains[n] for n in names])) + variances[1:])
    return {names[f]: shares[f] for f in largest_first(shares)}


def by_shuffling(assessment: Assessment) -> dict[str, float]:
    """The rise in half-Brier on unseen rows when a feature's values are shuffled among them.
    Unlike gain, this gives no credit for fitting noise."""
    model = assessment.model
    random = np.random.default_rng(0)
    rows, weights = assessment.drawn(MAX_ROWS)
    labels = assessment.labels[rows]
    before = half_brier(assessment.probabilities[rows], labels, weights)
    rises = {}
    for name in list(with_linear_term(model, assessment.matrix.whole[:, rows]))[:MAX_FEATURES]:
        matrix = assessment.matrix.whole[:, rows]
        place = model.schema.names.index(name)
        own = np.r_[place, model.schema.measure_rows.get(place, slice(0))]
        matrix[own] = matrix[own][:, random.permutation(len(rows))]
        after = half_brier(model.estimate(matrix)[1], labels, weights)
        rises[name] = after - before
    return dict(sorted(rises.items(), key=lambda entry: -entry[1]))


@dataclass(frozen=True)
class Effect:
    """The mean probabilities of some rows, with one feature set to each of `values` in turn."""

    place: int  # among the features
    values: np.ndarray  # encoded; the last is NaN if the feature may be missing
    probabilities: np.ndarray  # (values, classes)


def _grid(values: np.ndarray, weights: np.ndarray, is_categorical: bool) -> np.ndarray:
    """The commonest categories, or values that occur across the range of most rows."""
    known = (weights > 0) & (values >= 0 if is_categorical else ~np.isnan(values))
    distinct, places = np.unique(values[known], return_inverse=True)
    sizes = np.bincount(places, weights[known])
    if is_categorical:
        return distinct[largest_first(sizes)[:MAX_CATEGORIES]]
    if len(distinct) <= 2:
        return distinct
    for quantiles in QUANTILES, np.append(QUANTILES, TAILS):
        places = np.searchsorted(np.cumsum(sizes), quantiles * sizes.sum())
        if len(set(places)) >= MIN_VALUES:
            break
    return distinct[np.unique(places)]


def effect_of(assessment: Assessment, place: int) -> Effect | None:
    """A feature's partial dependence; None for a text, or if the rows give it no two values."""
    model = assessment.model
    values = assessment.matrix.whole[place]
    feature = model.schema.features[place]
    grid = _grid(values, assessment.weights, feature.is_categorical)
    if feature.has_missing:
        grid = np.append(grid, np.nan)
    if len(grid) < 2 or feature.is_text:
        return None
    rows, weights = assessment.drawn(N_ROWS)
    matrix = np.tile(assessment.matrix.whole.take(rows, axis=1), len(grid))
    matrix[place] = np.repeat(grid, len(rows))
    found = model.estimate(matrix)[1].reshape(len(grid), len(rows), -1)
    return Effect(place, grid, np.average(found, axis=1, weights=weights))
