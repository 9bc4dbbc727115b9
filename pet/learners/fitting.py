"""From a training set and settings to a Model."""

from dataclasses import replace

import numpy as np

from pet.errors import PetError
from pet.learners.constraining import checked_constraints
from pet.learners.counts import Counts, with_counts
from pet.learners.factory import Workers
from pet.learners.fitted import FittedTrees, cross_validated
from pet.learners.forcing import parse_forcing
from pet.learners.hyperparameters import BagPlan, Settings
from pet.learners.methods import METHODS
from pet.learners.near_copies import group_near_copies
from pet.learners.repeats import group_repeats
from pet.learners.unknown_bias import with_unknown_bias
from pet.model.calibration import fit_calibrator
from pet.scoring.model import Model
from pet.statistics import effective_rows
from pet.tables.training_set import TrainingSet
from pet.validation import checked_priors


def check_weights(data: TrainingSet, settings: Settings) -> None:
    """Refuse weights that leave next to no data."""
    if data.weights is None or isinstance(data, Counts):
        return
    n_rows = len(data)
    total = data.weights.sum()
    effective = effective_rows(data.weights)
    if effective < max(min(10, n_rows / 10), min(30, n_rows / 100)):
        raise PetError(
            f"the weights are so unequal that the {n_rows:,} rows count as {effective:.1f}: the "
            f"largest, {data.weights.max():g}, is {data.weights.max() / total:.0%} of their sum; "
            "correct or cap the largest weights, or train without weights"
        )
    if not settings.is_ours and total < max(min(10, n_rows / 2), min(101, n_rows / 10)):
        raise PetError(
            f"the weights of the {n_rows:,} rows add up to {total:.3g}, and {settings.method!r} "
            "takes a weight as a number of cases; scale the weights to a mean of 1, or use the "
            "method 'auto'"
        )


def fit(data: TrainingSet, settings: Settings, workers: Workers | None = None) -> Model:
    """Learn a model, after seeing to the table's counts and copies."""
    data = with_counts(data, settings.weights_are)
    if not (settings.is_as_published or isinstance(data, Counts)):
        data = group_near_copies(group_repeats(data))
    return fit_examined(data, settings, workers or Workers())[0]


def fit_examined(
    data: TrainingSet, settings: Settings, workers: Workers
) -> tuple[Model, BagPlan | None]:
    """Fit to a table whose copies and counts have been seen to. Also return `auto`'s choices."""
    check_weights(data, settings)
    ours = settings.is_ours
    is_weighted = data.weights is not None and not isinstance(data, Counts)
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
    weights = data.class_weights
    one_case = data.row_weights.mean() if is_weighted else 1.0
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
