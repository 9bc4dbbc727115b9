"""Time and peak memory of the scoring commands on 1 and 10 million rows, and MLflow's Spark UDF."""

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
from benchmarks.datasets import arguments, load, print_table
from benchmarks.processes import HOST, OFFLINE, PEAK_MEMORY, PET
from pet.files.writing import WRITERS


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
                line = [*PET, *command, "adult@v1", f"{count}.{form}", "-o", f"out.{form}"]
                started = time.perf_counter()
                peak = subprocess.check_output(
                    [sys.executable, "-c", PEAK_MEMORY, *line], cwd=folder
                )
                cells.append(f"{time.perf_counter() - started:.0f} s, {int(peak)} MB")
            rows.append([f"`pet {command[0]}`", form, *cells])
    print_table("Scoring files", ["command", "format", "1 million rows", "10 million"], rows)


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
    given = parser.parse_args()
    table = load(given.data, "adult")
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(OFFLINE, PET_HOME=folder, MLFLOW_TRACKING_URI="", MLFLOW_REGISTRY_URI="")
        fitted = pet.learner(n_jobs=2).fit(table.features, table.labels)
        registry.log_model(fitted, "adult")
        if given.spark:
            spark(Path(folder), table.features, fitted.predict_proba(table.features))
        else:
            commands(Path(folder), table.features.sample(10**6, with_replacement=True, seed=0))


if __name__ == "__main__":
    main()
