"""`auto` beside `bag` and the peers, its time and memory, and the coverage of its ranges."""

import multiprocessing
import re
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import gmean
from sklearn.metrics import log_loss

import pet
from benchmarks.command_line import arguments, print_table
from benchmarks.peer_quality import PEERS, peer_scores, scores
from pet.warming import compile_kernels
from tests.support.datasets import (
    IN_TIME_ORDER,
    WITH_TEXT,
    Dataset,
    load,
    small_names,
    text_columns,
)
from tests.support.generated import HELD_OUT, Problem, draw, draw_rows

TABLES = (
    *("german", "student", "churn", "taiwan", "bank", "adult", "weather", "readmission"),
    *("amazon_access", "kick", "electricity", "heloc", "shelter", "give_me_credit", "flights"),
)
OURS = ("auto", "bag")
NAMES = [*(f"`{method}`" for method in OURS), *PEERS.values()]
AUTO, BAG, CATBOOST, CHIMERABOOST = range(4)  # places in NAMES
LOSS, AUC, SECONDS = range(3)
COVERED = ("auto", "bag", "tree", "c4.4-b")
SEEDS_BY_SIZE = {300: 4, 3000: 2, 30_000: 1}


def own_scores(method: str, train: Dataset, test: Dataset) -> tuple[float, float, float]:
    """Log-loss, AUC, and the processor time of a fit on one thread."""
    started = time.process_time()
    fitted = pet.learner(method).fit(train.features, train.labels)
    seconds = time.process_time() - started
    return *scores(test.labels, fitted.classes_, fitted.predict_proba(test.features)), seconds


def everyone(table: Dataset, to_fit: Sequence[str], in_time: bool = False) -> np.ndarray:
    """A row of log-loss, AUC and seconds for each of NAMES, averaged over the table's splits."""
    found = []
    for split, train, test in [("time", *table.split_in_time())] if in_time else table.splits():
        ours = [own_scores(method, train, test) for method in OURS]
        theirs = [(*peer_scores(p, split, train, test, p in to_fit), np.nan) for p in PEERS]
        found.append(ours + theirs)
    return np.mean(found, axis=0)


def _row(name: str, values: np.ndarray, form: str = ".4f", sign: int = 1) -> list[str]:
    """The values, with the lowest (for a sign of -1, the highest) in bold."""
    cells = ["" if np.isnan(value) else f"{value:{form}}" for value in values]
    best = cells[np.nanargmin(sign * values)]
    return [name, *(f"**{cell}**" if cell == best else cell for cell in cells)]


def _print_ratios(title: str, names: Sequence[str], ratios: np.ndarray) -> None:
    each = ", ".join(f"{name} {ratio - 1:+.2%}" for name, ratio in zip(names, ratios, strict=True))
    print(f"\n{title}: lower on {np.sum(ratios < 1)}, median {np.median(ratios) - 1:+.2%}; {each}")


def large_tables(folder: Path, to_fit: Sequence[str]) -> None:
    names = (*TABLES, "letter")
    found = np.array([everyone(load(folder, name), to_fit) for name in names])
    print_table("Test log-loss", ["table", *NAMES], list(map(_row, names, found[:, :, LOSS])))
    losses, seconds = found[:-1, :, LOSS].T, found[:-1, :, SECONDS].T
    for other in range(BAG, CHIMERABOOST + 2):
        ran = ~np.isnan(losses[other])
        ratios = (losses[AUTO] / losses[other])[ran]
        _print_ratios(f"Against {NAMES[other]}", np.array(TABLES)[ran].tolist(), ratios)
    ratios = losses[AUTO] / np.minimum(losses[CATBOOST], losses[CHIMERABOOST])
    _print_ratios("Against the better of CatBoost and ChimeraBoost", TABLES, ratios)
    rows = [_row(n, s[: len(OURS), SECONDS], ".2f") for n, s in zip(names, found, strict=True)]
    rows.append(_row("geometric mean, without letter", gmean(seconds[: len(OURS)], axis=1), ".2f"))
    print_table("Processor seconds to fit", ["table", *NAMES[: len(OURS)]], rows)


def small_sets(folder: Path, to_fit: Sequence[str]) -> None:
    names = small_names(folder)
    found = np.array([everyone(load(folder, name), to_fit) for name in names])
    means = found.mean(axis=0)
    rows = [_row("mean", means[:, LOSS]), _row("mean AUC", 100 * means[:, AUC], ".2f", -1)]
    print_table("The small sets", ["", *NAMES], rows)
    for other in (BAG, CATBOOST):
        ratios = found[:, AUTO, LOSS] / found[:, other, LOSS]
        _print_ratios(f"Against {NAMES[other]}", names, ratios)


def out_of_time(folder: Path, to_fit: Sequence[str]) -> None:
    losses = np.array([everyone(load(folder, n), to_fit, True)[:, LOSS] for n in IN_TIME_ORDER])
    rows = list(map(_row, IN_TIME_ORDER, losses))
    print_table("Log-loss on the latest third", ["table", *NAMES], rows)
    for other in (BAG, CATBOOST):
        _print_ratios(f"Against {NAMES[other]}", IN_TIME_ORDER, losses[:, AUTO] / losses[:, other])


def text_tables(folder: Path, to_fit: Sequence[str]) -> None:
    """The peers' scores come with the tables, so none is fitted."""
    peers = pl.read_csv(folder / "text/peers.csv").pivot("peer", index="dataset", values="log_loss")
    rows = []
    for name in WITH_TEXT:
        train, test = load(folder, name).split()
        fitted = pet.learner(text=text_columns(folder, name)).fit(train.features, train.labels)
        loss = scores(test.labels, fitted.classes_, fitted.predict_proba(test.features))[LOSS]
        theirs = peers.filter(dataset=name).drop("dataset").to_numpy()
        rows.append(_row(name, np.append(loss, theirs)))
    print_table("Test log-loss with text", ["table", NAMES[AUTO], *peers.columns[1:]], rows)


def _peak_megabytes() -> float:
    # getrusage would count the parent's peak too.
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _peaks(n_rows: int) -> tuple[float, float, bool]:
    """The peak above that after imports, and above that after loading the kernels too; and
    whether the model has a correction."""
    learner = pet.learner()
    imported = _peak_megabytes()
    compile_kernels()
    loaded = _peak_megabytes()
    model = learner.fit(*draw("interaction", n_rows, 0)[:2]).model_
    return _peak_megabytes() - imported, _peak_megabytes() - loaded, model.correction is not None


def memory() -> None:
    rows = []
    for size in (20_000, 200_000):
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            *peaks, is_corrected = fresh.apply(_peaks, [size])
        rows.append([f"{size:,}", *(f"{peak:.0f}" for peak in peaks), is_corrected])
    header = ["rows", "above imports", "above imports and kernels", "corrected"]
    print_table("Peak memory of `auto`, in MB", header, rows)


def awkward_tables() -> None:
    rows = []
    for name, size in (("30 rows", 30), ("0.2% positives", 20_000), ("pure noise", 2000)):
        ratios = []
        for seed in range(10):
            features, labels, _ = draw("linear", size + 50_000, seed)
            chance = np.random.default_rng([seed, 1]).random(len(labels))
            if size > 30:
                labels = chance < (0.3 if "noise" in name else 0.0012 * np.exp(features[:, 0]))
            fitted = pet.learner().fit(features[:size], labels[:size])
            base = log_loss(labels[size:], np.full(50_000, labels[:size].mean()))
            ratios.append(log_loss(labels[size:], fitted.predict_proba(features[size:])) / base - 1)
        rows.append([name, f"{np.mean(ratios):+.1%}", f"{max(ratios):+.1%}"])
    print_table("Log-loss against the base rate's", ["", "mean of 10 tables", "worst"], rows)


def coverage(methods: Sequence[str] = COVERED) -> None:
    """On problems outside `TUNING`. Only `auto` gets those with text."""

    def measure(method: str, problem: Problem, size: int, seed: int) -> tuple[float, float]:
        fresh, _, truth = draw_rows(problem, 3000, 1000 + seed)
        learner = pet.learner(method, calibrate=True, text=["text"] if problem.n_words else None)
        model = learner.fit(*draw_rows(problem, size, 100 + seed)[:2]).model_
        evidence = model.score(fresh, evidence=True).evidence
        assert evidence is not None
        low, high = evidence.low[:, 1], evidence.high[:, 1]
        return float(np.mean((low <= truth) & (truth <= high))), float(np.mean(high - low))

    rows = []
    for method in methods:
        found = {
            name: [
                np.mean([measure(method, problem, size, seed) for seed in range(seeds)], axis=0)
                for size, seeds in SEEDS_BY_SIZE.items()
            ]
            for name, problem in HELD_OUT.items()
            if method == "auto" or not problem.n_words
        }
        overall = {f"all {len(found)}": np.mean(list(found.values()), axis=0)}
        for name, cells in (overall | found if method == "auto" else overall).items():
            rows.append([f"`{method}`", name, *("{:.0%} ({:.2f})".format(*each) for each in cells)])
    header = ["method", "problem", *(f"{size:,} rows" for size in SEEDS_BY_SIZE)]
    print_table("How often the range holds the true probability (its mean width)", header, rows)


def main() -> None:
    on_data = {
        "large": large_tables,
        "small": small_sets,
        "out-of-time": out_of_time,
        "text": text_tables,
    }
    generated = {"memory": memory, "awkward": awkward_tables, "coverage": coverage}
    parser = arguments(__doc__)
    parser.add_argument("--only", choices=[*on_data, *generated], action="append")
    parser.add_argument(
        "--fit", choices=PEERS, action="append", default=[], help="a peer to run where not cached"
    )
    given = parser.parse_args()
    parts = {name: partial(part, given.data, given.fit) for name, part in on_data.items()}
    compile_kernels()
    for name in given.only or [*parts, *generated]:
        parts[name]() if name in parts else generated[name]()


if __name__ == "__main__":
    main()
