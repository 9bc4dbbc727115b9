"""How often monitoring raises a false alarm, and whether it finds what did change.

    python -m benchmarks.monitoring [--bank bank.parquet]

The rows are generated loans. Each model is trained afresh. The decisions span twice the horizon.
Declines and a fifth of the offers never have an outcome, and only bad ones come before it is due.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

import pet
from pet.evaluation.assessment import assess, reference_of
from pet.monitoring.review import Review, Training, review
from pet.monitoring.sources import score
from pet.monitoring.tally import ScoredRows
from pet.scoring.model import CostMatrix, Model
from pet.tables.training_set import encode_labels

COSTS = {"approve": {"good": 0, "bad": 4}, "decline": {"good": 1, "bad": 0}}
HORIZON = timedelta(days=90)
TRAINING_ROWS = 1000, 5000, 20_000
RUNS = {200: 20, 20_000: 10}  # for each model


def loans(n_rows: int, random: np.random.Generator, risk: float = 1.0) -> pl.DataFrame:
    age, amount = random.integers(18, 80, n_rows), random.lognormal(8, 0.8, n_rows).round()
    income, region = random.lognormal(10.6, 0.5, n_rows).round(), random.integers(0, 8, n_rows)
    odds = -2.6 - 0.03 * (age - 45) - 1.2 * np.log(income / 4e4) + 0.5 * np.log(amount / 3e3)
    is_bad = random.random(n_rows) < risk * expit(odds + 0.7 * (region == 2))
    income[random.random(n_rows) < 0.05] = np.nan
    columns = {"age": age, "amount": amount, "income": income}
    columns |= {f"noise{n}": random.normal(size=n_rows) for n in range(4)}
    return pl.DataFrame(columns, nan_to_null=True).with_columns(
        region=pl.Series(list("ABCDEFGH")).gather(region),
        outcome=pl.Series(["good", "bad"]).gather(is_bad.astype(int)),
    )


def trained(table: pl.DataFrame, target: str, costs: CostMatrix | None) -> tuple[Model, Training]:
    """As `pet train` does: measure on a held-out fifth, then fit on all the rows."""

    def fit(rows: pl.DataFrame) -> Model:
        return pet.learner("auto").fit(rows.drop(target), rows[target]).model_

    table = table.sample(fraction=1, shuffle=True, seed=0)
    held, rest = table[: len(table) // 5], table[len(table) // 5 :]
    found, model = assess(fit(rest), "holdout", held, held[target]), fit(table)
    model = model.with_policy(costs) if costs else model
    return model, Training(reference_of(model, found), found.metrics())


def scored(model: Model, rows: pl.DataFrame, target: str) -> ScoredRows:
    return replace(score(model, rows), labels=encode_labels(rows[target], model.classes))


Draw = Callable[[int, np.random.Generator], pl.DataFrame]
CHANGES: dict[str, tuple[Draw, str]] = {
    "a feed gone blank": (lambda n, r: loans(n, r).with_columns(income=None), "income"),
    "amounts times 100": (lambda n, r: loans(n, r).with_columns(pl.col("amount") * 100), "amount"),
    "a doubled base rate": (lambda n, r: loans(n, r, risk=2), "bad"),
}


def monitored(fitted: tuple[Model, Training], draw: Draw, n_rows: int, seed: list[int]) -> Review:
    model, training = fitted
    random = np.random.default_rng(seed)
    rows = draw(n_rows, random)
    part = scored(model, rows, "outcome")
    assert part.labels is not None
    assert part.actions is not None
    horizons_ago = 2 * random.random(n_rows)
    times = 1000 * (datetime.now(UTC).timestamp() - horizons_ago * HORIZON.total_seconds())
    is_lent = (part.actions == "approve").to_numpy() & (random.random(n_rows) < 0.8)
    has_come = (horizons_ago > 1) | (rows["outcome"] == "bad").to_numpy()
    labels = np.where(is_lent & has_come, part.labels, -1)
    return review(model, [replace(part, times=times, labels=labels)], training, HORIZON)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=9)
    parser.add_argument("--bank", type=Path, help="the bank marketing table, in time order")
    given = parser.parse_args()
    models = [
        trained(loans(TRAINING_ROWS[n % 3], np.random.default_rng(n)), "outcome", COSTS)
        for n in range(given.models)
    ]
    for name, (draw, subject) in CHANGES.items():
        for n_rows in RUNS:
            runs = [monitored(each, draw, n_rows, [1, n]) for n, each in enumerate(models)]
            hits = sum(any(f.subject == subject for f in run.findings) for run in runs)
            print(f"{name}, {n_rows:,} rows: found in {hits} of {len(runs)} runs", flush=True)
    if given.bank:
        bank = pl.read_parquet(given.bank)
        model, training = trained(bank[: (cut := len(bank) * 4 // 5)], "class", None)
        for finding in review(model, [scored(model, bank[cut:], "class")], training).findings:
            print(f"bank's last fifth: {finding.sentence}", flush=True)
    for n_rows, repeats in RUNS.items():
        found = [
            monitored(each, loans, n_rows, [2, n, n_rows, repeat]).findings
            for n, each in enumerate(models)
            for repeat in range(repeats)
        ]
        alarms = list(filter(None, found))
        print(f"no change, {n_rows:,} rows: findings in {len(alarms)} of {len(found)} runs")
        for findings in alarms:
            print(f"  {findings[0].sentence}", flush=True)


if __name__ == "__main__":
    main()
