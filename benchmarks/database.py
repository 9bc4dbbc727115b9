"""Rows from PostgreSQL, scored and written back, against COPY out and in plus scoring.

It starts its own server. The floor copies the table out, scores rows that are in memory, and copies
their results in, all in a warm process. `registry.score` is timed warm too, and `pet score` from
its start.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

import psycopg2

import pet
import registry
from benchmarks.command_line import print_table
from pet.sources.sinks import Sinks
from tests.support.data_servers import execute, postgres_server
from tests.support.payments import payments
from tests.support.processes import HOST, OFFLINE, PEAK_MEMORY, PET

REF = "payments@v1"


def seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def copy(address: str, statement: str, file: Any) -> None:
    with closing(psycopg2.connect(address)) as connection, connection.cursor() as cursor:
        cursor.copy_expert(statement, file, 2**16)
        connection.commit()


def measure(address: str, model: pet.Model, n_rows: int) -> dict[str, str]:
    rows = payments(n_rows, seed=1)[0].drop("fraud").with_row_index("payment")
    source = pet.Database(address, "payments")
    with Sinks() as sinks:
        sinks.table(source, [])(rows)
    execute(address, "vacuum analyze payments")

    ours = seconds(lambda: registry.score(REF, source, address, into="scores", keep=["payment"]))
    assert execute(address, "select count(distinct payment) from scores") == [(n_rows,)]
    results = io.BytesIO()
    copy(address, "copy scores to stdout (format csv)", results)
    results.seek(0)
    execute(address, "truncate scores")

    with tempfile.TemporaryFile() as file:
        out = seconds(lambda: copy(address, "copy payments to stdout (format csv)", file))
    scoring = seconds(lambda: model.predict_proba(rows))
    back = seconds(lambda: copy(address, "copy scores from stdin (format csv)", results))
    floor = out + scoring + back
    execute(address, "drop table scores")

    command = ["score", REF, address, "--table", "payments", "--keep", "payment"]
    command += ["-o", address, "--into", "scores"]
    started = time.perf_counter()
    peak = int(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, *PET, *command]))
    whole = time.perf_counter() - started
    execute(address, "drop table payments, scores")
    return {
        "`COPY` out, scoring, `COPY` in": f"{out:.1f} + {scoring:.1f} + {back:.1f} = {floor:.1f} s",
        "`registry.score`": f"{ours:.1f} s, {ours / floor:.2f} times",
        "`pet score`": f"{whole:.1f} s, {whole / floor:.2f} times",
        "its peak memory": f"{peak} MB",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[250_000, 1_000_000])
    parser.add_argument("--training-rows", type=int, default=20_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, postgres_server() as port:
        os.environ.update(OFFLINE, PET_HOME=home, MLFLOW_TRACKING_URI="", MLFLOW_REGISTRY_URI="")
        os.environ.pop("PET_DECISION_LOG", None)
        address = f"postgresql://mlflow@{HOST}:{port}/postgres"
        training, _ = payments(given.training_rows)
        fitted = pet.learner("auto").fit(training.drop("fraud"), training["fraud"])
        registry.log_model(fitted, "payments")
        registry.score(REF, training, address, into="warming")
        found = [measure(address, fitted.model_, n_rows) for n_rows in given.rows]
    lines = [[name, *(each[name] for each in found)] for name in found[0]]
    print_table("Scoring a database's table", ["", *(f"{n:,} rows" for n in given.rows)], lines)


if __name__ == "__main__":
    main()
