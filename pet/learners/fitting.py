"""From a training set and settings to a Model."""

from dataclasses import replace

import numpy as np

from pet.errors import PetError
from pet.learners.cases import check_weights, examine, without_copies
from pet.learners.constraining import checked_constraints
from pet.learners.counts import Counts
from pet.learners.factory import Workers
from pet.learners.fitted import FittedTrees, cross_validated
from pet.learners.forcing import parse_forcing
from pet.learners.hyperparameters import BagPlan, Settings
from pet.learners.methods import METHODS
from pet.learners.unknown_bias import with_unknown_bias
from pet.model.calibration import fit_calibrator
from pet.scoring.model import Model
from pet.tables.training_set import TrainingSet
from pet.validation import checked_priors


def fit(data: TrainingSet, settings: Settings, workers: Workers | None = None) -> Model:
    """Learn a model, after seeing to the table's copies and counts."""
    if data.weights is not None or not settings.is_as_published:
        data, originals = examine(data)
        data = data if settings.is_as_published else without_copies(data, originals)
    return fit_examined(data, settings, workers or Workers())[0]


def fit_examined(
    data: TrainingSet, settings: Settings, workers: Workers
) -> tuple[Model, BagPlan | None]:
    """Fit to a table whose copies and counts have been seen to. Also return `auto`'s choices."""
    check_weights(data, settings)
    ours, is_weighted = settings.is_ours, data.weights is not None and not isinstance(data, Counts)
    priors = None if settings.priors is None else checked_priors(data.classes, settings.priors)
    forcing = parse_forcing(data.schema, data.matrix, settings.forced_tests, ours)
    if constraints := checked_constraints(data, settings):
        directions = constraints.directions(data.schema, data.classes)
        forcing = replace(forcing, directions=tuple(directions.tolist()))
    if data.groups is not None and data.groups.max() == 0:
        raise PetError("all the rows are in one group, so none can be held out")
    if ours and is_weighted:
        # The papers' methods take a weight as a number of cases. Ours judge a split by the
        # evidence for it, which a weight's unit must not change.
        data = replace(data, weights=data.row_weights / data.row_weights.mean())

    def learn(rows: TrainingSet, chosen: Settings) -> FittedTrees:
        return METHODS[settings.method].learn(rows, chosen, forcing, workers)

    fitted = learn(data, settings)
    calibrator = fitted.calibrator if settings.calibrate else None
    if settings.calibrate and calibrator is None:
        plain = settings.model_copy(update={"calibrate": False})
        unseen = fitted.unseen or cross_validated(data, settings.seed, lambda d: learn(d, plain))
        calibrator, _ = fit_calibrator(*unseen)
    weights, one_case = data.class_weights, data.row_weights.mean() if is_weighted else 1.0
    weights = np.where(weights > 0, weights, one_case / len(weights))
    counted = "bootstrap draws" if fitted.bootstrapped else "training rows"
    model = Model(
        method=settings.method,
        schema=data.schema,
        classes=data.classes,
        forest=fitted.forest,
        probabilities=fitted.probabilities,
        counts_are=f"weighted {counted}" if is_weighted else counted,
        frequencies=tuple((weights / weights.sum()).tolist()),
        calibrator=calibrator,
        priors=priors,
        correction=fitted.correction,
        constraints=constraints,
    )
    return with_unknown_bias(model, data, workers) if settings.calibrate else model, fitted.bag_plan
