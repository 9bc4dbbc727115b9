"""A new calibrator for the same trees, fitted to recent rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from zlib import crc32

import numpy as np
import polars as pl

from pet.errors import PetError, quoted
from pet.evaluation.assessment import Assessment
from pet.evaluation.matrix import Matrix
from pet.evaluation.missing_outcomes import Account
from pet.evaluation.reject_inference import rows_to_fit
from pet.learners.counts import written_out
from pet.learners.fitting import check_weights
from pet.learners.hyperparameters import Hyperparameters
from pet.metrics import expected_auc
from pet.model.calibration import Calibrator, fit_calibrator, unchanged
from pet.scoring.model import Model
from pet.statistics import drawn_evenly, effective_rows
from pet.tables.training_set import TrainingSet, distinct_texts, number_groups

MIN_CASES = 10  # in each of two classes; fewer cannot place even a base rate
MAX_FITTED = 1_000_000  # rows, for a calibrator's few numbers
N_FOLDS = 5
N_HASHES = 100  # enough to know the same rows again


def folds_of(hashes: np.ndarray, groups: pl.Series | None) -> np.ndarray:
    """Each row's fold. It hangs on the row's values or its group alone, so that a later table
    which holds the same row puts it in the same fold."""
    folds = (hashes % np.uint64(N_FOLDS)).astype(np.int64)
    if groups is not None:
        names = distinct_texts(groups)
        numbers = number_groups(groups)
        named = numbers - (numbers.max() + 1 - len(names))  # rows with no group come first
        of_name = np.array([crc32(name.encode()) % N_FOLDS for name in names], np.int64)
        folds[named >= 0] = of_name[named[named >= 0]]
    return folds


def was_calibrated_on(hashes: Sequence[int], given: np.ndarray) -> bool:
    """Whether any of the `given` hashes is among the lowest `hashes` that a version keeps."""
    kept = np.array(hashes, np.uint64)
    return bool(len(kept) and np.isin(kept, given[given <= kept.max()]).any())


def out_of_fold(
    model: Model, calibrators: Sequence[Calibrator], matrix: Matrix, folds: np.ndarray
) -> np.ndarray:
    """Each row's probabilities, by the calibrator that was fitted without its fold."""
    without = [replace(model, calibrator=calibrator) for calibrator in calibrators]
    probabilities = np.empty((len(folds), len(model.classes)))

    def fill(block: np.ndarray, at: slice) -> None:
        for fold in np.unique(folds[at]):
            is_in = folds[at] == fold
            probabilities[at][is_in] = without[fold].estimate(block[:, is_in])[1]

    matrix.each(fill, "Scoring out of fold")
    return probabilities


@dataclass(frozen=True)
class Recalibrated:
    """The new model, a calibrator for each fold that was fitted without it, the lowest hashes of
    the rows, and the number of them whose labels were inferred."""

    model: Model
    fold_calibrators: list[Calibrator]
    hashes: list[int]
    n_inferred: int


def _check(found: Assessment) -> None:
    """Refuse outcomes that no calibrator can be fitted to."""
    classes = found.model.classes
    sizes = np.bincount(found.labels, found.sample.cases, len(classes))
    second = np.argsort(sizes)[-2]
    if sizes[second] < MIN_CASES:
        raise PetError(
            f"only {sizes[second]:.0f} rows are of the class {quoted(classes[second])}, and "
            f"a calibrator needs {MIN_CASES} in each of two classes; wait for more outcomes"
        )
    area = expected_auc(found.probabilities, found.labels, found.weights)
    n_cases = sizes.sum() if found.sample.are_counts else effective_rows(found.weights)
    rate = sizes[second] / sizes.sum()
    if area < 0.5 - 2 / np.sqrt(12 * n_cases * rate * (1 - rate)):  # two standard errors
        raise PetError(
            f"the ranking is reversed on these rows: AUC is {area:.2f}. A calibrator keeps the "
            "order, so it cannot mend that; check the labels and the features, or retrain"
        )


def _thinned(
    raw: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """About `MAX_FITTED` rows at most, at even steps along each class's own probability. Each
    class keeps the exact sum of its weights."""
    if len(labels) <= MAX_FITTED:
        return raw, labels, weights
    totals = np.bincount(labels, weights)
    sizes = np.ceil(MAX_FITTED * totals / totals.sum()).astype(np.int64)
    drawn = []
    for label in np.flatnonzero(sizes):
        rows = np.flatnonzero(labels == label)
        rows = rows[np.argsort(raw[rows, label])]
        drawn.append(rows[drawn_evenly(weights[rows], sizes[label])])
    rows = np.concatenate(drawn)
    return raw[rows], labels[rows], (totals / sizes.clip(1))[labels[rows]]


def recalibrate(
    found: Assessment, account: Account, folds: np.ndarray, times: np.ndarray | None = None
) -> Recalibrated:
    """Fit to the rows of `found`. Their class rates take the place of training's, and of any
    stored priors."""
    model = found.model
    cases = found.sample.cases
    fitting = rows_to_fit(account, found.labels, found.probabilities, times, cases)
    rows = fitting.rows
    _check(found.take(np.isin(np.arange(len(folds)), rows[~fitting.is_inferred])))
    weights = found.weights[rows] * fitting.share
    if cases is None:
        weights *= np.where(fitting.is_inferred, 1, account.stands_for[rows])
    data = TrainingSet(
        model.schema,
        model.classes,
        np.empty((0, len(rows))),
        fitting.labels,
        weights,
        are_counts=cases is not None,
    )
    check_weights(data, Hyperparameters(binary_splits=True))
    matrix = found.matrix.take(rows)
    raw = np.concatenate(matrix.each(lambda block, _: model.estimate(block)[0], "Scoring"))
    # Rows with unknown values get less of the calibrator, so they would mislead it.
    is_whole = ~np.concatenate(matrix.each(lambda block, _: model.unknown(block).any(axis=0)))
    is_used = (weights > 0) & (is_whole | (is_whole.mean() <= 0.5))

    def fitted(chosen: np.ndarray) -> Calibrator:
        if not chosen.any():
            return model.calibrator or unchanged(len(model.classes))
        pieces = written_out(data, raw[chosen], data.labels[chosen], weights[chosen])
        return fit_calibrator(*_thinned(*pieces))[0]

    sizes = np.maximum(data.class_weights, weights[is_used].min() / len(model.classes))
    frequencies = tuple((sizes / sizes.sum()).tolist())
    return Recalibrated(
        replace(model, calibrator=fitted(is_used), frequencies=frequencies, priors=None),
        [fitted(is_used & (folds[rows] != fold)) for fold in range(N_FOLDS)],
        pl.Series(matrix.hashes[~fitting.is_inferred]).unique().sort().head(N_HASHES).to_list(),
        len(np.unique(rows[fitting.is_inferred])),
    )
