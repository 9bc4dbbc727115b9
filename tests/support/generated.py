"""Generated problems whose true probabilities are known."""

from collections.abc import Callable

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
