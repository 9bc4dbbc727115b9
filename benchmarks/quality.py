"""`auto` beside the peers at their defaults, on awkward tables, and the coverage of its ranges."""

import time
from pathlib import Path

import numpy as np
from sklearn.metrics import log_loss

import pet
from benchmarks.datasets import Dataset, arguments, load, print_table, small_names
from benchmarks.generated import PROBLEMS, draw
from benchmarks.peer_quality import PEERS, fit_peer, peer_scores, scores
from pet.warming import compile_kernels

TABLES = ("german", "student", "churn", "letter", "taiwan", "bank", "adult")
FURTHER = ("weather", "readmission", "skin")
HEADER = ["table", "`auto`", "forest", "forest, calibrated", "LightGBM", "CatBoost"]


def everyone(table: Dataset) -> np.ndarray:
    """Log-loss and AUC for `auto` and each peer, averaged over the table's splits."""
    found = []
    for seed, train, test in table.splits():
        fitted = pet.learner(n_jobs=2).fit(train.features, train.labels)
        own = scores(test.labels, fitted.classes_, fitted.predict_proba(test.features))
        found.append([own, *(peer_scores(peer, seed, train, test) for peer in PEERS)])
    return np.mean(found, axis=0)


def _row(name: str, values: np.ndarray, form: str, best: float) -> list[str]:
    return [name, *(f"**{v:{form}}**" if v == best else f"{v:{form}}" for v in values)]


def against_peers(folder: Path) -> None:
    small = np.array([everyone(load(folder, name)) for name in small_names(folder)])
    losses = {name: everyone(load(folder, name))[:, 0] for name in TABLES + FURTHER}
    losses["25 small sets, mean"], aucs = (
        small[:, :, 0].mean(axis=0),
        100 * small[:, :, 1].mean(axis=0),
    )
    rows = [_row(name, values, ".4f", values.min()) for name, values in losses.items()]
    rows.append(_row("25 small sets, mean AUC", aucs, ".2f", aucs.max()))
    print_table("Test log-loss", HEADER, rows)
    for peer, theirs in zip(HEADER[2:], small[:, 1:, 0].T, strict=True):
        lost = np.array(small_names(folder))[theirs < small[:, 0, 0]]
        print(f"\n{peer} has the lower log-loss on {len(lost)} small sets: {', '.join(lost)}")


def fitting_time(folder: Path) -> None:
    train, test = load(folder, "adult").split()
    started = time.perf_counter()
    pet.learner().fit(train.features, train.labels).predict_proba(test.features)
    middle = time.perf_counter()
    fit_peer("catboost", train, test)
    ours, theirs = middle - started, time.perf_counter() - middle
    print(
        f"\nOn adult, one thread: auto {ours:.1f} s, CatBoost {theirs:.1f} s ({ours / theirs:.2f})"
    )


def awkward_tables() -> None:
    rows = []
    for name, size in (("30 rows", 30), ("0.2% positives", 20_000), ("pure noise", 2000)):
        ratios = []
        for seed in range(10):
            features, labels, _ = draw("linear", size + 50_000, seed)
            chance = np.random.default_rng([seed, 1]).random(len(labels))
            if size > 30:
                labels = chance < (0.3 if "noise" in name else 0.0012 * np.exp(features[:, 0]))
            fitted = pet.learner(n_jobs=2).fit(features[:size], labels[:size])
            base = log_loss(labels[size:], np.full(50_000, labels[:size].mean()))
            ratios.append(log_loss(labels[size:], fitted.predict_proba(features[size:])) / base - 1)
        rows.append([name, f"{np.mean(ratios):+.1%}", f"{max(ratios):+.1%}"])
    print_table("Log-loss against the base rate's", ["", "mean of 10 tables", "worst"], rows)


def coverage() -> None:
    sizes, rows = (300, 3000, 30_000), []
    for method, problems in (
        *(("auto", [p]) for p in PROBLEMS),
        ("tree", [*PROBLEMS]),
        ("c4.4-b", [*PROBLEMS]),
    ):
        cells = []
        for size in sizes:
            found = []
            for problem, seed in ((problem, seed) for problem in problems for seed in range(3)):
                fresh, _, truth = draw(problem, 3000, 1000 + seed)
                learner = pet.learner(method, calibrate=True, n_jobs=2)
                model = learner.fit(*draw(problem, size, 100 + seed)[:2]).model_
                evidence = model.score(fresh, evidence=True).evidence
                assert evidence is not None
                low, high = evidence.low[:, 1], evidence.high[:, 1]
                found.append([np.mean((low <= truth) & (truth <= high)), np.mean(high - low)])
            cells.append("{:.0%} ({:.2f})".format(*np.mean(found, axis=0)))
        rows.append([f"`{method}`", problems[0] if len(problems) == 1 else "all six", *cells])
    header = ["method", "problem", *(f"{size:,} rows" for size in sizes)]
    print_table("How often the range holds the true probability (its mean width)", header, rows)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--only", choices=("peers", "time", "awkward", "coverage"), action="append")
    given = parser.parse_args()
    compile_kernels()
    for name, part in (("peers", against_peers), ("time", fitting_time)):
        if name in (given.only or [name]):
            part(given.data)
    for name, generated in (("awkward", awkward_tables), ("coverage", coverage)):
        if name in (given.only or [name]):
            generated()


if __name__ == "__main__":
    main()
