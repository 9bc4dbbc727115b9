"""A simulated lender, whose true probabilities are known, runs the loop of docs/outcomes.md.

    python -m benchmarks.lender [--seeds 20] [--months 24] [--worlds calm shifting] [--json]

Declined applicants get no outcome, bad outcomes come first, a fifth of offers are not taken up,
some requests are retried, and each challenger is tried on the month's applicants with the log on.
"""

import argparse
import io
import json
import os
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
import time_machine
from scipy.special import expit

import registry
from pet_cli.main import main as pet_main

COSTS = {"approve": {"good": 0, "bad": 3}, "decline": {"good": 1, "bad": 0}}
START, MONTH = datetime(2024, 1, 1, 12, tzinfo=UTC), timedelta(days=30)
PAST, APPLICANTS, TEST_ROWS = 4000, 2000, 20_000
SHIFT_MONTH = 4
MARGIN = 0.02
FINDING = 3  # the status of `pet monitor`


def applicants(n_rows: int, random: np.random.Generator) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "age": random.integers(18, 80, n_rows),
            "income": random.lognormal(10.6, 0.5, n_rows).round(),
            "debt": random.beta(2, 4, n_rows).round(3),
            "arrears": random.poisson(0.4, n_rows),
            "region": random.choice(["north", "south", "east", "west"], n_rows),
        }
    )


def true_risk(rows: pl.DataFrame, is_shifted: bool) -> np.ndarray:
    """After the shift, the odds of every applicant rise by half, and debt matters twice as much."""
    debt = 2.5 * (pl.col("debt") - 1 / 3)
    logit = (
        -2.2
        - 0.025 * (pl.col("age") - 45)
        - 1.2 * (pl.col("income") / 40_000).log()
        + 0.6 * pl.col("arrears")
        + 0.4 * (pl.col("region") == "south")
        + debt
    )
    if is_shifted:
        logit += np.log(1.5) + debt
    return expit(rows.select(logit).to_series().to_numpy())


def true_cost(given: np.ndarray, risk: np.ndarray) -> float:
    return float(np.where(given <= 0.25, 3 * risk, 1 - risk).mean())


def true_log_loss(given: np.ndarray, risk: np.ndarray) -> float:
    return float(-(risk * np.log(given) + (1 - risk) * np.log1p(-given)).mean())


def pet(line: str) -> tuple[int, str]:
    """A command's status and output."""
    out = io.StringIO()
    with patch("sys.argv", ["pet", *line.split()]), redirect_stdout(out):
        try:
            with redirect_stderr(io.StringIO()):
                pet_main()
        except SystemExit as stop:
            return int(stop.code or 0), out.getvalue()
    return 0, out.getvalue()


def must(line: str) -> None:
    if status := pet(line)[0]:
        raise RuntimeError(f"pet {line} gave the status {status}")


@dataclass
class Run:
    """What happened to one lender. Costs are true expectations for an applicant, month by month."""

    world: str
    seed: int
    statuses: list[int] = field(default_factory=list)  # of `pet monitor`
    refusals: int = 0
    rises: list[float] = field(default_factory=list)  # in true log-loss, at each promotion
    costs: list[float] = field(default_factory=list)  # of the champion
    alone: list[float] = field(default_factory=list)  # of the first model
    best: list[float] = field(default_factory=list)  # of the true probabilities


class Lender:
    def __init__(self, world: str, seed: int) -> None:
        self.run = Run(world, seed)
        self.random = np.random.default_rng(seed)
        self.test = applicants(TEST_ROWS, self.random)
        self.loans: list[pl.DataFrame] = []
        self.is_shifted = False
        past = applicants(PAST, self.random)
        past.with_columns(outcome=self.outcomes(past)).write_parquet("past.parquet")
        Path("costs.json").write_text(json.dumps(COSTS))
        must("train past.parquet --target outcome --name loans --costs costs.json --horizon 90d")
        must("promote loans 1")
        self.first = self.champion = self.answers("loans")

    def answers(self, ref: str) -> np.ndarray:
        return registry.load_model(ref).predict_proba(self.test)[:, 0]

    def outcomes(self, rows: pl.DataFrame) -> np.ndarray:
        is_bad = self.random.random(len(rows)) < true_risk(rows, self.is_shifted)
        return np.where(is_bad, "bad", "good")

    def lend(self, month: int) -> None:
        rows = applicants(APPLICANTS, self.random)
        rows = rows.with_columns(id=pl.format(f"L{month}-{{}}", pl.int_range(APPLICANTS)))
        pl.concat([rows, rows[: APPLICANTS // 20]]).write_parquet("applicants.parquet")
        must("decide loans applicants.parquet --id id -o decisions.parquet")
        is_approved = pl.read_parquet("decisions.parquet")["action"][:APPLICANTS] == "approve"
        outcome = self.outcomes(rows)
        days = np.where(outcome == "bad", self.random.uniform(10, 85, APPLICANTS), 89)
        loans = rows.select("id", outcome=outcome, due=month + days / 30)
        self.loans.append(loans.filter(is_approved, self.random.random(APPLICANTS) > 0.2))
        risk = true_risk(self.test, self.is_shifted)
        self.run.costs.append(true_cost(self.champion, risk))
        self.run.alone.append(true_cost(self.first, risk))
        self.run.best.append(true_cost(risk, risk))

    def challenge(self, command: str) -> None:
        """Make a challenger, try it on this month's applicants, and offer it to the gate."""
        if pet(command)[0]:
            self.run.refusals += 1
            return
        must("decide loans@challenger applicants.parquet --id id -o trial.parquet")
        if pet("promote loans challenger --data recent.parquet")[0]:
            self.run.refusals += 1
            return
        risk = true_risk(self.test, self.is_shifted)
        before = true_log_loss(self.champion, risk)
        self.champion = self.answers("loans")
        self.run.rises.append(true_log_loss(self.champion, risk) / before - 1)

    def review(self, month: int) -> None:
        """The documented loop, at the end of a month."""
        known = pl.concat(self.loans).filter(pl.col("due") <= month + 1)
        known.drop("due").write_parquet("outcomes.parquet")
        status, out = pet("monitor loans --since 165d --outcomes outcomes.parquet --json")
        if status not in (0, FINDING, 4):
            raise RuntimeError(f"pet monitor gave the status {status}")
        self.run.statuses.append(status)
        remedies = {each["remedy"] for each in json.loads(out)["findings"]}
        retrains = month >= 8 and month % 3 == 2
        if retrains or remedies:
            must("log loans --outcomes outcomes.parquet --since 165d -o recent.parquet")
        if retrains:
            period = "--since 435d --until 165d"
            must(f"log loans --outcomes outcomes.parquet {period} -o earlier.parquet")
            self.challenge("train earlier.parquet --like loans --name loans --jobs 1")
        elif remedies:
            self.challenge("recalibrate loans recent.parquet")


def simulate(world: str, seed: int, n_months: int) -> Run:
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        patch.dict(os.environ, PET_HOME=folder, PET_DECISION_LOG=f"{folder}/log"),
        time_machine.travel(START) as clock,
    ):
        lender = Lender(world, seed)
        for month in range(n_months):
            lender.is_shifted = world == "shifting" and month >= SHIFT_MONTH
            lender.lend(month)
            clock.shift(MONTH)
            lender.review(month)
        return lender.run


def summary(runs: list[Run]) -> dict[str, float]:
    rises = np.concatenate([run.rises for run in runs])
    statuses = np.concatenate([run.statuses for run in runs])
    costs, alone, best = (
        np.array([getattr(run, name) for run in runs]) for name in ("costs", "alone", "best")
    )
    found = {
        "runs": len(runs),
        "promotions": len(rises),
        "refusals": sum(run.refusals for run in runs),
        "promotions worse than the margin": int(np.sum(rises > MARGIN)),
        "monitoring runs": len(statuses),
        "with a finding": int(np.sum(statuses == FINDING)),
        "that could not judge": int(np.sum(statuses == 4)),
        "dearest end against never retraining": np.max(costs[:, -1] / alone[:, -1] - 1),
        "mean end against never retraining": np.mean(costs[:, -1] / alone[:, -1] - 1),
    }
    if runs[0].world == "shifting":
        regret = alone - best
        of_shift = regret[:, -1] - regret[:, 0]
        saved = alone - costs
        found["won back at the end"] = saved[:, -1].sum() / of_shift.sum()
        found["won back at the end, least"] = np.min(saved[:, -1] / of_shift)
        found["won back since the shift"] = saved[:, SHIFT_MONTH:].mean() / of_shift.mean()
    return {name: round(float(value), 4) for name, value in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--months", type=int, default=24)
    parser.add_argument("--worlds", nargs="+", default=["calm", "shifting"])
    parser.add_argument("--json", action="store_true", help="print each run too")
    given = parser.parse_args()
    for world in given.worlds:
        runs = []
        for seed in range(given.first_seed, given.first_seed + given.seeds):
            runs.append(simulate(world, seed, given.months))
            if given.json:
                print(json.dumps(asdict(runs[-1])), flush=True)
        print(json.dumps({"world": world} | summary(runs)), flush=True)


if __name__ == "__main__":
    main()
