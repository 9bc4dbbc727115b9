"""Registering a challenger with a registered version's trees: with a policy, or recalibrated."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from pet.decisions.policy_file import PolicyTerms
from pet.errors import PetError, counted
from pet.evaluation import recalibration
from pet.evaluation.assessment import Assessment, reference_of
from pet.evaluation.evaluation_data import EvaluationData
from pet.evaluation.missing_outcomes import MEASURED
from pet.evaluation.money import policy_query
from pet.evaluation.policies import repriced, stored_actions
from pet.evaluation.provenance import MeasuredOn
from pet.evaluation.recalibration import folds_of, out_of_fold
from pet.learners.hyperparameters import WeightsAre
from pet.scoring.batches import FileJob, JobCounts
from pet.scoring.model import Capacity, CostMatrix, Model, Table
from pet.scoring.pricing import make_policy
from pet.scoring.query import EncodedRows, Query
from pet.sources.blocks import bar
from pet.sources.read_options import ReadOptions
from pet.training.job import TrainedModel
from registry.artifact import LoadedVersion
from registry.evidence import as_trained, load_fingerprints, training_period
from registry.file_scoring import log_warnings, named_files, parts_of
from registry.loading import load_ref
from registry.publishing import check_publishable, publish
from registry.store import Store

log = logging.getLogger(__name__)


def register_variant(
    store: Store, loaded: LoadedVersion, trained: TrainedModel, note: str, **changed: Any
) -> LoadedVersion:
    """Register a model that has the trees of `loaded` as the challenger.

    It keeps how that was trained, and its fingerprints, so it can be promoted on evidence.
    `changed` are fields of `About`, and `note` becomes its description in MLflow.
    """
    name = loaded.version.name
    check_publishable(store, name)
    about = loaded.about.model_copy(update=changed | {"fingerprints": None})  # it gets its own copy
    trained = replace(trained, fingerprints=load_fingerprints(store, loaded))
    return publish(store, name, trained, about, note)


def register_policy(store: Store, loaded: LoadedVersion, new_model: Model) -> LoadedVersion:
    note = (
        f"The trees of {loaded.version}, with a new policy. That version's report has the curves."
    )
    reference = loaded.about.reference and replace(loaded.about.reference, actions=None, cost=None)
    return register_variant(store, loaded, TrainedModel(new_model), note, reference=reference)


def set_policy(
    ref: str,
    costs: CostMatrix | None = None,
    capacity: Capacity | None = None,
    rows: Table | None = None,
    *,
    policy: PolicyTerms | None = None,
) -> int:
    """Register a challenger with the trees of `ref` and a stored policy; return its version.

    The arguments are those of `Model.with_policy`.

    >>> import registry
    >>> version = registry.log_model(classifier, "loans")
    >>> costs = {"approve": {"good": 0, "bad": 3}, "decline": {"good": 1, "bad": 0}}
    >>> registry.set_policy(f"loans@v{version}", costs) - version
    1
    """
    store = Store()
    loaded = load_ref(store, ref)
    model = loaded.model.with_policy(costs, capacity, rows, policy=policy)
    return register_policy(store, loaded, model).version.number


def set_policy_on_files(
    ref: str, costs: Any, capacity: Any, file: Path | None, data: str | None, reading: ReadOptions
) -> tuple[LoadedVersion, LoadedVersion]:
    """As `set_policy`, tried on a file or a folder. Gives the old version and the new."""
    store = Store()
    loaded = load_ref(store, ref)
    tally = JobCounts()

    def read(query: Query) -> Iterator[EncodedRows]:
        nonlocal tally
        job = FileJob(query)
        tally = job.tally
        files = named_files(data, tally.remarks)
        return (part.read for part in parts_of(job, files, reading, bar("Deciding")) if part.read)

    policy = make_policy(loaded.model, costs, capacity, file, read if data else None, log.info)
    model = replace(loaded.model, policy=policy)
    for remark in tally.remarks:
        log.info(remark)
    log_warnings(tally.warnings)
    return loaded, register_policy(store, loaded, model)


def _refuse_training_rows(store: Store, loaded: LoadedVersion, seen: Assessment) -> bool | None:
    """Return False if the rows are new to the version's trees, or None if that cannot be told."""
    if (fingerprints := load_fingerprints(store, loaded)) is None:
        return None
    overlap = fingerprints.overlap(seen.matrix.hashes, seen.sample.cases)
    if overlap.is_excessive:
        raise PetError(
            f"{overlap.share:.0%} of these rows trained {loaded.version}, so its probabilities fit "
            "them too well to calibrate on; give later rows"
        )
    return overlap.trained_on


def register_recalibrated(
    ref: str, data: EvaluationData
) -> tuple[LoadedVersion, LoadedVersion, Assessment]:
    """Gives the old version, the new, and the old one's answers on the rows that measure both."""
    store = Store()
    loaded = load_ref(store, ref)
    model = loaded.model
    data = as_trained(data, loaded)
    query = policy_query(model)
    costed = query.columns if query else {}
    needed = costed if query and query.policy and query.policy.capacity else {}
    table, context = data.read(model, needed, optional=costed)
    for remark in table.remarks:
        log.info(remark)
    old = data.assess(model, table)
    trained_on = _refuse_training_rows(store, loaded, old.labelled)
    actions = stored_actions(model, table.blocks)
    account = context.account(model, old.probabilities, old.labels, old.weights, actions)
    folds = folds_of(old.matrix.hashes, table.extras.get("group"))
    fitted = recalibration.recalibrate(old, account, folds, context.times)
    if fitted.n_inferred:
        log.info(
            f"In {counted(fitted.n_inferred, 'row')}, the probabilities of {loaded.version} stand."
        )
    if account.coverage.measured + fitted.n_inferred > (most := recalibration.MAX_FITTED):
        log.info(f"The calibrator is fitted to {most:,} rows, spread evenly over each class.")
    if model.priors:
        log.info("The stored priors are dropped: the recent rows' class rates take their place.")
    with table.locating():
        new = repriced(fitted.model, fitted.model, table.blocks, old.weights)
    everyone = replace(old, model=new, probabilities=old.matrix.probabilities(new))
    unseen = out_of_fold(new, fitted.fold_calibrators, old.matrix, folds)
    measured = (account.standing == MEASURED) & (old.labels >= 0)
    after = replace(everyone, probabilities=unseen).take(measured)
    metrics = after.metrics()
    if len(new.classes) == 2:  # one calibrator keeps the order, which those of the folds would mix
        metrics["test_auc"] = everyone.take(measured).metrics()["test_auc"]
    basis = MeasuredOn(
        rows=len(after.labels),
        trained_on=trained_on,
        coverage=account.gaps,
        **data.provenance | training_period(loaded),
    )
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
    before = old.take(measured)
    log_warnings(before.matrix.warnings)
    return loaded, made, before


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
    rows = EvaluationData(data, reading, target, weight, group, horizon, weights_are)
    _, made, _ = register_recalibrated(ref, rows)
    return made.version.number
