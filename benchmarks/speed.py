"""Fitting and scoring beside the peers, then scaling and serving. It takes about half an hour."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import pet
from benchmarks import peer_forests as peers
from benchmarks import serving
from benchmarks.datasets import Dataset, arguments, load, print_table
from benchmarks.peer_forests import TREES, Entrant
from benchmarks.peer_quality import scores
from pet.warming import compile_kernels

FIT_TABLES = ("adult", "taiwan", "letter")
HARD_TABLES = ("weather", "readmission")
PARTS = ("bags", "auto", "scaling", "serving")

# A process of its own, for this fit's peak memory; `getrusage` would start from the parent's.
_FIT_GENERATED = """
import re, sys, time, pet
from benchmarks.generated import draw
from pet.warming import compile_kernels
compile_kernels()
def peak(): return int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]) / 1024
before, (features, labels, _) = peak(), draw("interaction", int(sys.argv[2]), 0)
started = time.perf_counter()
pet.learner(sys.argv[1], n_estimators=100).fit(features, labels)
print(time.perf_counter() - started, peak() - before)
"""


def in_turn(calls: Sequence[Callable[[], Any]], rounds: int, repeat: int = 1) -> np.ndarray:
    """Seconds by round and call. Taking turns spreads a noisy neighbour over everyone."""
    seconds = np.empty((rounds, len(calls)))
    for turn, place in np.ndindex(seconds.shape):
        call, started = calls[place], time.perf_counter()
        for _ in range(repeat):
            call()
        seconds[turn, place] = (time.perf_counter() - started) / repeat
    return seconds


def ours(method: str, train: Dataset, test: Dataset, n_jobs: int = 1) -> tuple[Entrant, Any]:
    learner = pet.learner(method, n_estimators=TREES, n_jobs=n_jobs)

    def score(n: int) -> Callable[[], np.ndarray]:
        rows = test.features.head(n)
        return lambda: learner.model_.predict_proba(rows)

    return Entrant(
        method + f", {n_jobs} threads" * (n_jobs > 1),
        lambda: learner.fit(train.features, train.labels),
        score,
        lambda: learner.model_.forest.n_nodes,
    ), learner


def standings(
    entrants: Sequence[Entrant], seconds: np.ndarray, unit: float, train: Dataset, test: Dataset
) -> list[list[str]]:
    rows = []
    for place, entrant in enumerate(entrants):
        predicted = entrant.score(len(test.labels))()
        loss = scores(test.labels, np.unique(train.labels), predicted)[0]
        ratio = np.median(seconds[:, place] / seconds[:, 0])
        figures = f"{np.median(seconds[:, place]) * unit:.3g}", f"{ratio:.2f}"
        rows.append([train.name, entrant.name, *figures, f"{entrant.nodes():,}", f"{loss:.3f}"])
    return rows


def scoring(entrants: Sequence[Entrant], train: Dataset, test: Dataset) -> list[list[str]]:
    size = len(test.labels)
    seconds = in_turn([entrant.score(size) for entrant in entrants], 8)[1:]
    return standings(entrants, seconds, 1e6 / size, train, test)


def header(measure: str) -> list[str]:
    return ["table", "", measure, "times ours", "nodes", "log-loss"]


def bags(folder: Path, rounds: int) -> None:
    fitting, batch = [], []
    for name in FIT_TABLES:
        train, test = load(folder, name).split()
        own, two = (ours("c4.4-b", train, test, n_jobs)[0] for n_jobs in (1, 2))
        sklearn, forest = peers.scikit_learn(train, test, bagged=True)
        own.fit()
        ydf = peers.yggdrasil(train, test, bagged=True)
        leaves = own.nodes() // TREES // 2
        field = [own, two, sklearn, ydf, peers.lightgbm_forest(train, test, leaves)]
        fitting += standings(field, in_turn([e.fit for e in field], rounds), 1, train, test)
        onnx = peers.onnx_runtime(train, test, sklearn, forest)
        batch += scoring([own, sklearn, ydf, onnx], train, test)
    for name in HARD_TABLES:
        train, test = load(folder, name).split()
        own = ours("c4.4-b", train, test)[0]
        fitting += standings([own], in_turn([own.fit], 1), 1, train, test)
        batch += scoring([own], train, test)
    print_table("Fitting 100 bagged trees", header("seconds"), fitting)
    print_table("Scoring a batch with them", header("µs a row"), batch)


def auto(folder: Path) -> None:
    batch, single = [], []
    for name in FIT_TABLES + HARD_TABLES:
        train, test = load(folder, name).split()
        own, learner = ours("auto", train, test)
        sklearn, forest = peers.scikit_learn(train, test, bagged=False)
        field = [own, sklearn, peers.yggdrasil(train, test, bagged=False)]
        for entrant in field:
            entrant.fit()
        field.append(peers.onnx_runtime(train, test, sklearn, forest))
        batch += scoring(field, train, test)
        model, record = learner.model_, test.features.head(1).to_dicts()
        calls = field[-1].score(1), own.score(1), partial(model.predict_proba, record)
        medians = np.median(in_turn(calls, 9, 2000), axis=0)
        single.append([name, *(f"{1e6 * seconds:.1f}" for seconds in medians)])
    print_table("Scoring a batch: auto, and the peers' default forests", header("µs a row"), batch)
    print_table(
        "One row, in µs", ["table", "ONNX Runtime", "auto, a frame", "auto, a dict"], single
    )


def scaling() -> None:
    rows = []
    for method in ("c4.4-b", "auto"):
        command = [sys.executable, "-c", _FIT_GENERATED, method]
        small, large = (
            np.array(subprocess.check_output([*command, n]).split(), float)
            for n in ("100000", "1000000")
        )
        cells = (
            f"{a:.1f} to {b:.1f} ({b / a:.1f} times)" for a, b in zip(small, large, strict=True)
        )
        rows.append([method, *cells])
    print_table("From 100,000 to 1,000,000 rows", ["method", "seconds", "MB added"], rows)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--rounds", type=int, default=3, help="of fitting")
    parser.add_argument("--mlserver", type=Path, help="the command, in an environment of its own")
    given = parser.parse_args()
    compile_kernels()
    parts: dict[str, Callable[[], None]] = {
        "bags": lambda: bags(given.data, given.rounds),
        "auto": lambda: auto(given.data),
        "scaling": scaling,
        "serving": lambda: serving.measure(given.data, given.mlserver),
    }
    for part in given.only or PARTS:
        parts[part]()


if __name__ == "__main__":
    main()
