"""Provost and Domingos' protocol: repeated 2/3 to 1/3 splits, and tests over the data sets."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr
from scipy.stats import rankdata

from pet.errors import PetError
from pet.learners.factory import ONE_THREAD, Workers
from pet.learners.fitting import fit
from pet.learners.hyperparameters import Hyperparameters
from pet.metrics import measure
from pet.tables.training_set import TrainingSet

METRICS = ("auc", "log_loss", "half_brier")
# A table ties when the two means agree to the precision of the paper's Table 1.
DECIMALS = {"auc": 3, "log_loss": 4, "half_brier": 4}


def splits(data: TrainingSet, count: int = 20) -> Iterator[tuple[TrainingSet, TrainingSet]]:
    """Random training and test parts, each with the whole table's categories and classes. Groups
    stay whole; without any, these are the paper's splits."""
    groups = data.row_groups
    n_groups = groups.max() + 1
    data = replace(data, groups=None)  # the papers' methods sample single rows
    for seed in range(count):
        places = np.argsort(np.random.RandomState(seed).permutation(n_groups))[groups]
        order = np.argsort(places, kind="stable")
        cut = np.count_nonzero(places < round(2 * n_groups / 3))
        yield data.take(order[:cut]), data.take(order[cut:])


def run_method(
    data: TrainingSet,
    settings: Hyperparameters,
    count: int = 20,
    workers: Workers = ONE_THREAD,
    after_each: Callable[[], None] | None = None,
) -> dict[str, float]:
    """Each metric's mean over the splits, its standard error, and the mean number of leaves."""
    measured = []
    for number, (train, test) in enumerate(splits(data, count)):
        model = fit(train, settings.model_copy(update={"seed": settings.seed + number}), workers)
        _, predicted = model.estimate(test.matrix_for(model.schema))
        measured.append(measure(predicted, test.labels, test.weights))
        measured[-1]["leaves"] = model.forest.n_leaves / model.forest.n_trees
        if after_each:
            after_each()
    summary = {}
    for name in (*METRICS, "leaves"):
        values = [each[name] for each in measured if name in each]
        if not values:
            raise PetError(
                "no test part has two classes, so there is no AUC; the table is too small"
            )
        summary[name] = float(np.mean(values))
        summary[f"{name}_se"] = float(np.std(values) / np.sqrt(max(len(values) - 1, 1)))
    return summary


def sign_test(wins: int, ties: int, losses: int) -> float:
    """The paper's sign test: one-sided, normal approximation, and a tie as half a win."""
    return float(ndtr(-abs(wins - losses) / np.sqrt(wins + ties + losses)))


def wilcoxon_test(differences: np.ndarray) -> float:
    """One-sided signed-rank test, exact, with zeros dropped and equal sizes sharing ranks."""
    differences = differences[differences != 0]
    ranks = np.rint(2 * rankdata(np.abs(differences))).astype(int)
    chances = np.zeros(ranks.sum() + 1)
    chances[0] = 1
    for rank in ranks:
        chances = (chances + np.append(np.zeros(rank), chances[:-rank])) / 2
    smaller = min(ranks[differences > 0].sum(), ranks[differences < 0].sum())
    return float(chances[: smaller + 1].sum())


@dataclass(frozen=True)
class Contest:
    """The first method against the second, over several tables. The p-values are one-sided, in
    favour of whichever leads."""

    wins: int
    ties: int
    losses: int
    mean_difference: float
    sign_p: float
    wilcoxon_p: float


def contest(first: Any, second: Any, metric: str = "auc") -> Contest:
    first = np.asarray(first)
    second = np.asarray(second)
    decimals = DECIMALS[metric]
    ahead = np.round(first.round(decimals) - second.round(decimals), decimals)
    ahead *= 1 if metric == "auc" else -1
    record = int(np.sum(ahead > 0)), int(np.sum(ahead == 0)), int(np.sum(ahead < 0))
    return Contest(
        *record, float(np.mean(first - second)), sign_test(*record), wilcoxon_test(ahead)
    )


def contests(results: Mapping[str, Mapping[str, Mapping[str, float]]]) -> list[dict[str, Any]]:
    """Every pair of methods on every metric. `results` goes by table, then method."""
    methods = list(next(iter(results.values())))

    def column(method: str, metric: str) -> list[float]:
        return [found[method][metric] for found in results.values()]

    return [
        {"method": later, "against": earlier, "metric": metric}
        | vars(contest(column(later, metric), column(earlier, metric), metric))
        for metric in METRICS
        for place, later in enumerate(methods)
        for earlier in methods[:place]
    ]
