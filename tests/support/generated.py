"""Generated problems whose true probabilities are known."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit

Truth = Callable[[np.ndarray], np.ndarray]

N_FEATURES = 6
PROBLEMS: dict[str, Truth] = {
    "linear": lambda x: expit(x[:, 0] + 0.7 * x[:, 1] - 0.5 * x[:, 2]),
    "steps": lambda x: 0.1 + 0.45 * (x[:, 0] > 0) + 0.3 * (x[:, 1] > 0.5),
    "interaction": lambda x: expit(1.5 * x[:, 0] * x[:, 1] + 0.5 * x[:, 2]),
    "wavy": lambda x: 0.5 + 0.35 * np.sin(2.5 * x[:, 0]),
    "rare": lambda x: expit(-3.5 + x[:, 0] + 0.5 * np.abs(x[:, 1])),
    "weak": lambda x: expit(-1 + 0.25 * x[:, 0] + 0.2 * x[:, 1]),
}


def draw(problem: str, n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Standard normal features, labels, and each row's true probability of class 1."""
    random = np.random.default_rng(seed)
    features = random.normal(size=(n_rows, N_FEATURES))
    truth = PROBLEMS[problem](features)
    return features, (random.random(n_rows) < truth).astype(int), truth


class Problem(NamedTuple):
    """A table of standard normal numbers, perhaps with a category and a text. The truth is given
    the numbers, then the category's effect and the text's, which are hidden from the learner."""

    truth: Truth
    n_numbers: int = N_FEATURES
    n_categories: int = 0
    n_words: int = 0  # in the vocabulary
    length: int = 12  # of a text


# The plausible range's constants were set on the first group, and are measured on the second.
TUNING = {name: Problem(truth) for name, truth in PROBLEMS.items()} | {
    "wide": Problem(lambda x: expit(x[:, :10].sum(1) / 3 + np.abs(x[:, 10]) - 1), 20),
    "shops": Problem(lambda x: expit(x[:, 0] * (x[:, 1] > 0) + 0.6 * x[:, -1] - 1), 5, 30),
    "notes": Problem(lambda x: expit(1.5 * x[:, -1] - 1), 0, n_words=1000),
    "remarks": Problem(lambda x: expit(x[:, 0] + 0.4 * x[:, -1] - 1), 2, n_words=700, length=20),
    "tags": Problem(lambda x: expit(x[:, 0] + 0.7 * x[:, -1]), 3, n_words=100, length=4),
}
HELD_OUT = {
    "ring": Problem(lambda x: expit(2 - 2 * np.hypot(x[:, 0], x[:, 1])), 4),
    "plateau": Problem(lambda x: expit(1.5 * np.tanh(2 * x[:, 0]) + x[:, 1].clip(0) - 1.5), 8),
    "corner": Problem(lambda x: 0.08 + 0.5 * (x[:, :2].min(1) > 0) + 0.15 * expit(2 * x[:, 2])),
    "fading": Problem(lambda x: expit(x @ 0.75 ** np.arange(12) - 2), 12),
    "worst of three": Problem(lambda x: expit(1.2 * x[:, :3].max(1) - 3.5), 10),
    "regions": Problem(lambda x: expit(0.5 * x[:, -1] + 0.4 * x[:, 0] * (1 + x[:, -1])), 4, 12),
    "reviews": Problem(lambda x: expit(2 * x[:, -1] + 1), 0, n_words=2000, length=25),
    "claims": Problem(lambda x: expit(x[:, -1] + np.sin(2 * x[:, 0]) - 1.5), 4, n_words=400),
}


def _texts(
    problem: Problem, n_rows: int, random: np.random.Generator
) -> tuple[list[str], np.ndarray]:
    """Texts of words that follow Zipf's law, and their effects. One word in three has any."""
    fixed = np.random.default_rng(problem.n_words)  # the same for every seed
    letters = fixed.choice(list("abcdefghijklmnopqrstuvwxyz"), (problem.n_words, 6))
    words = np.array(["".join(each) for each in letters])
    effects = fixed.normal(size=len(words)) * (fixed.random(len(words)) < 1 / 3)
    shares = 1 / (np.arange(len(words)) + 5)
    drawn = random.choice(len(words), (n_rows, problem.length), p=shares / shares.sum())
    sums = effects[drawn].sum(axis=1) * np.sqrt(3 / problem.length)
    return [" ".join(each) for each in words[drawn]], sums


def draw_rows(
    problem: Problem, n_rows: int, seed: int
) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
    """A table, labels, and each row's true probability of class 1. Its text is `text`."""
    random = np.random.default_rng(seed)
    causes = list(random.normal(size=(problem.n_numbers, n_rows)))
    columns = {f"x{place}": values for place, values in enumerate(causes)}
    if size := problem.n_categories:
        codes = random.integers(size, size=n_rows)
        columns["category"] = [f"k{code}" for code in codes]
        causes.append(np.random.default_rng(size).normal(size=size)[codes])
    if problem.n_words:
        columns["text"], effects = _texts(problem, n_rows, random)
        causes.append(effects)
    truth = problem.truth(np.column_stack(causes))
    return pl.DataFrame(columns), (random.random(n_rows) < truth).astype(int), truth


def draw_table(n_rows: int, n_columns: int, n_classes: int, seed: int) -> pl.DataFrame:
    """Numbers and, in every fourth column, categories, with a `class` that depends on a few."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(n_rows, n_columns)).round(4)
    weights = np.random.default_rng(0).normal(size=(9, n_classes))  # the same for every seed
    signal = np.column_stack([x[:, :8], x[:, 0] * x[:, 1]]) @ weights
    labels = (signal + random.gumbel(size=signal.shape)).argmax(axis=1)
    table = pl.DataFrame(x, [f"x{place}" for place in range(n_columns)], orient="row")
    return table.with_columns(
        *(pl.format("k{}", (2 * pl.col(c) + 9).cast(int)).alias(c) for c in table.columns[3::4]),
        pl.Series("class", [f"c{label}" for label in labels]),
    )
