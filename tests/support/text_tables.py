"""A small table whose class depends on a note, a list of tags and a number."""

import numpy as np
import polars as pl
from scipy.special import expit

FILLERS = [f"word{n}" for n in range(40)]
EFFECTS = {"broken": 2.0, "late": 1.0, "fine": -2.0, "urgent": 1.0, "new": -1.0}


def claims(n_rows, seed=0):
    """The features and the labels. One note and one list of tags in twenty are missing."""
    random = np.random.default_rng(seed)
    rows, risks = [], []
    for age in random.integers(20, 70, n_rows).tolist():
        words = random.choice([*FILLERS, *["broken", "late", "fine"] * 2], random.integers(5, 25))
        tags = random.choice(["urgent", "repeat", "online", "new"], 2, replace=False)
        note, listed = (own.tolist() * (random.random() > 0.05) for own in (words, tags))
        rows.append({"note": " ".join(note) or None, "age": age, "tags": ", ".join(listed) or None})
        risks.append(sum(EFFECTS.get(word, 0) for word in {*note, *listed}) + (age - 60) / 20)
    return pl.DataFrame(rows), np.where(random.random(n_rows) < expit(risks), "bad", "good")
