"""Training with honest metrics: on a test file, or on a hold-out and then again on all rows."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pet.errors import PetError, RowError
from pet.evaluation.assessment import Assessment, assess
from pet.evaluation.fingerprints import Fingerprints
from pet.evaluation.holdout import drift, hold_out
from pet.files.labelled import Labelled
from pet.learners.fitting import fit
from pet.learners.growing import Workers
from pet.learners.settings import Settings
from pet.model import Model
from pet.tables.schema import Feature
from pet.tables.training import TrainingSet, checked_codes, kind_of, number_groups

Stage = Callable[[str], Workers]  # told what starts, it says where to run it


@dataclass(frozen=True)
class Trained:
    model: Model
    assessment: Assessment | None = None
    fingerprints: Fingerprints | None = None
    digest: str | None = None
    n_rows: int | None = None
    warnings: tuple[str, ...] = ()


def digest_of(data: TrainingSet) -> str:
    """Of the table as it was learned, so the same in every file format."""
    names = [[f.name, f.kind, f.categories] for f in data.schema.features], data.classes
    hashed = hashlib.sha256(json.dumps(names).encode())
    for values in (*data.matrix, data.labels, data.row_weights):
        hashed.update(np.where(np.isnan(values), np.inf, values + 0.0).tobytes())
    return hashed.hexdigest()[:32]


def _times(table: Labelled) -> np.ndarray | None:
    if (column := table.extras.get("time")) is None:
        return None
    if kind_of(column) == "categorical":
        raise PetError(f"the time column {column.name!r} must hold dates or numbers")
    times = checked_codes(Feature(column.name, kind_of(column)), column)
    for row in np.flatnonzero(np.isnan(times))[:1].tolist():
        raise RowError(row, column.name, "the time is missing")
    return times


def _on_hold_out(
    table: Labelled, data: TrainingSet, settings: Settings, stage: Stage
) -> Assessment:
    groups, weights = table.extras.get("group"), table.extras.get("weight")
    with table.locating():
        times = _times(table)
    rows = np.arange(len(table.labels)) if weights is None else np.flatnonzero(weights.cast(float))
    numbers = None if groups is None else number_groups(groups[rows])
    parts = hold_out(data.labels, settings.seed, numbers, None if times is None else times[rows])
    learned, held = (rows[part] for part in parts)
    model = fit(
        table.for_training(learned, data.classes), settings, stage("Measuring on a hold-out")
    )
    held_weights = None if weights is None else weights[held]
    return assess(
        model, "holdout", table.features[held], table.labels[held], held_weights
    ).under_priors()


def run_experiment(
    table: Labelled,
    data: TrainingSet,
    settings: Settings,
    test: Labelled | None,
    stage: Stage,
    say: Callable[[str], None],
) -> Trained:
    fingerprints = Fingerprints.of(data.matrix)
    if test is None:
        if "time" not in table.extras and (remark := drift(data.labels, data.classes)):
            say(remark)
        assessment = _on_hold_out(table, data, settings, stage)
    model = fit(data, settings, stage("Fitting on all rows"))
    if test is not None:
        with test.locating():
            assessment = assess(
                model, "test", test.features, test.labels, test.extras.get("weight")
            )
        if (overlap := fingerprints.overlap(assessment.matrix)).is_excessive:
            raise PetError(
                f"{overlap.share:.0%} of the test rows are training rows, against "
                f"{overlap.repeat_rate:.0%} by chance, so their metrics would flatter; give rows "
                "that are not in the training file, or leave out --test"
            )
    return Trained(model, assessment, fingerprints, digest_of(data), len(data))
