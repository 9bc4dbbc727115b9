"""Time and peak memory of scoring and measuring 10 to 10 million rows, and the Spark UDF."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import pet
import registry
from benchmarks.command_line import arguments, print_table
from pet.sources.table_writers import WRITERS
from registry.lookup import set_alias
from registry.store import Store
from tests.support.datasets import load
from tests.support.payments import payments, write_payments
from tests.support.processes import HOST, OFFLINE, PEAK_MEMORY, PET

# The least that any program must do to find a model.
LOOK_UP = """
import mlflow
mlflow.MlflowClient("sqlite:///mlflow.db").get_model_version_by_alias("adult", "champion")
"""


def measured(line: list[str], folder: Path) -> tuple[float, float, int]:
    """Seconds on the clock, seconds of CPU and peak MB."""
    started, before = time.perf_counter(), sum(os.times()[2:4])
    peak = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, *line], cwd=folder)
    return time.perf_counter() - started, sum(os.times()[2:4]) - before, int(peak)


def start_up(folder: Path, ten: pl.DataFrame) -> None:
    ten.write_csv(folder / "ten.csv")
    lines = {
        "only open MLflow and look up the alias": [sys.executable, "-c", LOOK_UP],
        "`pet score`": [*PET, "score", "adult", "ten.csv", "-o", "out.csv"],
    }
    runs = np.median([[measured(line, folder) for line in lines.values()] for _ in range(5)], 0)
    rows = [[name, f"{run[0]:.2f}", f"{run[1]:.2f}"] for name, run in zip(lines, runs, strict=True)]
    print_table("Ten rows, the median of five runs", ["", "seconds", "seconds of CPU"], rows)


def commands(folder: Path, million: pl.DataFrame) -> None:
    rows = []
    for form in ("parquet", "csv"):
        for count in (1, 10):
            with (folder / f"{count}.{form}").open("wb") as file, WRITERS[form](file) as write:
                for _ in range(count):
                    write(million)
        for command in (["score"], ["rank", "--class", ">50K", "--top", "1000"]):
            cells = []
            for count in (1, 10):
                line = [*PET, *command, "adult", f"{count}.{form}", "-o", f"out.{form}"]
                cells.append("{:.1f} s ({:.1f} of CPU), {} MB".format(*measured(line, folder)))
            rows.append([f"`pet {command[0]}`", form, *cells])
    print_table("Scoring files", ["command", "format", "1 million rows", "10 million"], rows)


def measuring(folder: Path, sizes: list[int]) -> None:
    """Two versions learn from 20,000 payments each, and are measured on many more."""
    for seed in (1001, 1002):
        table, _ = payments(20_000, seed)
        registry.log_model(pet.learner().fit(table.drop("fraud"), table["fraud"]), "payments")
    registry.promote("payments", 1)
    lines = [
        ["evaluate", "payments@v1"],
        ["promote", "payments", "2", "--margin", "50%", "--dry-run", "--data"],
        ["recalibrate", "payments@v1"],
    ]
    rows = [[f"`pet {line[0]}`"] for line in lines]
    for size in sizes:
        write_payments(folder / str(size), size)
        for row, line in zip(rows, lines, strict=True):
            run = measured([*PET, *line, str(size)], folder)
            row.append("{:.1f} s ({:.1f} of CPU), {} MB".format(*run))
    print_table("Measuring on Parquet folders", ["command", *(f"{n:,} rows" for n in sizes)], rows)


def spark(folder: Path, table: pl.DataFrame, expected: np.ndarray) -> None:
    import mlflow
    from pyspark.sql import SparkSession, functions

    os.environ.update(SPARK_LOCAL_IP=HOST, PYSPARK_PYTHON=sys.executable)
    table.with_row_index().write_parquet(folder / "spark.parquet")
    local = {
        "spark.driver.host": HOST,
        "spark.driver.bindAddress": HOST,
        "spark.ui.enabled": "false",
    }
    with SparkSession.builder.master("local[2]").config(map=local).getOrCreate() as session:
        mlflow.set_tracking_uri(f"sqlite:///{folder}/mlflow.db")
        predict = mlflow.pyfunc.spark_udf(session, "models:/adult/1", env_manager="local")
        rows = session.read.parquet(str(folder / "spark.parquet"))
        scored = rows.select("index", predict(functions.struct(*table.columns)).alias("p"))
        found = np.array([tuple(row.p) for row in scored.orderBy("index").collect()])
    print(
        f"Spark scored {len(found):,} rows; the largest difference is {abs(found - expected).max()}"
    )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--spark", action="store_true", help="try that instead; needs pyspark")
    parser.add_argument(
        "--measure", type=int, nargs="+", metavar="ROWS", help="time the measuring commands instead"
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(OFFLINE, PET_HOME=folder, MLFLOW_TRACKING_URI="", MLFLOW_REGISTRY_URI="")
        if given.measure:
            measuring(Path(folder), given.measure)
            return
        table = load(given.data, "adult")
        fitted = pet.learner(n_jobs=2).fit(table.features, table.labels)
        version = registry.log_model(fitted, "adult")
        if given.spark:
            spark(Path(folder), table.features, fitted.predict_proba(table.features))
        else:
            with Store().client() as client:
                set_alias(client, "adult", "champion", version)
            start_up(Path(folder), table.features.head(10))
            commands(Path(folder), table.features.sample(10**6, with_replacement=True, seed=0))


if __name__ == "__main__":
    main()
