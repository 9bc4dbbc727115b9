"""`pet demo`: a model's whole life, on made-up loans in a store of its own."""

import json
import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stderr, suppress
from io import StringIO
from pathlib import Path

from typer import Context

from pet.errors import PetError
from pet_cli.commands.serve import DEFAULT_PORT, LOCAL_HOST, Port, chosen_port
from pet_cli.console import tell

INTERRUPTED = 130  # the status that Typer makes of Ctrl-C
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


def _tell_requests(port: int) -> None:
    key = ' -H "Authorization: Bearer ${PET_API_KEYS%%,*}"' if os.getenv("PET_API_KEYS") else ""
    url = f"http://{LOCAL_HOST}:{port}/v1/models/loans"
    rows = [{"age": 62, "income": 90_000}, {"age": 24, "income": 18_000}]
    bodies = {
        "score": {"rows": rows[:1]},
        "rank": {"rows": rows, "class": "bad"},
        "leaves": {"rows": rows[:1]},
        "decide": {"rows": rows[:1], "evidence": True},
    }
    tell(f"\n# Try these in another terminal. Ctrl-C here stops the service.\n\ncurl -s{key} {url}")
    for route, body in bodies.items():
        data = shlex.quote(json.dumps(body))
        tell(f"\ncurl -s{key} {url}/{route} -H 'Content-Type: application/json' -d {data}")
    tell(f"\nThe model's report is at {url}/report\n")


def demo(context: Context, port: Port = None) -> None:
    """Show a model's life from training to audit, then serve it and print requests to try.

    Args:
        port: Default: PET_PORT, or 8000 if free.
    """
    from service.server import free_port, run

    asked = chosen_port(port)
    commands = context.find_root().command
    with _scratch():
        _write_files()
        for title, lines in STEPS.items():
            tell(f"\n# {title}")
            for line in lines:
                tell(f"$ pet {line}")
                with redirect_stderr(StringIO()):  # remarks would bury the results
                    status = commands.main(line.split(), "pet", standalone_mode=False)
                if status == INTERRUPTED:
                    raise KeyboardInterrupt
        try:
            taken = free_port(LOCAL_HOST, DEFAULT_PORT if asked is None else asked)
        except PetError:
            if asked is not None:
                raise
            taken = free_port(LOCAL_HOST, 0)
        with suppress(KeyboardInterrupt):
            run(LOCAL_HOST, taken, when_listening=lambda: _tell_requests(taken))
