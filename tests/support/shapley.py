"""Shapley values by brute force."""

from math import comb

import numpy as np

from pet.explanations.reasons import Scored, find_reasons
from pet.model.correction import Corrector
from pet.model.predictor import Predictor
from pet.scoring.options import parse_options
from pet.scoring.query import Query
from pet.trees.predict.averaging import average
from pet.trees.predict.compiled_forest import compile_forest


def coalitions(n_features: int) -> np.ndarray:
    """(features, coalitions): whether each feature is shown."""
    return (np.arange(2**n_features) >> np.arange(n_features)[:, None] & 1).astype(bool)


def shapley_values(worth: np.ndarray) -> np.ndarray:
    """By the definition, from the worth of each of `coalitions`."""
    n = len(worth).bit_length() - 1
    shown = coalitions(n)
    weights = np.array([1 / (n * comb(n - 1, size)) for size in range(n)])
    return np.array(
        [weights[shown.sum(axis=0)[~own]] @ (worth[own] - worth[~own]) for own in shown]
    )


def _shown_rows(model: Predictor) -> np.ndarray:
    """`coalitions` for each row of a matrix: a text's measures go with it."""
    n_features = len(model.schema.features)
    owners = list(range(n_features))
    for place, rows in model.schema.measure_rows.items():
        owners += [place] * (rows.stop - rows.start)
    return coalitions(n_features)[owners]


def over_branches(model: Predictor, matrix: np.ndarray, place: int) -> np.ndarray:
    """Shapley values (rows, features) of the model's probability, with hidden features averaged
    over the branches and left out of the linear term. To trees, the row's own gaps are hidden."""
    shown, corrector, found = coalitions(len(model.schema.features)), model.corrector, []
    parts: list[Predictor | Corrector] = [model, corrector] if corrector else [model]
    bag, *trees = (
        compile_forest(each.forest, each.schema.n_categories, np.ones(len(each.schema.names), bool))
        for each in parts
    )
    for row in matrix.T:
        rows = np.where(shown, row[: len(shown), None], np.nan)
        worth = average(bag, model.probabilities, rows)
        if corrector:
            extended = corrector.extended(rows)
            for at, each in enumerate(corrector.derivation.features, len(shown)):
                extended[at, ~shown[list(each.sources)].all(axis=0)] = np.nan
            shifts = average(trees[0], corrector.values, extended)
            if corrector.linear:
                amounts = corrector.linear.amounts(corrector.layout, row[:, None], apart=True)
                shifts += shown.T @ amounts[:, :, 0]
            worth = corrector.corrected(worth, shifts)
        found.append(shapley_values(worth[:, place]))
    return np.array(found)


def over_background(
    model: Predictor, matrix: np.ndarray, place: int, background: np.ndarray
) -> np.ndarray:
    """Interventional Shapley values: hidden features take the values of each background row."""
    shown, found = _shown_rows(model)[:, :, None], []
    for row in matrix.T:
        rows = np.where(shown, row[:, None, None], background[:, None]).reshape(len(row), -1)
        worth = model.estimate(rows)[0][:, place].reshape(shown.shape[1], -1)
        found.append(shapley_values(worth.mean(axis=1)))
    return np.array(found)


def encoded(model: Predictor, rows: object) -> np.ndarray:
    return Query(model, parse_options("score", {})).read(rows).encoded.matrix


def scored(model: Predictor, matrix: np.ndarray) -> Scored:
    """A matrix with its probabilities, and without its texts' cells."""
    cells: list[str | None] = [None] * matrix.shape[1]
    texts = dict.fromkeys(model.schema.text_places, cells)
    return Scored(matrix, texts, *model.estimate(matrix))


def agreement(model: Predictor, matrix: np.ndarray, place: int, exact: np.ndarray) -> float:
    """The share of rows whose top reason has the largest of the `exact` values."""
    top = find_reasons(model, scored(model, matrix), place, 1, None).features[:, 0]
    return float(np.mean(top == np.abs(exact).argmax(axis=1)))
