"""One self-contained HTML page about a model. It has no scripts and fetches nothing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pet.decisions.policy import describe_policy
from pet.evaluation import importance
from pet.evaluation.assessment import Assessment
from pet.evaluation.curves import Curve, Deciles, curves_of, deciles_of, metrics_of
from pet.evaluation.fairness import Fairness
from pet.evaluation.money import Money
from pet.evaluation.provenance import MeasuredOn, period_of, priors_in_words
from pet.evaluation.segments import MeasuredSegment
from pet.evaluation.surrogate import tree_for
from pet.evaluation.training_record import TrainingRecord
from pet.evaluation.verdict import Verdict, judge_classes
from pet.explanations.summary import schema_rows, size_in_words
from pet.report.charts import Chart
from pet.report.checks import checks_of, fairness_checks
from pet.report.fairness import segment_parts
from pet.report.model_charts import (
    cost_chart,
    effect_charts,
    importance_chart,
    ranking_charts,
    reliability_chart,
)
from pet.report.pack import ValidationPack, validation_pack
from pet.report.summaries import linear_parts
from pet.report.templates import fill
from pet.scoring.model import Model

MAX_CLASSES = 40
MAX_DATES = 3
_MEANINGS = {
    "difference": "One number less another",
    "ratio": "One number over another",
    "days": "The days between two dates",
    "rate": "The class's smoothed rate among the training rows with these categories",
    "count": "The number of training rows with these categories",
}


def _dates(model: Model, assessment: Assessment | None) -> list[tuple[str, Any, Any]]:
    """The first date features, each with its period in training and in the measured rows."""
    found = []
    for place, feature in enumerate(model.schema.features):
        if feature.is_date:
            seen = feature.distribution
            trained = period_of(np.array([seen.low, seen.high]), "date") if seen else None
            values = np.empty(0)
            if assessment:
                values = assessment.matrix.column(place)[assessment.weights > 0]
            found.append((feature.name, trained, period_of(values, "date")))
    return found[:MAX_DATES]


def _class_rows(
    model: Model, assessment: Assessment | None, curves: list[Curve]
) -> list[dict[str, Any]]:
    """The commonest classes, each with its rate in training and what was measured of it."""
    rows: list[dict[str, Any]] = [
        {"name": name, "frequency": frequency, "curve": None}
        for name, frequency in zip(model.classes, model.frequencies, strict=True)
    ]
    if assessment:
        scored = assessment.probabilities, assessment.labels
        verdicts = judge_classes(model.classes, *scored, assessment.sample)
        sizes = np.bincount(assessment.labelled.labels, minlength=len(rows))
        for row, verdict, size in zip(rows, verdicts, sizes, strict=True):
            row |= {"verdict": verdict, "rows": size}
    for curve in curves:
        rows[curve.place]["curve"] = curve
    return sorted(rows, key=lambda row: -row["frequency"])[:MAX_CLASSES]


def _explanation(model: Model, everyone: Assessment | None) -> dict[str, Any]:
    """The parts that tell how the model works, which score rows anew or grow a tree."""
    assessment = everyone and everyone.sampled()
    if assessment is None:
        found = importance.by_gain(model)
        measure = "share of the splits' gain in training"
        caption = "Which features the trees split on."
    else:
        found = importance.by_shuffling(assessment)
        measure = "rise in half-Brier when shuffled"
        caption = "How much worse the predictions get without each feature's true values."
    is_telling = len(found) > 1 and max(found.values()) > 0
    return {
        "importance": [importance_chart(found, measure, caption)] if is_telling else [],
        "effects": effect_charts(assessment, found) if assessment else [],
        "n_sampled": len(assessment.labels) if assessment and assessment is not everyone else None,
        "tree": tree_for(model, assessment),
    }


def _derived_features(model: Model) -> dict[str, list[str]]:
    """Their names, by what they mean."""
    found: dict[str, list[str]] = {}
    if corrector := model.corrector:
        names = corrector.schema.names[len(model.schema.names) :]
        for name, each in zip(names, corrector.derivation.features, strict=True):
            found.setdefault(_MEANINGS.get(each.operation, "A part of a date"), []).append(name)
    return found


def _charts(deciles: Deciles, curves: list[Curve], n_classes: int, has_costs: bool) -> list[Chart]:
    """Those that say something: none for a constant score, nor made-up costs beside a policy."""
    if len(deciles.verdicts) == 1:
        return []
    charts = [reliability_chart(deciles)]
    if curves:
        charts += ranking_charts(curves, n_classes)
    if curves and n_classes == 2 and not has_costs:
        charts.append(cost_chart(curves[0]))
    return charts


def render(
    title: str,
    model: Model,
    assessment: Assessment | None,
    measured_on: MeasuredOn | None = None,
    warnings: Sequence[str] = (),
    *,
    record: TrainingRecord | None = None,
    pack: ValidationPack | None = None,
    population: Assessment | None = None,
    segments: Sequence[MeasuredSegment] = (),
    fairness: Fairness | None = None,
    money: Money | None = None,
    verdict: Verdict | None = None,
) -> str:
    """The report as HTML. Without an assessment it describes the model and measures nothing.

    `verdict` and `pack` replace the default ones. The `population` has the rows of the
    assessment, and those beside them that have no outcome.
    """
    record = record or TrainingRecord()
    curves = []
    measured = None
    if assessment:
        rows = len(assessment.labels)
        measured_on = measured_on or MeasuredOn(rows, reweighted_to_priors=assessment.reweighted)
        verdict = verdict or assessment.verdict()
        place = model.classes.index(verdict.class_name)
        everyone = population or assessment
        pack = pack or validation_pack(model, assessment, everyone, measured_on, record, place)
        curves = curves_of(assessment.labelled)
        metrics = metrics_of(assessment.labelled, curves)
        deciles = deciles_of(assessment)
        checks = checks_of(pack, assessment, measured_on, record, verdict, metrics, deciles)
        measured = {
            "metrics": metrics,
            "deciles": deciles,
            "checks": checks + fairness_checks(segments, fairness),
            "charts": _charts(deciles, curves, len(model.classes), bool(money or model.policy)),
            "left_out": pack.left_out,
        }
    return fill(
        "page.html",
        title=title,
        model=model,
        size=size_in_words(model),
        measured_on=measured_on and replace(measured_on, coverage=None),  # it is in `left_out`
        dates=_dates(model, assessment),
        priors=priors_in_words(model),
        policy=describe_policy(model),
        warnings=warnings,
        verdict=verdict,
        record=record,
        ignores_groups=bool(
            measured_on and measured_on.group and assessment and assessment.groups is None
        ),
        is_refitted=assessment is not None and assessment.split == "holdout",
        classes=_class_rows(model, assessment, curves),
        measured=measured,
        explained=_explanation(model, assessment and assessment.labelled),
        fairness=segment_parts(segments, fairness, with_calibration=True),
        linear=linear_parts(model),
        money=money,
        features=schema_rows(model.schema),
        derived=_derived_features(model),
    )
