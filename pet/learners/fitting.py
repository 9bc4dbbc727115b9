"""From a training set and settings to a Model."""

import shlex
from dataclasses import replace

from pet.errors import PetError, listed
from pet.learners.assembly import assemble, forcing_of
from pet.learners.copies import group_near_copies, group_repeats
from pet.learners.counts import with_counts
from pet.learners.factory import ONE_THREAD, Workers
from pet.learners.fitted import FittedTrees, cross_validated
from pet.learners.hyperparameters import BagPlan, Hyperparameters
from pet.learners.large.learner import can_stream, fit_large, is_large
from pet.learners.large.table import LargeTable
from pet.learners.methods import METHODS
from pet.learners.unknown_bias import with_unknown_bias
from pet.learners.vocabulary import with_lexicons
from pet.model.calibration import fit_calibrator
from pet.scoring.model import Model
from pet.statistics import effective_rows
from pet.tables.training_set import TrainingSet


def check_weights(data: TrainingSet, settings: Hyperparameters) -> None:
    """Refuse weights that leave next to no data."""
    if data.weights is None or data.are_counts:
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
    if not settings.binary_splits and total < max(min(10, n_rows / 2), min(101, n_rows / 10)):
        raise PetError(
            f"the weights of the {n_rows:,} rows add up to {total:.3g}, and {settings.method!r} "
            "takes a weight as a number of cases; scale the weights to a mean of 1, or use the "
            "method 'auto'"
        )


def reads_text(settings: Hyperparameters) -> bool:
    return settings.method == "auto"


def refuse_text(names: list[str]) -> None:
    """Refuse the text columns, if there are any, of a method that cannot read them."""
    if names:
        raise PetError(
            f"only the method 'auto' reads text, so {listed(names)} cannot be text here; give "
            f"--categorical {shlex.quote(names[0])} or --drop {shlex.quote(names[0])}"
        )


def fit(data: TrainingSet, settings: Hyperparameters, workers: Workers = ONE_THREAD) -> Model:
    """Learn a model, after seeing to the table's counts and copies."""
    data = with_counts(data, settings.weights_are)
    if not (settings.is_as_published or data.are_counts):
        data = group_near_copies(group_repeats(data))
    return fit_examined(data, settings, workers)[0]


def fit_examined(
    data: TrainingSet, settings: Hyperparameters, workers: Workers
) -> tuple[Model, BagPlan | None]:
    """Fit to a table whose copies and counts have been seen to. Also return `auto`'s choices."""
    check_weights(data, settings)
    if not reads_text(settings):
        refuse_text([data.schema.names[place] for place in data.texts])
    if can_stream(settings) and is_large(data):
        return fit_large(LargeTable.of(data), settings, workers).model, None
    is_weighted = data.weights is not None and not data.are_counts
    forcing = forcing_of(data, settings)
    if settings.binary_splits and is_weighted:
        # The papers' methods take a weight as a number of cases. Ours judge a split by the
        # evidence for it, which a weight's unit must not change.
        data = replace(data, weights=data.row_weights / data.row_weights.mean())

    def learn(rows: TrainingSet, chosen: Hyperparameters) -> FittedTrees:
        return METHODS[settings.method].learn(rows, chosen, forcing, workers)

    named = with_lexicons(data)
    fitted = learn(named, settings)
    if settings.calibrate and fitted.calibrator is None:
        plain = settings.model_copy(update={"calibrate": False})
        unseen = cross_validated(named, settings.seed, lambda part: learn(part, plain))
        fitted = replace(fitted, calibrator=fit_calibrator(*unseen)[0])
    model = assemble(fitted, named, settings, data.class_weights, is_weighted)
    if settings.calibrate:
        model = with_unknown_bias(model, data, workers)
    return model, fitted.bag_plan
