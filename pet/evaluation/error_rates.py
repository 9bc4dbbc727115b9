"""The share of each true class that got each action, as far as the outcomes can tell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pet.evaluation.missing_outcomes import MEASURED, NEARLY_ALL, NEXT_TO_NONE, YOUNG
from pet.evaluation.ratios import rate_interval
from pet.evaluation.resampling import SampleDesign


@dataclass(frozen=True)
class ErrorRate:
    """The share of a class's rows that got an action, such as the good ones that were declined.

    It rests on so many `outcomes` of the class. `interval` (95%) holds however the unseen and open
    outcomes turn out. `share` is None if those are over a tenth of the class or of any action.
    """

    class_name: str
    action: str
    outcomes: int
    share: float | None
    interval: tuple[float, float]


@dataclass(frozen=True)
class DecidedRows:
    """Rows with their labels (-1 for none), and a mask of those given each action. `standing` and
    `stands_for` are as in an `Account`."""

    classes: Sequence[str]
    labels: np.ndarray
    sample: SampleDesign
    actions: Mapping[str, np.ndarray]
    standing: np.ndarray
    stands_for: np.ndarray

    def take(self, rows: np.ndarray) -> "DecidedRows":
        return DecidedRows(
            self.classes,
            self.labels[rows],
            self.sample.take(rows),
            {name: given[rows] for name, given in self.actions.items()},
            self.standing[rows],
            self.stands_for[rows],
        )


def _weights(rows: DecidedRows) -> np.ndarray:
    """Each row's weight, with that of a measured row which has no outcome passed to those of its
    action that do. Where next to none of them do, it keeps its weight and could be of any class."""
    weights = rows.sample.weights * (rows.standing != YOUNG)
    for given in rows.actions.values():
        measured = given & (rows.standing == MEASURED)
        due = weights[measured].sum()
        seen = weights[measured] * rows.stands_for[measured]
        if seen.sum() > NEXT_TO_NONE * due:
            weights[measured] = seen * due / seen.sum()
    return weights


def error_rates(rows: DecidedRows) -> list[ErrorRate]:
    """For each class in turn, the rate of each action."""
    weights = _weights(rows)
    is_unknown = (rows.labels < 0) & (weights > 0)
    unknown = weights[is_unknown].sum()
    is_each_seen = all(
        weights[given & ~is_unknown].sum() >= NEARLY_ALL * weights[given].sum()
        for given in rows.actions.values()
    )
    # An outcome that stands for several cases is no more evidence than its own.
    inflation = np.max(weights / np.maximum(rows.sample.weights, 1e-300), initial=1)
    scale = inflation if rows.sample.are_counts else 1
    sample = replace(rows.sample, weights=weights / scale, is_open=None)
    found = []
    for place, name in enumerate(rows.classes):
        is_of_class = (rows.labels == place) & (weights > 0)
        own = sample.take(is_of_class)
        known = weights[is_of_class].sum()
        is_judged = is_each_seen and known > 0 and known >= NEARLY_ALL * (known + unknown)
        cases = rows.sample.cases
        outcomes = int(np.sum(is_of_class if cases is None else cases[is_of_class]))
        for action, given in rows.actions.items():
            share = own.mean(given[is_of_class]) if is_judged else None
            if unknown:
                fewest = is_of_class | is_unknown & ~given
                most = is_of_class | is_unknown & given
                low = _interval(given[fewest], sample.take(fewest))[0]
                high = _interval(given[most], sample.take(most))[1]
            else:
                low, high = _interval(given[is_of_class], own)
            found.append(ErrorRate(name, action, outcomes, share, (low, high)))
    return found


def _interval(given: np.ndarray, sample: SampleDesign) -> tuple[float, float]:
    return rate_interval(given, sample) if len(given) else (0.0, 1.0)
