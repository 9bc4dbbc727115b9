"""Time and peak memory of `pet log` and `pet audit` on logs of 1 and 10 million records."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

import pet
import registry
from benchmarks.command_line import print_table
from pet.decision_log.blocks import INDEX, Recorder
from pet.decision_log.writing import PendingRecords
from pet.scoring.options import parse_options
from pet.scoring.query import Query
from pet.sources.table_writers import WRITERS
from tests.support.generated import draw
from tests.support.processes import OFFLINE, PEAK_MEMORY, PET

BLOCK_ROWS = 50_000
FILE_ROWS = 500_000


def write_log(folder: Path, name: str, n_rows: int) -> None:
    """Register a model, and write its log and NAME.parquet, with an outcome for each record.

    One block of rows is scored, and recorded again and again under new ids.
    """
    features, labels, _ = draw("linear", BLOCK_ROWS, 0)
    rows = pl.DataFrame(features)
    fitted = pet.learner("c4.4").fit(rows[:2000], labels[:2000])
    registry.log_model(fitted, name)
    costs = {"approve": {"0": 0, "1": 2}, "decline": {"0": 1, "1": 0}}
    query = Query(fitted.model_, parse_options("decide", {"costs": costs}))
    read, recorder = query.read(rows), Recorder(query)
    block = recorder.block(read, query.answer_read(read))
    with (folder / f"{name}.parquet").open("wb") as file, WRITERS["parquet"](file) as write:
        for first in range(0, n_rows, FILE_ROWS):
            with PendingRecords(folder / "log", name, 1, recorder) as pending:
                for start in range(first, min(first + FILE_ROWS, n_rows), BLOCK_ROWS):
                    places = pl.int_range(start, start + BLOCK_ROWS, eager=True)
                    ids = "A-" + places.cast(pl.String)
                    block.numbers[INDEX] = places
                    pending.add(block._replace(ids=ids.to_list()))
                    write(pl.DataFrame({"id": ids, "y": labels}))
                pending.commit()


def measured_pet(arguments: list[str], folder: Path) -> str:
    started = time.perf_counter()
    out = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, *PET, *arguments], cwd=folder)
    return f"{time.perf_counter() - started:.0f} s, {int(out.split()[-1])} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, nargs="+", default=[1, 10])
    sizes = parser.parse_args().millions
    commands = {
        "`pet log`": "log {0} -o out.parquet",
        "`pet log --outcomes`": "log {0} --outcomes {0}.parquet --target y -o out.parquet",
        "`pet audit`": "audit {0} A-765432",
    }
    with tempfile.TemporaryDirectory() as home:
        folder = Path(home)
        os.environ.update(OFFLINE, PET_HOME=home, MLFLOW_TRACKING_URI="", MLFLOW_REGISTRY_URI="")
        os.environ["PET_DECISION_LOG"] = str(folder / "log")
        for size in sizes:
            write_log(folder, f"m{size}", size * 10**6)
        rows = [
            [title, *(measured_pet(line.format(f"m{size}").split(), folder) for size in sizes)]
            for title, line in commands.items()
        ]
    print_table("Reading the log", ["command", *(f"{size} million" for size in sizes)], rows)


if __name__ == "__main__":
    main()
