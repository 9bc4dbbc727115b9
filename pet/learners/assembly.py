"""From a table and its settings to what a learner needs, and from its trees to a Model."""

from dataclasses import replace

import numpy as np

from pet.errors import PetError
from pet.learners.fitted import FittedTrees
from pet.learners.forcing import Forcing, checked_constraints, parse_forcing
from pet.learners.hyperparameters import Hyperparameters
from pet.learners.uncertainty import uncertainty_of
from pet.scoring.model import Model
from pet.tables.training_set import TrainingSet
from pet.validation import checked_priors


def forcing_of(data: TrainingSet, settings: Hyperparameters) -> Forcing:
    """The forced tests and constraints. Whatever in the settings does not suit the table is
    refused here, before a tree grows."""
    if settings.priors is not None:
        checked_priors(data.classes, settings.priors)
    forcing = parse_forcing(data.schema, data.matrix, settings.forced_tests, settings.binary_splits)
    if constraints := checked_constraints(data, settings):
        directions = constraints.directions(data.schema, data.classes)
        forcing = replace(forcing, directions=tuple(directions.tolist()))
    if data.groups is not None and data.groups.max() == 0:
        raise PetError("all the rows are in one group, so none can be held out")
    return forcing


def assemble(
    fitted: FittedTrees,
    data: TrainingSet,
    settings: Hyperparameters,
    class_weights: np.ndarray,
    is_weighted: bool,
) -> Model:
    """The model of trees that were fitted to `data`, which may be a sample of the table that the
    last two describe."""
    one_case = data.row_weights.mean() if is_weighted else 1.0
    weights = np.where(class_weights > 0, class_weights, one_case / len(class_weights))
    counted = "bootstrap draws" if fitted.bootstrapped else "training rows"
    priors = None if settings.priors is None else checked_priors(data.classes, settings.priors)
    model = Model(
        method=settings.method,
        schema=replace(data.schema, lexicons=fitted.lexicons or data.schema.lexicons),
        classes=data.classes,
        forest=fitted.forest,
        probabilities=fitted.probabilities,
        counts_are=f"weighted {counted}" if is_weighted else counted,
        frequencies=tuple((weights / weights.sum()).tolist()),
        calibrator=fitted.calibrator if settings.calibrate else None,
        priors=priors,
        correction=fitted.correction,
        constraints=checked_constraints(data, settings),
    )
    return replace(model, uncertainty=uncertainty_of(model, data, fitted.misfit))
