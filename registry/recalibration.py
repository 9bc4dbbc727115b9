"""Registering a version's trees again, with a calibrator fitted to recent rows."""

import logging
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pet.basis import Basis
from pet.errors import PetError
from pet.evaluation import recalibration
from pet.evaluation.assessment import Assessment, assess
from pet.evaluation.experiment import TrainedModel
from pet.evaluation.fingerprints import row_hashes
from pet.evaluation.independence import Units
from pet.evaluation.reference import reference_of
from pet.files.read_options import ReadOptions
from pet.tables.training_set import TrainingSet, number_groups
from registry.artifact import LoadedVersion
from registry.derive import register_variant
from registry.evidence import load_fingerprints
from registry.loading import load_ref
from registry.roles import Columns, read_unlabelled
from registry.store import Store

log = logging.getLogger(__name__)

N_HASHES = 50  # enough to know the same rows again


@dataclass(frozen=True)
class Recalibration:
    """The new version, and the measures of the old and the new on the recent rows."""

    source: LoadedVersion
    made: LoadedVersion
    before: Assessment
    after: Assessment


def register_recalibrated(
    ref: str, data: Any, columns: Columns, reading: ReadOptions
) -> Recalibration:
    """`data` is a path or a data frame."""
    loaded = load_ref(store := Store(), ref)
    model, columns = loaded.model, columns.completed([loaded])
    table = columns.read(data, loaded, model.classes, reading)
    for remark in table.remarks:
        log.info(remark)
    weights, groups = table.extras.get("weight"), table.extras.get("group")
    with table.locating():
        before = assess(model, "test", table.features, table.labels, weights)
        numbers = None if groups is None else number_groups(groups)
    given = None if weights is None else before.weights
    rows = TrainingSet(model.schema, model.classes, before.matrix, before.labels, given, numbers)
    fingerprints = load_fingerprints(store, loaded)
    overlap = fingerprints.overlap(rows.matrix, Units.of(rows).cases) if fingerprints else None
    if overlap and overlap.is_excessive:
        raise PetError(
            f"{overlap.share:.0%} of these rows trained {loaded.version}, so its probabilities fit "
            "them too well to calibrate on; give later rows"
        )
    new, after = recalibration.recalibrate(model, rows)
    everyone = read_unlabelled(data, model.schema, model.schema.kinds, reading)
    if (n_rows := everyone.features.height) > 1.02 * len(rows):
        log.warning(
            f"Warning: only {len(rows):,} of {n_rows:,} rows have outcomes. That is sound if the "
            "decisions chose them, but not if bad outcomes arrive sooner than good ones."
        )
        with everyone.locating():
            new, reference = recalibration.for_population(new, everyone.features)
        after = replace(after, model=new)
    else:
        reference = reference_of(new, after)
    before = replace(
        after, model=model, probabilities=model.estimate(after.matrix)[1], warnings=before.warnings
    )
    if model.priors:
        log.info("The stored priors are dropped: the recent rows' class rates take their place.")
    if model.policy and model.policy.get("capacity"):
        log.info("The policy's prices were set for the old probabilities; run `pet policy` anew.")
    file = data.name if isinstance(data, Path) else None
    basis = Basis(len(after.labels), file, weight=columns.weight, group=columns.group)
    note = (
        f"The trees of {loaded.version}, recalibrated on {len(rows):,} recent rows. Each of those "
        "is measured with a calibrator that was fitted to the other folds."
    )
    made = register_variant(
        store, loaded, TrainedModel(new, after), note, metrics=after.metrics(),
        measured_on=replace(basis, trained_on=overlap.trained_on if overlap else None),
        reference=reference,
        calibration_rows=np.unique(row_hashes(rows.matrix))[:N_HASHES].tolist(),
    )  # fmt: skip
    return Recalibration(loaded, made, before, after)


def recalibrate(
    ref: str,
    data: str | PathLike[str] | Any,
    *,
    target: str | None = None,
    weight: str | None = None,
    group: str | None = None,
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
    columns = Columns(target, weight, group)
    return register_recalibrated(ref, data, columns, reading or ReadOptions()).made.version.number
