"""The demo's tour of what comes after promotion, on made-up loans in a store of its own."""

import json
import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stderr
from io import StringIO
from pathlib import Path
from typing import Any

from pet_cli.console import tell

COSTS = {"approve": {"good": 0, "bad": 3000}, "decline": {"good": 900, "bad": 0}}
STEPS = {
    "Train on last year's loans, with costs, and promote.": (
        "train past.csv --target outcome --name loans --costs costs.json",
        "promote loans 1",
    ),
    "Decide on this year's applications, with the decision log on.": (
        "decide loans applications.csv --id id -o decisions.csv",
    ),
    "The outcomes arrive, and defaults have doubled. Monitoring finds that.": (
        "monitor loans --outcomes outcomes.csv",
    ),
    "Recalibrate on the log, try that on a tenth of the traffic, and promote it.": (
        "log loans --outcomes outcomes.csv -o labelled.parquet",
        "recalibrate loans labelled.parquet",
        "canary loans 2 --share 10%",
        "promote loans 2 --data labelled.parquet",
    ),
    "What did we tell applicant 3007, and why?": ("audit loans 3007",),
}


def _write_files() -> None:
    import numpy as np
    import polars as pl

    random = np.random.default_rng(0)
    n = 3000
    age = random.integers(18, 80, 2 * n)
    income = random.lognormal(10.6, 0.5, 2 * n).round()
    odds = np.exp(-2.4 - 0.04 * (age - 45)) * (40_000 / income) ** 1.6 * np.repeat([1, 2.6], n)
    outcome = np.where(random.random(2 * n) < odds / (1 + odds), "bad", "good")
    loans = pl.DataFrame({"id": range(2 * n), "age": age, "income": income, "outcome": outcome})
    loans[:n].drop("id").write_csv("past.csv")
    loans[n:].drop("outcome").write_csv("applications.csv")
    loans[n:].select("id", "outcome").write_csv("outcomes.csv")
    Path("costs.json").write_text(json.dumps(COSTS))


@contextmanager
def _scratch() -> Iterator[None]:
    """A folder, a store and a log that are not the user's, and are gone afterwards."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
            os.environ.pop(name, None)
        os.environ.update(PET_HOME=f"{folder}/home", PET_DECISION_LOG=f"{folder}/log")
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)


def show_loop(commands: Any) -> None:
    """Run the steps with `commands`, the group of all of `pet`'s, and print their results."""
    with _scratch():
        _write_files()
        for title, lines in STEPS.items():
            tell(f"\n# {title}")
            for line in lines:
                tell(f"$ pet {line}")
                with redirect_stderr(StringIO()):  # remarks would bury the results
                    commands.main(shlex.split(line), "pet", standalone_mode=False)
