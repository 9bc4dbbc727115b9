"""`auto` on millions of generated payments, beside LightGBM stopped early."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import pet
from benchmarks.command_line import print_table
from pet.warming import compile_kernels
from tests.support.payments import WIDTHS, payments, write_payments

RIVAL = {
    "learning_rate": 0.1,
    "cat_smooth": 50,
    "cat_l2": 30,
    "min_child_samples": 100,
    "colsample_bytree": 0.5,
    "reg_lambda": 10,
}
N_TESTED = 200_000
Scorer = Callable[[Any], np.ndarray]


def as_pandas(table: pl.DataFrame) -> Any:
    """The frame that both entrants get."""
    categories = (
        pl.col(name).cast(pl.Enum([f"{name[:2]}{code}" for code in range(width)]))
        for name, width in WIDTHS.items()
    )
    return table.drop("fraud").with_columns(categories).to_pandas()


def ours(rows: Any, labels: np.ndarray, n_threads: int) -> Scorer:
    return pet.learner(n_jobs=n_threads).fit(rows, labels).predict_proba


def rival(rows: Any, labels: np.ndarray, n_threads: int) -> Scorer:
    import lightgbm

    cut = len(labels) * 9 // 10
    model = lightgbm.LGBMClassifier(n_estimators=5000, n_jobs=n_threads, verbose=-1, **RIVAL)
    stop = lightgbm.early_stopping(30, verbose=False)
    model.fit(rows[:cut], labels[:cut], eval_X=rows[cut:], eval_y=labels[cut:], callbacks=[stop])
    return model.predict_proba


ENTRANTS = {"auto": (ours, 1), "auto-2": (ours, 2), "rival": (rival, 1)}


def expected_loss(truth: np.ndarray, given: np.ndarray) -> float:
    """The log-loss over all the outcomes that the rows could have."""
    return -float(np.mean(truth * np.log(given) + (1 - truth) * np.log(1 - given)))


def race(n_rows: int, entrants: list[str]) -> None:
    table = pl.concat(payments(n_rows // 10, seed)[0] for seed in range(10))
    rows = as_pandas(table)
    labels = table["fraud"].to_numpy()
    del table
    fresh, truth = payments(N_TESTED, seed=10**6)
    tested = as_pandas(fresh)
    compile_kernels()
    ours(rows[:260_000], labels[:260_000], 1)  # and the kernels of large tables
    lines = []
    for name in entrants:
        fit, n_threads = ENTRANTS[name]
        started = time.perf_counter(), time.process_time()
        score = fit(rows, labels, n_threads)
        seconds = np.subtract((time.perf_counter(), time.process_time()), started)
        score(tested[:2000])
        began = time.process_time()
        given = score(tested)[:, 1]
        each = (time.process_time() - began) / N_TESTED * 1e6
        loss = expected_loss(truth, given)
        lines.append([name, *(f"{s:.1f}" for s in seconds), f"{each:.1f}", f"{loss:.5f}"])
        print(lines[-1], flush=True)
    title = f"{n_rows:,} rows, whose true probabilities have {expected_loss(truth, truth):.5f}"
    print_table(title, ["", "seconds", "of processor", "µs a row to score", "log-loss"], lines)


def command(n_rows: int) -> None:
    """`pet train` on a folder of Parquet files."""
    with tempfile.TemporaryDirectory() as home:
        write_payments(Path(home, "payments"), n_rows)
        train = "train", f"{home}/payments", "--target", "fraud", "--name", "payments"
        started = time.perf_counter()
        environment = os.environ | {"PET_HOME": home}
        with subprocess.Popen([sys.executable, "-m", "pet_cli", *train], env=environment) as child:
            _, status, used = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
    figures = f"{seconds:.0f}", f"{used.ru_utime + used.ru_stime:.0f}", f"{used.ru_maxrss // 1024}"
    header = ["rows", "status", "seconds", "of processor", "peak MB"]
    print_table("`pet train`", header, [[f"{n_rows:,}", status, *figures]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int)
    parser.add_argument("--entrants", nargs="+", choices=ENTRANTS, default=list(ENTRANTS))
    parser.add_argument("--command", action="store_true", help="time `pet train` instead")
    given = parser.parse_args()
    if given.command:
        command(given.rows)
    else:
        race(given.rows, given.entrants)


if __name__ == "__main__":
    main()
