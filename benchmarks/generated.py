"""Generated problems whose true probabilities are known."""

from collections.abc import Callable

import numpy as np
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
