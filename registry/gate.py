"""The gate: a candidate beside the champion, on rows that neither has seen."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pet.errors import PetError, quoted
from pet.evaluation.assessment import checked_weights, labelled_rows, sample_of
from pet.evaluation.comparison import Comparison, Contender, HeadToHead
from pet.evaluation.policies import Decided, DecisionChanges, Policies
from pet.evaluation.recalibration import folds_of, out_of_fold, was_calibrated_on
from pet.learners.counts import counted_cases
from pet.learners.hyperparameters import WeightsAre
from pet.sources.labelled import LabelledTable
from pet.sources.read_options import ReadOptions
from pet.tables.training_set import TrainingSet, encode_labels, number_groups
from registry.artifact import LoadedVersion
from registry.evidence import load_fingerprints
from registry.ledger import RefusedError
from registry.roles import Columns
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


def _refuse_training_rows(
    store: Store,
    side: LoadedVersion,
    rows: TrainingSet,
    is_candidate: bool,
    weights_are: WeightsAre,
) -> bool:
    """Refuse labelled rows that a version was trained on; return whether they are surely new."""
    fingerprints = load_fingerprints(store, side)
    if fingerprints is None:
        # Rows that only the champion saw can only count against the candidate.
        if is_candidate:
            raise RefusedError(
                f"{side.version} has no fingerprints of its training rows, so no data can be "
                "shown to be new to it; register it with its training rows, or use --force"
            )
        return False
    seen = rows.take(np.flatnonzero(rows.labels >= 0))
    overlap = fingerprints.overlap(seen.matrix, counted_cases(seen, weights_are))
    if overlap.is_excessive:
        raise RefusedError(
            f"{side.version} was trained on this data: {overlap.share:.0%} of the rows match its "
            f"training rows, whose own repeat rate is {overlap.repeat_rate:.0%}. Give rows that "
            "neither model has seen"
        )
    return overlap.can_tell


def _unflattered(
    side: LoadedVersion, rows: TrainingSet, table: LabelledTable, is_candidate: bool
) -> np.ndarray:
    """A version's probabilities: out of fold, if it was recalibrated on some of the rows."""
    about = side.about
    if not was_calibrated_on(about.calibration_rows, rows.matrix[:, rows.labels >= 0]):
        return side.model.estimate(rows.matrix)[1]
    group = about.measured_on.group if about.measured_on else None
    groups = table.column(group) if group else None
    if about.fold_calibrators and (group is None or groups is not None):
        log.info(f"{side.version} was recalibrated on such rows, so it is scored out of fold.")
        folds = folds_of(rows.matrix, groups)
        return out_of_fold(side.model, about.fold_calibrators, rows.matrix, folds)
    if is_candidate:
        remedy = f"give --group {quoted(group)}" if about.fold_calibrators else "recalibrate anew"
        raise RefusedError(
            f"{side.version} was recalibrated on these rows, so they cannot vouch for it; give "
            f"later rows, or {remedy}"
        )
    return side.model.estimate(rows.matrix)[1]


def _spread(values: np.ndarray | None, places: np.ndarray, n_classes: int) -> Any:
    """One model's columns, among those of all the classes."""
    if values is None:
        return None
    wide = np.zeros((len(values), n_classes))
    wide[:, places] = values
    return wide


def _side(
    given: np.ndarray, decided: Decided | None, places: np.ndarray, n_classes: int
) -> Contender:
    if decided:
        charged = _spread(decided.charged, places, n_classes)
        decided = replace(decided, charged=charged, own=_spread(decided.own, places, n_classes))
    return Contender(_spread(given, places, n_classes), decided)


def compare(
    store: Store, champion: LoadedVersion, candidate: LoadedVersion, gate: Gate
) -> Comparison:
    """Score both versions on the gate's rows, which neither may have been trained on."""
    columns = gate.columns.completed((candidate, champion))
    known = champion.model.class_spellings
    added = [name for name in candidate.model.classes if known.find(name) is None]
    classes = (*champion.model.classes, *added)
    policies = Policies(champion.model, candidate.model, gate.costs)
    policies.check()
    read = [  # each under its own schema
        columns.read(gate.data, model, gate.reading, policies.columns(model), classes=classes)
        for model in (champion.model, candidate.model)
    ]
    table, context = read[0]
    if not table.labels.equals(read[1][0].labels):
        raise PetError("the versions differ on which rows or labels are missing; clean the table")
    for remark in table.remarks:
        log.info(remark)
    sides = []
    seen = []
    is_new = True
    for side, (own, _) in zip((champion, candidate), read, strict=True):
        model = side.model
        like = TrainingSet(model.schema, classes, np.empty(0), np.empty(0))
        with own.locating():
            rows, _ = labelled_rows(like, own.features, own.labels, own.extras.get("weight"))
            given = _unflattered(side, rows, own, side is candidate)
            decided = policies.decide(model, own.features, given, rows.row_weights)
        is_new &= _refuse_training_rows(store, side, rows, side is candidate, columns.weights_are)
        sides.append(
            _side(given, decided, encode_labels(pl.Series(model.classes), classes), len(classes))
        )
        seen.append(rows)
    rows = max(seen, key=lambda each: len(each.matrix))  # more features tell more rows apart
    before, after = sides
    own_classes = before.probabilities[:, : len(champion.model.classes)]
    actions = before.decided.names if before.decided else None
    account = context.account(champion.model, own_classes, rows.labels, rows.row_weights, actions)
    if not (account.stands_for * rows.row_weights).any():
        raise PetError(f"there is no outcome to measure on. {account.coverage}")
    groups = number_groups(table.extras["group"]) if "group" in table.extras else None
    sample = sample_of(replace(rows, groups=groups), columns.weights_are)
    trial = HeadToHead(classes, rows.labels, sample, account, before)
    found = trial.compare(after, gate.margin)
    basis = replace(
        found.measured_on,
        file=gate.data.name if isinstance(gate.data, Path) else None,
        weight=columns.weight,
        group=columns.group,
        trained_on=False if is_new else None,
    )
    versions = champion.version.number, candidate.version.number
    return replace(found, measured_on=basis, versions=versions, yardstick=policies.whose_costs)


def changes_without_labels(
    champion: LoadedVersion, candidate: LoadedVersion, gate: Gate
) -> DecisionChanges | None:
    """The decisions that would change on the gate's rows, or None if the rows have labels."""
    if gate.columns.target:  # a column that the user named is taken to be there
        return None
    target = candidate.about.columns.target or champion.about.columns.target
    # A stored weight describes training rows, not a day's requests.
    columns = Columns(target, gate.columns.weight or None)
    policies = Policies(champion.model, candidate.model, gate.costs)
    decided = []
    for model in (champion.model, candidate.model):
        optional = {target: None} if target else {}
        table, _ = columns.read(
            gate.data, model, gate.reading, policies.columns(model), optional=optional
        )
        if table.labels.is_not_null().any():
            return None
        with table.locating():
            weights = checked_weights(table.extras.get("weight"), np.zeros(len(table.kept)))
            given = model.predict_proba(table.features)
            found = policies.decide(model, table.features, given, weights)
        if found is None:
            raise PetError(
                "these rows have no labels, and neither version has a policy, so there is "
                "nothing to compare; name the labels with --target, or give --costs"
            )
        decided.append(found)
    return DecisionChanges.of(decided[0], decided[1], weights)
