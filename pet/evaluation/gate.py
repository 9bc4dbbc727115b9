"""The gate: a candidate beside the champion, on rows that neither has seen."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from pet.errors import PetError, quoted
from pet.evaluation.assessment import checked_weights, labelled_rows
from pet.evaluation.comparison import Comparison, Contender, HeadToHead
from pet.evaluation.evaluation_data import EvaluationData
from pet.evaluation.fingerprints import Fingerprints
from pet.evaluation.matrix import Matrix
from pet.evaluation.policies import DecisionChanges, Policies
from pet.evaluation.recalibration import folds_of, out_of_fold, was_calibrated_on
from pet.learners.hyperparameters import WeightsAre
from pet.model.calibration import Calibrator
from pet.scoring.model import Model
from pet.sources.blocks import by_block
from pet.sources.labelled import LabelledTable, ScannedTable
from pet.tables.training_set import TrainingSet, encode_labels, number_groups


class SeenRowsError(PetError):
    """The rows cannot vouch for a model, since it saw them or may have."""


@dataclass(frozen=True)
class Entrant:
    """A champion or a candidate, with what is remembered of the rows that it saw."""

    name: str
    number: int
    is_candidate: bool
    model: Model
    fingerprints: Fingerprints | None
    calibration_rows: list[int]
    fold_calibrators: list[Calibrator]
    group: str | None  # the column that kept its folds' rows together

    def check_unseen(
        self, matrix: Matrix, labels: np.ndarray, weights: np.ndarray, weights_are: WeightsAre
    ) -> bool:
        """Refuse labelled rows that it was trained on; return whether they are surely new."""
        if self.fingerprints is None:
            # Rows that only the champion saw can only count against the candidate.
            if self.is_candidate:
                raise SeenRowsError(
                    f"{self.name} has no fingerprints of its training rows, so no data can be "
                    "shown to be new to it; register it with its training rows, or use --force"
                )
            return False
        rows = np.flatnonzero(labels >= 0)
        seen = matrix.take(rows)
        cases = seen.cases(labels[rows], weights[rows], weights_are)
        overlap = self.fingerprints.overlap(seen.hashes, cases)
        if overlap.is_excessive:
            raise SeenRowsError(
                f"{self.name} was trained on this data: {overlap.share:.0%} of the rows match its "
                f"training rows, whose own repeat rate is {overlap.repeat_rate:.0%}. Give rows "
                "that neither model has seen"
            )
        return overlap.can_tell

    def probabilities(
        self, matrix: Matrix, labels: np.ndarray, table: LabelledTable, say: Callable[[str], None]
    ) -> np.ndarray:
        """Its answers: out of fold, if it was recalibrated on some of the rows."""
        if was_calibrated_on(self.calibration_rows, matrix.hashes[labels >= 0]):
            groups = table.column(self.group) if self.group else None
            if self.fold_calibrators and (self.group is None or groups is not None):
                say(f"{self.name} was recalibrated on such rows, so it is scored out of fold.")
                folds = folds_of(matrix.hashes, groups)
                return out_of_fold(self.model, self.fold_calibrators, matrix, folds)
            if self.is_candidate:
                remedy = "recalibrate anew"
                if self.fold_calibrators:
                    remedy = f"give --group {quoted(self.group)}"
                raise SeenRowsError(
                    f"{self.name} was recalibrated on these rows, so they cannot vouch for it; "
                    f"give later rows, or {remedy}"
                )
        return matrix.probabilities(self.model)


def _among(classes: tuple[str, ...], model: Model, values: np.ndarray | None) -> Any:
    """One model's columns, among those of all the classes."""
    if values is None:
        return None
    wide = np.zeros((len(values), len(classes)))
    wide[:, encode_labels(pl.Series(model.classes), classes)] = values
    return wide


def compare(
    champion: Entrant,
    candidate: Entrant,
    data: EvaluationData,
    costs: Any,
    margin: float,
    say: Callable[[str], None],
) -> Comparison:
    """Score both on the rows, each under its own schema. Neither may have been trained on them."""
    old = champion.model
    new = candidate.model
    classes = *old.classes, *(c for c in new.classes if old.class_spellings.find(c) is None)
    policies = Policies(old, new, costs)
    policies.check()
    table, context = data.read(old, policies.columns(old), classes=classes)
    other, _ = data.read(new, policies.columns(new), classes=classes)
    if not table.labels.equals(other.labels):
        raise PetError("the versions differ on which rows or labels are missing; clean the table")
    for remark in table.remarks:
        say(remark)
    sides = []
    encoded = []
    is_new = True
    for entrant, own in (champion, table), (candidate, other):
        model = entrant.model
        like = TrainingSet(model.schema, classes, np.empty(0), np.empty(0))
        with own.locating():
            matrix, labels, weights = labelled_rows(
                like, own.blocks, own.labels, own.extras.get("weight")
            )
            given = entrant.probabilities(matrix, labels, own, say)
            decided = policies.decide(model, own.blocks, given, weights)
        is_new &= entrant.check_unseen(matrix, labels, weights, data.weights_are)
        if decided:
            charged = _among(classes, model, decided.charged)
            decided = replace(decided, charged=charged, own=_among(classes, model, decided.own))
        sides.append(Contender(_among(classes, model, given), decided))
        encoded.append(matrix)
    matrix = max(encoded, key=lambda each: len(each.schema.names))  # these tell more rows apart
    before, after = sides
    given = before.probabilities[:, : len(old.classes)]
    actions = before.decided.names if before.decided else None
    account = context.account(old, given, labels, weights, actions)
    if not (account.stands_for * weights).any():
        raise PetError(f"there is no outcome to measure on. {account.coverage}")
    groups = number_groups(table.extras["group"]) if data.group else None
    sample = matrix.sample(labels, weights, groups, data.weights_are)
    found = HeadToHead(classes, labels, sample, account, before).compare(after, margin)
    basis = replace(found.measured_on, **data.provenance, trained_on=False if is_new else None)
    versions = champion.number, candidate.number
    return replace(found, measured_on=basis, versions=versions, yardstick=policies.whose_costs)


def _probabilities(model: Model, table: ScannedTable) -> np.ndarray:
    parts = by_block(table.blocks, lambda block, _: model.predict_proba(block), "Scoring")
    return np.concatenate(list(parts))


def changes_without_labels(
    champion: Model, candidate: Model, data: EvaluationData, costs: Any
) -> DecisionChanges | None:
    """The decisions that would change on the rows, or None if the rows have labels."""
    policies = Policies(champion, candidate, costs)
    optional = {data.target: None} if data.target else {}
    decided = []
    for model in champion, candidate:
        table, _ = data.read(model, policies.columns(model), optional=optional)
        if table.labels.is_not_null().any():
            return None
        with table.locating():
            weights = checked_weights(table.extras.get("weight"), np.zeros(len(table.kept)))
            given = _probabilities(model, table)
            found = policies.decide(model, table.blocks, given, weights)
        if found is None:
            raise PetError(
                "these rows have no labels, and neither version has a policy, so there is "
                "nothing to compare; name the labels with --target, or give --costs"
            )
        decided.append(found)
    return DecisionChanges.of(decided[0], decided[1], weights)
