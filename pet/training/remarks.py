"""What training tells the user of a table: columns that give the label away, constraints that the
rows contradict, what was made of repeats and weights, and drift along the rows."""

import shlex

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import rel_entr

from pet.errors import quoted
from pet.learners.time_order import drifting_counts
from pet.model.constraints import Constraints
from pet.statistics import effective_rows, numbered
from pet.tables.training_set import TrainingSet
from pet.training.column_score import column_score, folds_of, intervals
from pet.training.texts import telling_words

_SAMPLE = 6_000  # rows that leaks are sought in
_MIN_Z = 3
_MIN_SKILL = 0.8  # as when a column tells 95% of two even classes
_MIN_SKILL_OF_GAPS = 0.25  # as when it is filled in for a third of one class

N_BINS = 20  # that a constraint is judged in
MIN_NATS = 25  # chance alone costs about half a nat for each bin
MIN_SHARE = 0.01  # of the log-loss of the class frequencies


def _sample(data: TrainingSet) -> tuple[TrainingSet, np.ndarray]:
    """Rows of every class, however rare, and the weights that restore the classes' shares."""
    sizes = np.bincount(data.labels)
    chances = np.minimum(1, max(20, _SAMPLE / len(sizes)) / np.maximum(sizes, 1))
    rows = np.flatnonzero(np.random.default_rng(0).random(len(data)) < chances[data.labels])
    sample = data.take(rows)
    return sample, sample.row_weights / sample.row_weights.mean() / chances[sample.labels]


def leak_remarks(data: TrainingSet) -> list[str]:
    """A sentence for each column that all but determines the class."""
    sample, weights = _sample(data)
    labels = sample.labels
    folds = folds_of(sample.row_groups)
    remarks = []
    for place, (feature, values) in enumerate(
        zip(data.schema.features, sample.matrix, strict=True)
    ):
        is_ordered = feature.is_numeric or feature.is_date
        cells = intervals(values, labels) if is_ordered else numbered(values)
        score = column_score(cells, labels, folds, weights)
        if place in sample.texts:
            by_word = telling_words(sample.texts[place], labels)
            score = max(score, column_score(by_word, labels, folds, weights))
        least = _MIN_SKILL
        how = f"by itself it removes {score.skill:.0%} of the error"
        is_filled = ~np.isnan(values)
        filled = np.bincount(labels, weights * is_filled)
        only = int(filled.argmax())
        if score.skill < least and filled[only] > 0.99 * filled.sum():
            score = column_score(1 * is_filled, 1 * (labels == only), folds, weights)
            least = _MIN_SKILL_OF_GAPS
            how = f"it is filled in only, or almost only, for the class {data.classes[only]!r}"
        if score.skill >= least and score.z >= _MIN_Z:
            remarks.append(
                f"The column {feature.name!r} gives the label away: {how}. Unless it is known "
                "before the outcome, the metrics are too good: give "
                f"--drop {shlex.quote(feature.name)}."
            )
    return remarks


def _bins(values: np.ndarray) -> np.ndarray:
    """Bins of like size. A common value, such as a special code, has one to itself."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    is_common = counts > len(values) / N_BINS / 2
    starts = np.diff(np.cumsum(counts) * N_BINS // (len(values) + 1), prepend=-1) > 0
    starts |= is_common | np.roll(is_common, 1)
    return (np.cumsum(starts) - 1)[places]


def _losses(rates: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    return rel_entr(rates, fitted) + rel_entr(1 - rates, 1 - fitted)


def constraint_remarks(data: TrainingSet, constraints: Constraints | None) -> list[str]:
    """A warning for each constraint that costs much, judged on its feature alone. The trees
    obey it anyway, by giving up that feature."""
    if constraints is None:
        return []
    is_hit = data.labels == data.classes.index(constraints.of_class)
    weights = data.row_weights * effective_rows(data.row_weights) / data.row_weights.sum()
    base = weights @ _losses(is_hit * 1.0, np.average(is_hit, weights=weights))
    remarks = []
    for name, sign in constraints.signs(constraints.of_class).items():
        place = data.schema.names.index(name)
        known = ~np.isnan(data.matrix[place])
        if not known.any():
            continue
        values = data.matrix[place, known]
        bins = _bins(values)
        sizes = np.bincount(bins, weights[known])
        rates = np.bincount(bins, (weights * is_hit)[known]) / sizes
        ordered = isotonic_regression(rates, weights=sizes, increasing=sign > 0).x
        costs = sizes * _losses(rates, ordered.clip(1e-12, 1 - 1e-12))
        if costs.sum() < max(MIN_NATS, MIN_SHARE * base):
            continue
        worst = int(costs.argmax())
        show = data.schema.features[place].text
        own = values[bins == worst]
        where = " to ".join(f"{show(end)}" for end in np.unique([own.min(), own.max()]))
        remarks.append(
            f"Taken alone, {quoted(name)} contradicts the constraint that "
            f"{quoted(constraints.of_class)} "
            f"{'rises' if sign > 0 else 'falls'} with it, which costs about "
            f"{costs.sum() / base:.0%} of log-loss. Where it is {where}, the rate is "
            f"{rates[worst]:.1%}, and the constraint makes it {ordered[worst]:.1%}. Check its "
            "direction, and read any special code as missing."
        )
    return remarks


def case_remarks(data: TrainingSet, grouped: TrainingSet) -> list[str]:
    """What was made of the weights, and of the repeats that `grouped` keeps together."""
    if data.are_counts:
        return [
            f"The weights are taken as counts: {len(data):,} rows stand for {data.cases.sum():,} "
            "cases. If they are not, give --weights-are importance."
        ]
    remarks = []
    if n_repeats := data.row_groups.max() - grouped.row_groups.max():
        remarks.append(
            f"{n_repeats:,} of the {len(data):,} rows repeat others, or nearly, and may be copies. "
            "All are learned from, but none is measured by a model that saw its like."
        )
    if data.weights is not None:
        remarks.append(
            "The weights are taken as each row's importance: the evidence is that of "
            f"{effective_rows(data.weights):,.0f} equal rows. If they count cases, give "
            "--weights-are counts."
        )
    return remarks


def drift_remarks(data: TrainingSet, grouped: TrainingSet) -> list[str]:
    """A remark if the class rate changes along the rows, so that a random hold-out would flatter.
    Of the copies that `grouped` keeps together, one counts."""
    if data.times is not None or data.are_counts:
        return []
    labels = data.labels
    if data.groups is None:
        shuffled = np.random.default_rng(0).permutation(len(data))
        one_each = shuffled[np.unique(grouped.row_groups[shuffled], return_index=True)[1]]
        labels = labels[np.sort(one_each)]
    if (parts := drifting_counts(labels, data.n_classes, 5)) is None:
        return []
    rates = parts / parts.sum(axis=1, keepdims=True)
    moved = int(np.argmax(np.ptp(rates, axis=0) / np.sqrt(rates.mean(axis=0) + 1e-9)))
    return [
        f"The class rate drifts with row order: {data.classes[moved]!r} is "
        f"{', '.join(f'{rate:.1%}' for rate in rates[:, moved])} of each fifth in turn. If the "
        "rows are in date order, a random hold-out flatters: give --time COLUMN."
    ]
