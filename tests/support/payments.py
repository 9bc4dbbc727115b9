"""Generated payments of 24 numbers and six categories, whose true probabilities are known."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

WIDTHS = {"channel": 4, "device": 12, "country": 50, "trade": 300, "city": 2000, "merchant": 20_000}
SPREADS = (0.3, 0.3, 0.4, 0.4, 0.3, 0.5)  # of their effects on the log-odds
N_NUMBERS = 24


def payments(n_rows: int, seed: int = 0) -> tuple[pl.DataFrame, np.ndarray]:
    """A table with the column `fraud`, which is true of about 7%, and each row's chance of that."""
    random = np.random.default_rng([seed, 1])
    world = np.random.default_rng(2024)
    x = random.standard_normal((N_NUMBERS, n_rows))
    x[1] = 0.6 * x[0] + 0.8 * x[1]
    logit = -3.9 + 0.5 * x[0] - 0.3 * x[1] + 0.6 * np.sin(2 * x[2]) + 0.5 * x[3] * x[4]
    logit += 0.9 * (x[5] > 0.8) * (x[6] < 0.3) + 0.35 * np.abs(x[7]) + 0.4 * np.tanh(x[8] - x[9])
    logit += world.normal(0, 0.12, 6) @ x[10:16]
    columns: dict[str, Any] = {f"x{place}": values.round(3) for place, values in enumerate(x)}
    columns["x0"] = np.exp(3 + x[0]).round(2)
    columns["x7"] = np.where(random.random(n_rows) < 0.1, np.nan, columns["x7"])
    columns["x23"] = random.poisson(2, n_rows)
    for (name, width), spread in zip(WIDTHS.items(), SPREADS, strict=True):
        popularity = np.cumsum(1 / (np.arange(width) + 3))
        codes = np.searchsorted(popularity, random.random(n_rows) * popularity[-1])
        logit += world.normal(0, spread, width)[codes]
        if name == "channel":
            logit += 0.4 * x[16] * (codes == 1)
        columns[name] = pl.Series([f"{name[:2]}{code}" for code in range(width)]).gather(codes)
    truth = expit(logit)
    columns["fraud"] = random.random(n_rows) < truth
    return pl.DataFrame(columns, nan_to_null=True), truth


def write_payments(folder: Path, n_rows: int, rows_a_file: int = 500_000) -> None:
    """Write so many payments into Parquet files."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, start in enumerate(range(0, n_rows, rows_a_file)):
        table, _ = payments(min(rows_a_file, n_rows - start), seed=number)
        table.write_parquet(folder / f"part-{number:04}.parquet", row_group_size=125_000)
