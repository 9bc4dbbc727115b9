"""`pet.evaluate`: a model's metrics on labelled rows, with what is needed to read them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from pet.decision_log.periods import parse_span
from pet.errors import PetError
from pet.evaluation.assessment import Assessment, assess
from pet.evaluation.context import DecisionContext
from pet.evaluation.fairness import Fairness, assess_fairness, segment_columns
from pet.evaluation.fingerprints import Fingerprints, Overlap
from pet.evaluation.missing_outcomes import YOUNG
from pet.evaluation.money import Money, RowActions, count_money, policy_query
from pet.evaluation.provenance import MeasuredOn, period_of, priors_of
from pet.evaluation.segments import MeasuredSegment
from pet.evaluation.training_record import TrainingRecord, left_out_of
from pet.evaluation.verdict import Verdict
from pet.learners.hyperparameters import Hyperparameters, WeightsAre
from pet.scoring.model import Model
from pet.tables.encoding import encode
from pet.tables.frames import to_series
from pet.tables.rows import Rows
from pet.tables.training_set import checked_codes
from pet.tables.values import category_text
from pet.validation import class_place, validated

if TYPE_CHECKING:
    from pet.report.pack import ValidationPack


@dataclass(frozen=True)
class Evaluation:
    """What `pet.evaluate` found. As text, it is what `pet evaluate` prints.

    `metrics` has `test_auc`, `test_log_loss` and the others, each beside its `_baseline`: the
    figure for always predicting the class frequencies. `log_loss_interval` is at 90%, and is None
    below 30 rows or groups. `measured_on` describes the rows, and `overlap` tells how many of them
    match training rows, where those are known. `warnings` are those of the model's training.

    `verdict` sets one class's predicted rate against the observed. `segments` are those of the
    columns in `by`, and `fairness` has those columns' proxies and what could not be judged.
    `money` is None without costs or a stored policy, or while many outcomes are open.
    """

    metrics: dict[str, float]
    log_loss_interval: tuple[float, float] | None
    measured_on: MeasuredOn
    overlap: Overlap | None
    assessment: Assessment = field(repr=False)
    verdict: Verdict
    segments: tuple[MeasuredSegment, ...] = ()
    money: Money | None = None
    warnings: tuple[str, ...] = ()
    fairness: Fairness | None = None
    population: Assessment | None = field(default=None, repr=False)  # with or without an outcome
    record: TrainingRecord = field(default_factory=TrainingRecord, repr=False)
    remarks: tuple[str, ...] = ()  # on reading the table

    @cached_property
    def validation(self) -> "ValidationPack":
        """The figures that the report adds, such as by month and by grade. They are worked out
        when they are first asked for."""
        from pet.report.pack import validation_pack

        found = self.assessment
        everyone = self.population or found
        place = found.model.classes.index(self.verdict.class_name)
        left_out = left_out_of(self.remarks, everyone.weights)
        return validation_pack(
            found.model, found, everyone, self.measured_on, self.record, place, left_out
        )

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain values, under the keys of `pet evaluate --json`."""
        return {
            "verdict": self.verdict.to_dict(),
            "metrics": self.metrics,
            "log_loss_interval": self.log_loss_interval,
            "measured_on": self.measured_on.to_dict(),
            "priors": priors_of(self.assessment.model),
            "segments": [segment.to_dict() for segment in self.segments],
            "fairness": self.fairness.to_dict() if self.fairness else None,
            "money": self.money.to_dict() if self.money else None,
            "warnings": list(self.warnings),
        }

    def __str__(self) -> str:
        from pet.report.summaries import evaluation_parts

        return "\n\n".join(map(str, evaluation_parts(self)))

    def _repr_html_(self) -> str:
        from pet.report.summaries import evaluation_parts
        from pet.report.templates import fill

        return fill("notebook.html", parts=evaluation_parts(self))

    def report(self, title: str = "Evaluation") -> str:
        """One self-contained HTML page with the metrics, the validation pack and the charts."""
        from pet.report.page import render

        found = self.assessment
        return render(
            title,
            found.model,
            found,
            self.measured_on,
            self.warnings,
            record=self.record,
            pack=self.validation,
            segments=self.segments,
            fairness=self.fairness,
            money=self.money,
            verdict=self.verdict,
        )


def fitted_model(model: Any, training_rows: Any = None) -> tuple[Model, Fingerprints | None]:
    """The `Model` of an estimator, or the one given, and its training rows' fingerprints."""
    fitted = getattr(model, "model_", model)
    if not isinstance(fitted, Model):
        raise PetError("give a fitted pet.learner(...) or a pet.Model")
    if training_rows is None or isinstance(training_rows, Fingerprints):
        return fitted, training_rows or getattr(model, "fingerprints_", None)
    encoded = encode(fitted.schema, Rows(training_rows, fitted.schema.kinds))
    encoded.raise_first_fault()
    return fitted, Fingerprints.of(fitted.schema.codes_in(encoded.matrix))


def evaluate(
    model: Any,
    rows: Any,
    labels: Any,
    *,
    sample_weight: Any = None,
    weights_are: WeightsAre = None,
    groups: Any = None,
    training_rows: Any = None,
    by: str | Sequence[str] | Mapping[str, Any] = (),
    costs: Mapping[str, Any] | None = None,
    class_: Any = None,
    horizon: str | None = None,
    time: str | None = None,
) -> Evaluation:
    """Measure a fitted estimator or a `pet.Model` on labelled rows.

    `labels`, `sample_weight` and `groups` have one value for each row, paired by position. The
    interval resamples the rows of one group together. An estimator remembers its training rows,
    so `measured_on.trained_on` tells whether these are among them; for a bare model, give
    `training_rows`.

    `weights_are` is "counts" or "importance", and by default as the estimator was told.

    `by` names columns of `rows` to measure each segment of, or maps names to columns of values.
    They need not be features. "sex+age", or a data frame as the values, crosses columns.
    `costs` are as for `decide`, and default to the stored policy.
    `class_` is the class of the verdict and the segments: by default the rarer of two, or else the
    one whose prediction is most surely off.

    A label may be missing. `measured_on.coverage` then says which rows the figures rest on, and
    `horizon="0"` says that no more outcomes will come. `time` names the column of the decisions'
    dates, which a longer horizon and the figures by month need.

    >>> import pet
    >>> rows, labels = {"age": [20, 25, 30, 60, 65, 70]}, ["bad"] * 3 + ["good"] * 3
    >>> classifier = pet.learner("c4.4").fit(rows, labels)
    >>> found = pet.evaluate(classifier, {"age": [22, 68]}, ["bad", "good"])
    >>> found.metrics["test_auc"], round(found.metrics["test_log_loss"], 3)
    (1.0, 0.223)
    >>> found.verdict.direction
    'in line'
    >>> page = found.report("Loans")
    """
    fitted, fingerprints = fitted_model(model, training_rows)
    labels = to_series(_name(labels) or "label", labels)
    weight, group = (
        None if values is None else _column(_name(values) or role, values, len(labels), role)
        for role, values in {"sample_weight": sample_weight, "groups": groups}.items()
    )
    weights_are = weights_are or getattr(model, "weights_are", None)
    validated(Hyperparameters, {"weights_are": weights_are})
    found = assess(fitted, "test", rows, labels, weight, group, weights_are)
    times = None
    if time is not None:
        if not isinstance(time, str):
            raise PetError("give `time` as the name of a column of the rows")
        cells = to_series(time, Rows(rows, [time]).cells(time))
        times = checked_codes(fitted.schema.column(time, "date"), cells)
    context = DecisionContext(None if horizon is None else parse_span(horizon), times)
    evaluation = evaluate_assessed(found, rows, context, fingerprints, by, costs, class_)
    measured_on = replace(evaluation.measured_on, weight=_name(weight), group=_name(group))
    return replace(evaluation, measured_on=dated(measured_on, evaluation.assessment, time))


def dated(measured_on: MeasuredOn, found: Assessment, time: str | None) -> MeasuredOn:
    """With the period of the column `time`. If that is a feature, the model knows training's."""
    if time is None or (times := found.labelled.times) is None:
        return measured_on
    trained = measured_on.training_period if measured_on.time == time else None
    if seen := found.model.schema.column(time, "date").distribution:
        trained = trained or period_of(np.array([seen.low, seen.high]), "date")
    period = period_of(times, "date")
    return replace(measured_on, time=time, period=period, training_period=trained)


def evaluate_assessed(
    everyone: Assessment,
    rows: Any,
    context: DecisionContext,
    fingerprints: Fingerprints | None,
    by: Any,
    costs: Mapping[str, Any] | None,
    class_: Any,
) -> Evaluation:
    """The evaluation of scored `rows`, some of which may lack outcomes."""
    everyone = replace(everyone, times=context.times)
    model = everyone.model
    given = everyone.probabilities
    weights = everyone.weights
    query = policy_query(model, costs)
    taken = RowActions.of(query, rows, given)
    account = context.account(
        model, given, everyone.labels, weights, taken.names if taken else None
    )
    counting = everyone.counting(account)
    if not counting.any():
        raise PetError(f"there is no outcome to measure on. {account.coverage}")
    found = everyone.take(counting)
    actions = {}
    money = None
    if taken:
        actions = {name: taken.chosen == at for at, name in enumerate(taken.costs.actions)}
    if query and taken and taken.costs.is_money and account.is_settled:
        outcomes = np.where(counting[:, None], account.outcomes(everyone.labels, given), given)
        due = everyone.sample.weighted(account.standing != YOUNG)
        money = count_money(taken, given, outcomes, due, query.policy)
        if assumed := account.coverage.unseen + account.coverage.open:
            # No interval can allow for the model's error where no outcome is seen.
            money = replace(money, assumed_rows=assumed, cost_interval=None, saving_interval=None)
    place = None if class_ is None else class_place(model.classes, category_text(class_) or "")
    verdict = found.verdict(place)
    place = model.classes.index(verdict.class_name)
    columns = segment_columns(by, rows, len(weights))
    parts, fairness = assess_fairness(columns, everyone, account, actions, place)
    seen = found.labelled
    overlap = fingerprints.overlap(seen.matrix.hashes, seen.sample.cases) if fingerprints else None
    trained_on = overlap.trained_on if overlap else None
    measured_on = MeasuredOn(len(seen.labels), trained_on=trained_on, coverage=account.gaps)
    interval = found.log_loss_interval()
    return Evaluation(
        found.metrics(),
        interval,
        measured_on,
        overlap,
        found,
        verdict,
        parts,
        money,
        fairness=fairness,
        population=everyone,
    )


def _name(column: Any) -> str | None:
    name = getattr(column, "name", None)
    return str(name) if name else None


def _column(name: str, values: Any, n_labels: int, role: str) -> pl.Series:
    column = to_series(name, values)
    if len(column) != n_labels:
        raise PetError(f"{role} has {len(column)} values for {n_labels} labels")
    return column
