"""A new calibrator for the same trees, fitted to recent rows."""

from dataclasses import replace

import numpy as np
import polars as pl

from pet.errors import PetError, quoted
from pet.evaluation.assessment import Assessment
from pet.evaluation.reference import Reference, reference_of
from pet.learners.cases import check_weights, examine, without_copies
from pet.learners.counts import written_out
from pet.learners.hyperparameters import Settings
from pet.learners.out_of_sample import deal, folds
from pet.model import Model
from pet.probabilities.calibration import fit_calibrator
from pet.tables.encoding import encode
from pet.tables.rows import Rows
from pet.tables.training_set import TrainingSet

MIN_CASES = 10  # in each of two classes; fewer cannot place even a base rate


def _refitted(model: Model, data: TrainingSet) -> Model:
    """The recent rows' class rates take the place of training's, and of any stored priors."""
    # Rows with unknown values get less of the calibrator, so they would mislead it.
    whole = np.flatnonzero(~model.unknown(data.matrix).any(axis=0))
    rows = data.take(whole) if 2 * len(whole) > len(data) else data
    raw, _ = model.estimate(rows.matrix)
    calibrator, _ = fit_calibrator(*written_out(rows, raw, rows.labels, rows.row_weights))
    weights = np.maximum(data.class_weights, data.row_weights.min() / len(data.classes))
    frequencies = tuple((weights / weights.sum()).tolist())
    return replace(model, calibrator=calibrator, frequencies=frequencies, priors=None)


def recalibrate(model: Model, data: TrainingSet) -> tuple[Model, Assessment]:
    """The recalibrated model, and its measure on these rows: each by a calibrator that was fitted
    to the other folds. `data` is encoded under the model's schema and classes."""
    data = without_copies(*examine(data.take(np.flatnonzero(data.row_weights))))
    check_weights(data, Settings(is_ours=True))
    sizes = np.bincount(data.labels, getattr(data, "cases", None), len(data.classes))
    if sizes[second := np.argsort(sizes)[-2]] < MIN_CASES:
        raise PetError(
            f"only {sizes[second]:.0f} rows are of the class {quoted(data.classes[second])}, and "
            f"a calibrator needs {MIN_CASES} in each of two classes; wait for more outcomes"
        )
    new, (dealt, fold) = _refitted(model, data), deal(data, 0)
    if len(np.unique(fold)) < 2:
        raise PetError("all the rows are in one group, so none can be held out")
    unseen = np.empty((len(dealt), len(data.classes)))
    for part, held in folds(dealt, fold):
        unseen[held] = _refitted(model, part).estimate(dealt.matrix[:, held])[1]
    return new, Assessment(new, "test", dealt.matrix, unseen, dealt.labels, dealt.row_weights, [])


def for_population(model: Model, rows: pl.DataFrame) -> tuple[Model, Reference]:
    """The model with the class rates that it expects of all these rows, and its answers for them.
    The rows that have outcomes, such as approved loans, may be far safer than the rest."""
    encoded = encode(model.schema, Rows(rows, model.schema.kinds))
    encoded.raise_first_fault()
    rates = model.estimate(encoded.matrix)[1].mean(axis=0)
    model = replace(model, frequencies=tuple(rates.tolist()))
    answers, unknown = model.estimate(encoded.matrix)[1], np.zeros(rows.height, np.int64)
    found = Assessment(model, "test", encoded.matrix, answers, unknown, np.ones(rows.height), [])
    return model, replace(reference_of(model, found), cost=None)
