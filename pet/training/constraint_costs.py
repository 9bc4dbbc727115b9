"""Constraints that the rows contradict. The trees obey one anyway, by giving up its feature."""

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import rel_entr

from pet.errors import quoted
from pet.model.constraints import Constraints
from pet.statistics import effective_rows
from pet.tables.training_set import TrainingSet
from pet.tables.values import date_text, number_text

N_BINS = 20
MIN_NATS = 25  # chance alone costs about half a nat for each bin
MIN_SHARE = 0.01  # of the log-loss of the class frequencies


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
    """A warning for each constraint that costs much, judged on its feature alone."""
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
        show = date_text if data.schema.kinds[name] == "date" else number_text
        own = values[bins == worst]
        where = " to ".join(dict.fromkeys([show(own.min()), show(own.max())]))
        remarks.append(
            f"Taken alone, {quoted(name)} contradicts the constraint that "
            f"{quoted(constraints.of_class)} "
            f"{'rises' if sign > 0 else 'falls'} with it, which costs about "
            f"{costs.sum() / base:.0%} of log-loss. Where it is {where}, the rate is "
            f"{rates[worst]:.1%}, and the constraint makes it {ordered[worst]:.1%}. Check its "
            "direction, and read any special code as missing."
        )
    return remarks
