"""How often the top reason is that of brute-force Shapley values, and what a row's reasons cost."""

import time
from math import comb

import numpy as np

import pet
from benchmarks.datasets import arguments, load, print_table
from pet.explanations.reasons import find_reasons
from pet.model.correction import Corrector
from pet.model.predictor import Predictor
from pet.scoring.options import parse_options
from pet.scoring.query import Query
from pet.trees.predict.averaging import average
from pet.trees.predict.compiled_forest import compile_forest

TABLES = ("german", "give_me_credit", "adult", "shelter")
METHODS = ("auto", "bag", "tree", "c4.4")
N_FEATURES, N_ROWS, N_BACKGROUND, N_TRAINING = 8, 100, 100, 20_000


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


def over_branches(model: Predictor, matrix: np.ndarray, place: int) -> np.ndarray:
    """Shapley values (rows, features) of the model's probability, with hidden features averaged
    over the branches. The row's own gaps count as hidden."""
    shown, corrector, found = coalitions(len(matrix)), model.corrector, []
    parts: list[Predictor | Corrector] = [model, corrector] if corrector else [model]
    bag, *trees = (
        compile_forest(each.forest, each.schema.n_categories, np.ones(len(each.schema.names), bool))
        for each in parts
    )
    for row in matrix.T:
        rows = np.where(shown, row[:, None], np.nan)
        worth = average(bag, model.probabilities, rows)
        if corrector:
            extended = corrector.extended(rows)
            for at, each in enumerate(corrector.derivation.features, len(matrix)):
                extended[at, ~shown[list(each.sources)].all(axis=0)] = np.nan
            worth = corrector.corrected(worth, average(trees[0], corrector.values, extended))
        found.append(shapley_values(worth[:, place]))
    return np.array(found)


def over_background(
    model: Predictor, matrix: np.ndarray, place: int, background: np.ndarray
) -> np.ndarray:
    """Interventional Shapley values: hidden features take the values of each background row."""
    shown, found = coalitions(len(matrix))[:, :, None], []
    for row in matrix.T:
        rows = np.where(shown, row[:, None, None], background[:, None]).reshape(len(row), -1)
        worth = model.estimate(rows)[0][:, place].reshape(shown.shape[1], -1)
        found.append(shapley_values(worth.mean(axis=1)))
    return np.array(found)


def encoded(model: Predictor, rows: object) -> np.ndarray:
    return Query(model, parse_options("score", {})).read(rows).encoded.matrix


def agreement(model: Predictor, matrix: np.ndarray, place: int, exact: np.ndarray) -> float:
    """The share of rows whose top reason has the largest of the `exact` values."""
    top = find_reasons(model, matrix, model.estimate(matrix)[0], place, 1, None).features[:, 0]
    return float(np.mean(top == np.abs(exact).argmax(axis=1)))


def milliseconds_a_row(model: Predictor, matrix: np.ndarray) -> float:
    raw = model.estimate(matrix)[0]
    find_reasons(model, matrix[:, :1], raw[:1], 0, 3, None)
    start = time.process_time()
    find_reasons(model, matrix, raw, 0, 3, None)
    return 1000 * (time.process_time() - start) / len(raw)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--tables", nargs="+", default=TABLES)
    given, rows, times = parser.parse_args(), [], []
    for name in given.tables:
        train, test = load(given.data, name).split()
        few = train.take(np.arange(min(len(train.labels), N_TRAINING)))
        rows.append([name])
        for method in METHODS:
            model = pet.learner(method).fit(few.features[:, :N_FEATURES], few.labels).model_
            place, matrix = int(np.argmin(model.frequencies)), encoded(model, test.features[:2000])
            matrix = matrix[:, ~np.isnan(matrix).any(axis=0)][:, :N_ROWS]
            background = encoded(model, few.features[:N_BACKGROUND])
            games = (
                over_branches(model, matrix, place),
                over_background(model, matrix, place, background),
            )
            rows[-1].append(" / ".join(f"{agreement(model, matrix, place, g):.0%}" for g in games))
        model = pet.learner().fit(train.features, train.labels).model_
        cost = milliseconds_a_row(model, encoded(model, test.features[:1000]))
        times.append([name, f"{cost:.2f}"])
    print_table("Top reason matched: over branches / interventional", ["", *METHODS], rows)
    print_table("The default model on all columns", ["", "ms a row"], times)


if __name__ == "__main__":
    main()
