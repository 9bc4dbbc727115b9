"""Generated tables."""

import numpy as np
import polars as pl
from scipy.special import expit

COSTS = {"approve": {"good": 0, "bad": 5}, "decline": {"good": 1, "bad": 0}}
ROW = {"age": 41, "income": 52000.5, "region": "north", "amount": 1200}


def loans(n_rows, seed=0, with_truth=False):
    random = np.random.default_rng(seed)
    age = random.integers(18, 80, n_rows)
    income = np.round(random.lognormal(10.6, 0.5, n_rows), 2)
    region = random.choice(["north", "south", "east", "Côte"], n_rows)
    truth = expit(
        -0.8 - 0.04 * (age - 45) - 1.6 * np.log(income / 40000) + 1.2 * (region == "south")
    )
    table = pl.DataFrame(
        {
            "age": age,
            "income": pl.Series(np.where(random.random(n_rows) < 0.05, np.nan, income)).fill_nan(
                None
            ),
            "region": region,
            "amount": random.integers(1, 200, n_rows) * 50,
            "outcome": np.where(random.random(n_rows) < truth, "bad", "good"),
        }
    )
    return (table, truth) if with_truth else table


def mixed(seed, n_rows=120, n_classes=2, gaps=0.1):
    """Few and many distinct values, categories and missing values, with a little signal."""
    random = np.random.default_rng(seed)
    codes = np.column_stack(
        [
            random.integers(6, size=n_rows),
            random.normal(size=n_rows),
            random.integers(3, size=n_rows),
            random.integers(7, size=n_rows),
            np.round(random.exponential(size=n_rows), 1),
        ]
    )
    score = codes @ random.normal(size=5) / 2 + random.normal(size=n_rows)
    labels = np.argsort(np.argsort(score)) * n_classes // n_rows
    codes[random.random(codes.shape) < gaps] = np.nan
    frame = pl.DataFrame(codes, schema=list("abcde")).fill_nan(None)
    return frame.with_columns(pl.format("k{}", pl.col(n).cast(int)).alias(n) for n in "cd"), labels


def sales(n_rows, seed=0, n_classes=2):
    """A ratio, a weekday and a wide category decide the class: work for a correction."""
    random = np.random.default_rng(seed)
    price, day = random.lognormal(4, 1.5, n_rows), random.integers(19_000, 19_700, n_rows)
    markup, shop = random.normal(0, 0.2, n_rows), random.integers(80, size=n_rows)
    score = 8 * markup + 1.5 * (day % 7 < 2) + np.sin(shop) + random.logistic(size=n_rows)
    frame = pl.DataFrame(
        {
            "paid": price * np.exp(markup),
            "price": price,
            "sold": pl.Series(day, dtype=pl.Int32).cast(pl.Date),
            "shop": [f"s{number}" for number in shop],
            "age": np.where(random.random(n_rows) < 0.1, np.nan, random.integers(18, 80, n_rows)),
        }
    )
    return frame.fill_nan(None), np.argsort(np.argsort(score)) * n_classes // n_rows
