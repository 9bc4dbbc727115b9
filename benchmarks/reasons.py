"""How often the top reason is that of brute-force Shapley values, and what a row's reasons cost."""

import time

import numpy as np

import pet
from benchmarks.command_line import arguments, print_table
from pet.explanations.reasons import find_reasons
from pet.model.predictor import Predictor
from tests.support.datasets import load
from tests.support.shapley import agreement, encoded, over_background, over_branches, scored

TABLES = ("german", "give_me_credit", "adult", "shelter")
METHODS = ("auto", "bag", "tree", "c4.4")
N_FEATURES, N_ROWS, N_BACKGROUND, N_TRAINING = 8, 100, 100, 20_000


def milliseconds_a_row(model: Predictor, matrix: np.ndarray) -> float:
    rows = scored(model, matrix)
    find_reasons(model, scored(model, matrix[:, :1]), 0, 3, None)
    start = time.process_time()
    find_reasons(model, rows, 0, 3, None)
    return 1000 * (time.process_time() - start) / len(rows.raw)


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
