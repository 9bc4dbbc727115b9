"""Provost and Domingos' sweeps and pictures, and two questions that they left open."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import pet
from benchmarks.command_line import arguments, print_table
from benchmarks.paper_tables import aucs, record, small_sets
from pet.learners.c45 import CHI_SQUARE_LEVELS
from pet.learners.factory import Workers
from pet.learners.fitting import fit
from pet.learners.methods import settings_from
from pet.metrics import expected_auc, measure
from pet.tables.training_set import TrainingSet, training_set
from pet.training.protocol import run_method, splits
from tests.support.datasets import load
from tests.support.generated import Truth

LARGER = ("adult", "bank", "taiwan", "letter", "weather", "readmission", "skin")
SIZES = (300, 1000, 3000, 10_000, 30_000, 100_000)
RECORD = ["wins-ties-losses", "mean difference", "sign", "Wilcoxon"]
CURVES: dict[str, Truth] = {
    "overlapping Gaussians": lambda x: expit(2 * x - 2),  # unit normals around 0 and 2
    "a wavy curve": lambda x: 0.5 + 0.25 * np.tanh(x - 1) + 0.2 * np.sin(4 * x),
}


def sweeps(sets: dict[str, TrainingSet]) -> None:
    plain = aucs(sets, "c4.4")
    rivals = {f"level {p:.1%}": aucs(sets, "c4.4-x", level=p) for p in CHI_SQUARE_LEVELS}
    rivals["level by cross-validation"] = aucs(sets, "c4.4-x", level="cv")
    rivals |= {f"m = {m}": aucs(sets, "c4.4", min_cases=m) for m in (1, 4, 8, 16, 32)}
    rows = [[name, *record(found, plain)] for name, found in rivals.items()]
    print_table("Against C4.4, by AUC", ["", *RECORD], rows)


def lead_by_size(folder: Path) -> None:
    rows = []
    for name in LARGER:
        table = load(folder, name)
        parts = list(splits(training_set(table.features, table.labels), 3))

        def auc(method: str, size: int, train: TrainingSet, test: TrainingSet) -> float:
            model = fit(train.take(np.arange(size)), settings_from({"method": method}))
            return 100 * expected_auc(model.bag_mean(test.matrix), test.labels)

        leads = [
            f"{np.mean([auc('c4.4', size, *p) - auc('c4.5-l', size, *p) for p in parts]):+.1f}"
            if size <= len(parts[0][0])
            else ""
            for size in SIZES
        ]
        rows.append([name, *leads])
    header = ["table", *(f"{size:,}" for size in SIZES)]
    print_table("C4.4's AUC less C4.5-L's, by training rows", header, rows)


def _logistic(train: TrainingSet, test: TrainingSet) -> dict[str, float]:
    """On standardised numbers and one column for each category, with gaps filled and flagged."""
    columns = []
    for known, fresh, width in zip(
        train.matrix, test.matrix, train.schema.n_categories, strict=True
    ):
        values, seen = np.append(known, fresh), known[~np.isnan(known)]
        columns += [np.isnan(values), *(values == code for code in range(width))]
        if width < 0 and len(seen):
            columns.append(np.nan_to_num((values - seen.mean()) / (seen.std() or 1)))
    matrix = np.column_stack(columns).astype(np.float32)
    model = LogisticRegression(max_iter=1000).fit(matrix[: len(train)], train.labels)
    predicted = np.zeros((len(test), len(train.classes)))
    predicted[:, model.classes_] = model.predict_proba(matrix[len(train) :])
    return measure(predicted, test.labels)


def against_logistic(title: str, sets: dict[str, TrainingSet], count: int) -> None:
    theirs = [[_logistic(*part) for part in splits(data, count)] for data in sets.values()]
    rows = []
    for method in ("c4.4", "c4.4-b", "bag"):
        settings = settings_from({"method": method})
        ours = [run_method(data, settings, count, Workers(2)) for data in sets.values()]
        cells = []
        for metric in ("auc", "log_loss"):
            means = np.array([np.mean([each[metric] for each in found]) for found in theirs])
            cells += record(np.array([found[metric] for found in ours]), means, metric)[:2]
        rows.append([method, *cells])
    header = ["", "AUC", "mean difference", "log-loss", "mean difference"]
    print_table(f"Against logistic regression: {title}", header, rows)


def pictures(path: Path) -> None:
    figure, grid, rows = Figure(figsize=(10, 6), layout="constrained"), np.linspace(-2, 4, 1200), []
    for (name, curve), line in zip(CURVES.items(), figure.subplots(2, 2, sharex=True), strict=True):
        for size, axes in zip((10_000, 100_000), line, strict=True):
            random = np.random.default_rng(0)
            x = random.normal(2 * random.integers(2, size=size))
            labels, errors = random.random(size) < curve(x), []
            axes.plot(grid, curve(grid), color="#8b949e", linewidth=3, label="true probability")
            for method, colour in (("c4.5", "#d1622b"), ("c4.4", "#1f6fb2")):
                fitted = pet.learner(method).fit(x[:, None], labels)
                found = fitted.predict_proba(grid[:, None])[:, 1]
                axes.plot(grid, found, color=colour, linewidth=1.3, label=method.upper())
                error = np.abs(found - curve(grid)).mean()
                errors.append(f"{error:.3f} ({fitted.model_.forest.n_leaves} leaves)")
            axes.set(title=f"{name}, {size:,} rows", ylim=(-0.02, 1.02))
            rows.append([name, f"{size:,}", *errors])
    figure.axes[0].legend(frameon=False)
    figure.supxlabel("x")
    figure.supylabel("probability of the second class")
    figure.savefig(path, dpi=90)
    print_table("Mean distance from the true curve", ["curve", "rows", "C4.5", "C4.4"], rows)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--picture", type=Path, default=Path("docs/images/gaussians.png"))
    given = parser.parse_args()
    pictures(given.picture)
    sweeps(sets := small_sets(given.data))
    lead_by_size(given.data)
    against_logistic("the 25 small sets", sets, 5)
    tables = (load(given.data, name) for name in LARGER)
    larger = {table.name: training_set(table.features, table.labels) for table in tables}
    against_logistic("7 larger tables", larger, 1)


if __name__ == "__main__":
    main()
