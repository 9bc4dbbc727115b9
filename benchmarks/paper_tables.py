"""Provost and Domingos' Tables 1 and 2, beside the paper's figures and Weka's."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.command_line import arguments, print_table
from pet.learners.fitting import fit
from pet.learners.methods import settings_from
from pet.tables.training_set import TrainingSet, training_set
from pet.training.protocol import contest, run_method, splits
from pet.trees.forest import CATEGORY
from tests.support.datasets import load, small_names

METHODS: dict[str, dict[str, Any]] = {
    "c4.5": {},
    "c4.5-l": {},
    "c4.4": {},
    "c4.4-x": {"level": 0.05},
    "c4.5-b": {"n_estimators": 50},
    "c4.4-b": {"n_estimators": 50},
}
PAPER_TABLE_2 = {
    ("c4.4", "c4.5"): "18-1-6, 2.0, 1.0%, 0.3%",
    ("c4.4", "c4.5-l"): "13-3-9, 0.2, 30%, 30%",
    ("c4.5-l", "c4.5"): "21-2-2, 1.7, 0.1%, 0.1%",
    ("c4.4-x", "c4.4"): "8-2-15, -3.3, 5%, 3%",
    ("c4.4-x", "c4.5-l"): "9-1-15, -3.1, 8%, 6%",
    ("c4.5-b", "c4.5"): "24-1-0, 7.3, 0.1%, 0.1%",
    ("c4.4-b", "c4.4"): "23-2-0, 5.3, 0.1%, 0.1%",
    ("c4.4-b", "c4.5-b"): "11-5-9, -0.1, 45%, 50%",
}


def small_sets(folder: Path) -> dict[str, TrainingSet]:
    tables = (load(folder, name) for name in small_names(folder))
    return {table.name: training_set(table.features, table.labels) for table in tables}


def aucs(sets: Mapping[str, TrainingSet], method: str, **options: Any) -> np.ndarray:
    settings = settings_from({"method": method, **options})
    with ThreadPoolExecutor(2) as pool:
        return np.array(list(pool.map(lambda d: run_method(d, settings)["auc"], sets.values())))


def record(first: np.ndarray, second: np.ndarray, metric: str = "auc") -> list[str]:
    found = contest(first, second, metric)
    return [
        f"{found.wins}-{found.ties}-{found.losses}",
        f"{100 * found.mean_difference:.1f}" if metric == "auc" else f"{found.mean_difference:.3f}",
        *(f"{p:.1%}" if p >= 0.001 else "<0.1%" for p in (found.sign_p, found.wilcoxon_p)),
    ]


def leaves_as_weka_counts(data: TrainingSet, method: str) -> float:
    """Weka stores a leaf for every empty branch too."""
    counts = []
    for train, _ in splits(data):
        tree = fit(train, settings_from({"method": method})).forest
        by_category = tree.kind == CATEGORY
        empty = data.schema.n_categories[tree.feature[by_category]] - tree.n_children[by_category]
        counts.append(tree.n_leaves + empty.sum())
    return float(np.mean(counts))


def reference(path: Path, names: list[str]) -> pl.DataFrame:
    table = pl.read_csv(path)
    return table[[table.to_series().to_list().index(name) for name in names]]


def main() -> None:
    folder, started = arguments(__doc__).parse_args().data, time.time()
    sets = small_sets(folder)
    names = list(sets)
    ours = {method: aucs(sets, method, **options) for method, options in METHODS.items()}
    paper_table = reference(folder / "uci/paper_table1.csv", names)
    weka_table = reference(folder / "uci/weka_reference.csv", names)
    paper = {m: paper_table[f"{m}_mean"].to_numpy() for m in METHODS}
    weka = {
        m: weka_table[f"{m}{'50' * m.endswith('-b')}_mean"].to_numpy()
        for m in METHODS
        if m != "c4.4-x"
    }

    def cell(method: str, rows: Any) -> str:
        sources = [100 * ours[method], paper[method], *([weka[method]] if method in weka else [])]
        return " / ".join(f"{np.mean(source[rows]):.1f}" for source in sources)

    body = [[name, *(cell(m, row) for m in METHODS)] for row, name in enumerate(names)]
    body.append(["mean", *(cell(m, slice(None)) for m in METHODS)])
    print_table("Table 1: AUC, as ours / paper / Weka", ["set", *METHODS], body)
    print_table(
        "Table 2",
        ["pair", "wins-ties-losses", "mean difference", "sign", "Wilcoxon", "the paper"],
        [[f"{a} v {b}", *record(ours[a], ours[b]), said] for (a, b), said in PAPER_TABLE_2.items()],
    )
    agreement = []
    for method, theirs in weka.items():
        gaps, leaves = np.abs(100 * ours[method] - theirs), ""
        if not method.endswith("-b"):
            counted = np.array([leaves_as_weka_counts(data, method) for data in sets.values()])
            leaves = (
                f"{np.mean(np.abs(counted / weka_table[f'{method}_leaves'].to_numpy() - 1)):.2%}"
            )
        to_paper = np.abs(100 * ours[method] - paper[method]).mean()
        worst = f"{gaps.max():.2f} ({names[gaps.argmax()]})"
        agreement.append([method, f"{gaps.mean():.2f}", worst, leaves, f"{to_paper:.2f}"])
    header = ["method", "mean gap to Weka", "largest", "leaf counts", "mean gap to the paper"]
    print_table("Agreement, in points of AUC", header, agreement)
    print(f"\n{time.time() - started:.0f} s")


if __name__ == "__main__":
    main()
