"""Registering a version's trees again, with a calibrator fitted to recent rows."""

import logging
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from pet.errors import PetError
from pet.evaluation import recalibration
from pet.evaluation.assessment import Assessment, assess
from pet.evaluation.missing_outcomes import MEASURED
from pet.evaluation.money import policy_query
from pet.evaluation.policies import repriced, stored_actions
from pet.evaluation.provenance import MeasuredOn
from pet.evaluation.recalibration import folds_of, out_of_fold
from pet.evaluation.reference import reference_of
from pet.learners.hyperparameters import WeightsAre
from pet.sources.read_options import ReadOptions
from pet.training.job import TrainedModel
from registry.artifact import LoadedVersion
from registry.derive import register_variant
from registry.evidence import load_fingerprints
from registry.loading import load_ref
from registry.roles import Columns
from registry.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recalibration:
    """The new version, and the old one's measure on the same rows."""

    source: LoadedVersion
    made: LoadedVersion
    before: Assessment


def _refuse_training_rows(store: Store, loaded: LoadedVersion, seen: Assessment) -> bool | None:
    """Return False if the rows are new to the version's trees, or None if that cannot be told."""
    if (fingerprints := load_fingerprints(store, loaded)) is None:
        return None
    overlap = fingerprints.overlap(seen.matrix, seen.sample.cases)
    if overlap.is_excessive:
        raise PetError(
            f"{overlap.share:.0%} of these rows trained {loaded.version}, so its probabilities fit "
            "them too well to calibrate on; give later rows"
        )
    return overlap.trained_on


def register_recalibrated(
    ref: str, data: Any, columns: Columns, reading: ReadOptions
) -> Recalibration:
    """`data` is a path or a data frame."""
    store = Store()
    loaded = load_ref(store, ref)
    model = loaded.model
    columns = columns.completed([loaded])
    query = policy_query(model)
    costed = query.columns if query else {}
    needed = costed if query and query.policy and query.policy.capacity else {}
    table, context = columns.read(data, model, reading, needed, optional=costed)
    for remark in table.remarks:
        log.info(remark)
    groups = table.extras.get("group")
    with table.locating():
        old = assess(
            model,
            "test",
            table.features,
            table.labels,
            table.extras.get("weight"),
            groups,
            columns.weights_are,
        )
    trained_on = _refuse_training_rows(store, loaded, old.labelled)
    actions = stored_actions(model, table.features)
    account = context.account(model, old.probabilities, old.labels, old.weights, actions)
    folds = folds_of(old.matrix, groups)
    fitted = recalibration.recalibrate(old, account, folds, context.times)
    if fitted.n_inferred:
        log.info(f"In {fitted.n_inferred:,} rows, the probabilities of {loaded.version} stand.")
    if model.priors:
        log.info("The stored priors are dropped: the recent rows' class rates take their place.")
    with table.locating():
        new = repriced(fitted.model, fitted.model, table.features, old.weights)
    everyone = replace(old, model=new, probabilities=new.estimate(old.matrix)[1])
    unseen = out_of_fold(new, fitted.fold_calibrators, old.matrix, folds)
    measured = (account.standing == MEASURED) & (old.labels >= 0)
    after = replace(everyone, probabilities=unseen).take(measured)
    metrics = after.metrics()
    if len(new.classes) == 2:  # one calibrator keeps the order, which those of the folds would mix
        metrics["test_auc"] = everyone.take(measured).metrics()["test_auc"]
    basis = MeasuredOn(
        rows=len(after.labels),
        file=data.name if isinstance(data, Path) else None,
        weight=columns.weight,
        group=columns.group,
        trained_on=trained_on,
        coverage=account.gaps,
    )
    if earlier := loaded.about.measured_on:
        basis = replace(basis, time=earlier.time, training_period=earlier.training_period)
    note = (
        f"The trees of {loaded.version}, recalibrated on {basis.rows:,} recent rows. Each of those "
        "is measured with a calibrator that was fitted to the other folds."
    )
    made = register_variant(
        store,
        loaded,
        TrainedModel(new, after),
        note,
        metrics=metrics,
        measured_on=basis,
        reference=reference_of(new, everyone),
        calibration_rows=fitted.hashes,
        fold_calibrators=fitted.fold_calibrators,
    )
    return Recalibration(loaded, made, old.take(measured))


def recalibrate(
    ref: str,
    data: str | PathLike[str] | Any,
    *,
    target: str | None = None,
    weight: str | None = None,
    weights_are: WeightsAre = None,
    group: str | None = None,
    horizon: str | None = None,
    reading: ReadOptions | None = None,
) -> int:
    """Register a challenger with the trees of `ref` and a new calibrator; return its version.

    `data` is a file or a data frame of recent labelled rows that the version was not trained on.
    The other arguments are those of `promote`.

    >>> import registry
    >>> version = registry.log_model(classifier, "loans")
    >>> registry.recalibrate(f"loans@v{version}", fresh, target="outcome") - version
    1
    """
    data = Path(data) if isinstance(data, str | PathLike) else data
    columns = Columns(target, weight, group, horizon=horizon, weights_are=weights_are)
    return register_recalibrated(ref, data, columns, reading or ReadOptions()).made.version.number
