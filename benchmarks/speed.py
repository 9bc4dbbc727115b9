"""The papers' bag beside the peers' forests, then scaling and serving."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import serving
from benchmarks.command_line import arguments, print_table
from benchmarks.peer_forests import BAGS, TREES
from benchmarks.peer_quality import scores
from benchmarks.timing import in_turn
from pet.warming import compile_kernels
from tests.support.datasets import load

BAG_TABLES = ("adult", "letter")
PARTS = ("bags", "scaling", "serving")

# A process of its own, for this fit's peak memory; `getrusage` would start from the parent's.
_FIT_GENERATED = """
import re, sys, time, pet
from tests.support.generated import draw
from pet.warming import compile_kernels
compile_kernels()
def peak(): return int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]) / 1024
before, (features, labels, _) = peak(), draw("interaction", int(sys.argv[2]), 0)
started = time.perf_counter()
pet.learner(sys.argv[1], n_estimators=100).fit(features, labels)
print(time.perf_counter() - started, peak() - before)
"""


def bags(folder: Path, rounds: int) -> None:
    rows = []
    for name in BAG_TABLES:
        train, test = load(folder, name).split()
        field = [entrant(train, test) for entrant in BAGS]
        fitting = in_turn([entrant.fit for entrant in field], rounds)
        scoring = in_turn([entrant.scorer() for entrant in field], 7)
        for entrant, fit, score in zip(field, fitting, scoring, strict=True):
            loss = scores(test.labels, np.unique(train.labels), entrant.scorer()())[0]
            times = f"{fit:.3g}", f"{1e6 * score / len(test.labels):.3g}"
            rows.append([name, entrant.name, *times, f"{entrant.nodes():,}", f"{loss:.3f}"])
    header = ["table", "", "seconds to fit", "µs a row to score", "nodes", "log-loss"]
    print_table(f"{TREES} bagged trees", header, rows)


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
    parser.add_argument("--only", choices=(*PARTS, "bare-route"), action="append")
    parser.add_argument("--rounds", type=int, default=3, help="of fitting, and of bare-route")
    parser.add_argument("--mlserver", type=Path, help="the command, in an environment of its own")
    given = parser.parse_args()
    compile_kernels()
    parts: dict[str, Callable[[], None]] = {
        "bags": lambda: bags(given.data, given.rounds),
        "scaling": scaling,
        "serving": lambda: serving.measure(given.data, given.mlserver),
        "bare-route": lambda: serving.measure(
            given.data, None, is_whole=False, rounds=given.rounds
        ),
    }
    for part in given.only or PARTS:
        parts[part]()


if __name__ == "__main__":
    main()
