"""Measuring registered versions on labelled rows: one alone, or a candidate beside the champion."""

import logging
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pet.basis import Basis
from pet.errors import PetError, RowError
from pet.evaluation.assessment import checked_weights
from pet.evaluation.fingerprints import Fingerprints, row_hashes
from pet.evaluation.money import policy_query
from pet.evaluation.paired import Comparison, ScoredRows, Trial
from pet.evaluation.policies import DecisionChanges, Policies
from pet.evaluation.segments import segment_kind
from pet.files.read_options import ReadOptions
from pet.report.evaluate import Evaluation, evaluate
from pet.tables.rows import match_column
from pet.tables.schema import Schema
from pet.tables.tidying import Tidier, without_own_markers
from registry.artifact import LoadedVersion
from registry.fetching import download, names_in
from registry.ledger import RefusedError
from registry.roles import Columns, read_unlabelled
from registry.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Gate:
    """The rows on which a candidate is judged, and how strictly."""

    data: Any  # a Path or a data frame
    columns: Columns
    reading: ReadOptions
    costs: Any
    margin: float


def load_fingerprints(store: Store, loaded: LoadedVersion) -> Fingerprints | None:
    """A version's fingerprints, or None if the store says that it has none."""
    if not (uri := loaded.about.fingerprints):
        return None
    parent, _, name = uri.rpartition("/")
    with tempfile.TemporaryDirectory() as folder:
        try:
            if name not in names_in(store, parent):  # `mlflow gc` takes those kept in a run
                log.warning(f"Warning: the fingerprints of {loaded.version} have been deleted.")
                return None
            return Fingerprints.from_bytes(download(store, uri, folder).read_bytes())
        except (ValueError, EOFError) as error:
            raise PetError(
                f"the fingerprints of {loaded.version}'s training rows cannot be read: {error}"
            ) from None


def _for_segments(cells: pl.DataFrame, schema: Schema, reading: ReadOptions) -> pl.DataFrame:
    """Columns that the model does not know, with their numbers, dates and gaps read as such."""
    schema, faults = schema.with_markers(reading.missing), list[RowError]()
    kinds = {c.name: segment_kind(without_own_markers(c, schema.conventions)) for c in cells}
    tidier = Tidier(schema, reading.spell, reading.decimal, reading.date_order, False, True)
    typed = tidier.tidy(cells, kinds, faults)
    if faults:
        raise faults[0]
    return typed


def evaluate_version(
    store: Store,
    loaded: LoadedVersion,
    file: Path,
    columns: Columns,
    reading: ReadOptions,
    *,
    by: Sequence[str] = (),
    costs: Any = None,
    class_: str | None = None,
) -> Evaluation:
    """`pet.evaluate` on a file, with the columns and training rows that the version remembers."""
    model, columns = loaded.model, columns.completed([loaded])
    kinds = query.columns if (query := policy_query(model, costs)) else model.schema.kinds
    known = [*kinds, *filter(None, [columns.target, columns.weight, columns.group])]
    by = list(dict.fromkeys(match_column(name, known, ()) or name for name in by))
    untyped = [name for name in by if name not in known]
    table = columns.read(file, loaded, model.classes, reading, kinds | dict.fromkeys(untyped))
    for remark in table.remarks:
        log.info(remark)
    with table.locating():
        typed = _for_segments(table.features.select(untyped), model.schema, reading)
        found = evaluate(
            loaded.model,
            table.features,
            table.labels,
            sample_weight=table.extras.get("weight"),
            groups=table.extras.get("group"),
            training_rows=load_fingerprints(store, loaded),
            by={name: (typed if name in untyped else table.features)[name] for name in by},
            costs=costs,
            class_=class_,
        )
    basis = replace(found.measured_on, file=file.name)
    if data := loaded.about.data:
        basis = replace(basis, training_file=data.file, training_rows=data.rows)
    if stored := loaded.about.measured_on:
        basis = replace(basis, time=stored.time, training_period=stored.training_period)
    return replace(found, measured_on=basis, warnings=tuple(loaded.about.warnings))


def _refuse_training_rows(
    store: Store, side: LoadedVersion, scored: ScoredRows, is_candidate: bool
) -> bool:
    """Refuse rows that a version was trained on, and return whether they are known to be new."""
    fingerprints = load_fingerprints(store, side)
    if fingerprints is None:
        # Rows that only the champion saw can only count against the candidate.
        if is_candidate:
            raise RefusedError(
                f"{side.version} has no fingerprints of its training rows, so no data can be "
                "shown to be new to it; register it with its training rows, or use --force"
            )
        return False
    cases = scored.units.cases if scored.units else None
    if (overlap := fingerprints.overlap(scored.matrix, cases)).is_excessive:
        raise RefusedError(
            f"{side.version} was trained on this data: {overlap.share:.0%} of the rows match its "
            f"training rows, whose own repeat rate is {overlap.repeat_rate:.0%}. Give rows that "
            "neither model has seen"
        )
    sample = np.array(side.about.calibration_rows, np.uint64)
    if (
        len(sample)
        and np.isin(sample, row_hashes(scored.matrix)).mean() > 0.1 + overlap.repeat_rate
    ):
        log.warning(
            f"Warning: {side.version} was recalibrated on some of these rows. That flatters its "
            "log-loss by about 1 / their number, and later rows would be a sterner test."
        )
        return False
    return overlap.can_tell


def compare(
    store: Store, champion: LoadedVersion, candidate: LoadedVersion, gate: Gate
) -> Comparison:
    """Score both versions on the gate's rows, which neither may have been trained on."""
    columns, models = (
        gate.columns.completed((candidate, champion)),
        (champion.model, candidate.model),
    )
    classes = *models[0].classes, *models[1].classes
    policies = Policies(*models, gate.costs)
    policies.check()
    tables = []
    for side in (champion, candidate):  # each reads the rows under its own schema
        kinds = policies.columns(side.model)
        tables.append(columns.read(gate.data, side, classes, gate.reading, kinds))
    table, extras = tables[0], tables[0].extras
    if not table.labels.equals(tables[1].labels):
        raise PetError("the versions differ on which labels are missing; clean the label column")
    for remark in table.remarks:
        log.info(remark)
    with table.locating():
        trial = Trial.of(models, table.labels, extras.get("weight"), extras.get("group"))
        before = trial.score(champion.model, table.features, policies)
        after = trial.score(candidate.model, tables[1].features, policies)
    is_new = _refuse_training_rows(store, candidate, after, is_candidate=True)
    is_new &= _refuse_training_rows(store, champion, before, is_candidate=False)
    found, seen = trial.compare(before, after, gate.margin), False if is_new else None
    file = gate.data.name if isinstance(gate.data, Path) else None
    basis = Basis(found.rows, file, weight=columns.weight, group=columns.group, trained_on=seen)
    versions = champion.version.number, candidate.version.number
    return replace(found, measured_on=basis, versions=versions, yardstick=policies.yardstick)


def changes_without_labels(
    champion: LoadedVersion, candidate: LoadedVersion, gate: Gate
) -> DecisionChanges | None:
    """The decisions that would change on the gate's rows, or None if the rows have labels."""
    sides = champion, candidate
    if gate.columns.has_labels(gate.data, sides, gate.reading):
        return None
    policies, decided = Policies(champion.model, candidate.model, gate.costs), []
    weight = gate.columns.weight  # a stored one describes training rows, not a day's requests
    for side in sides:
        kinds = policies.columns(side.model)
        if weight:
            kinds[weight] = "numeric"
        table = read_unlabelled(gate.data, side.model.schema, kinds, gate.reading)
        with table.locating():
            if (found := policies.decide(side.model, table.features)[2]) is None:
                raise PetError(
                    "these rows have no labels, and neither version has a policy, so there is "
                    "nothing to compare; name the labels with --target, or give --costs"
                )
            weights = checked_weights(table.features[weight] if weight else None, len(table.kept))
        decided.append(found)
    return DecisionChanges.of(decided[0], decided[1], weights)
