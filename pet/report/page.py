"""One self-contained HTML page about a model. It has no scripts and fetches nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pet.decisions.policy import describe_policy
from pet.evaluation import importance
from pet.evaluation.assessment import Assessment
from pet.evaluation.curves import Curve, curves_of, deciles_of, metrics_of
from pet.evaluation.money import Money
from pet.evaluation.provenance import MeasuredOn, period_of, priors_in_words
from pet.evaluation.segments import MeasuredSegment
from pet.evaluation.surrogate import tree_for
from pet.evaluation.verdict import Verdict, judge_classes
from pet.explanations.summary import schema_rows, size_in_words
from pet.report.model_charts import (
    cost_chart,
    effect_charts,
    importance_chart,
    ranking_charts,
    reliability_chart,
)
from pet.report.summaries import linear_parts, segment_tables
from pet.report.templates import fill
from pet.scoring.model import Model

MAX_CLASSES = 40
MAX_DATES = 3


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
    return {
        "importance": [importance_chart(found, measure, caption)],
        "effects": effect_charts(assessment, found) if assessment else [],
        "n_sampled": len(assessment.labels) if assessment and assessment is not everyone else None,
        "tree": tree_for(model, assessment),
    }


def _measures(assessment: Assessment, curves: list[Curve]) -> dict[str, Any]:
    deciles = deciles_of(assessment)
    n_classes = len(assessment.model.classes)
    ranking = [cost_chart(curves), *ranking_charts(curves, n_classes)] if curves else []
    return {
        "metrics": metrics_of(assessment.labelled, curves),
        "deciles": deciles,
        "charts": [reliability_chart(deciles), *ranking],
    }


def render(
    title: str,
    model: Model,
    assessment: Assessment | None,
    measured_on: MeasuredOn | None = None,
    warnings: Sequence[str] = (),
    *,
    segments: Sequence[MeasuredSegment] = (),
    money: Money | None = None,
    verdict: Verdict | None = None,
) -> str:
    """The report as HTML. Without an assessment it describes the model and measures nothing.

    `verdict` replaces the default one.
    """
    if assessment and not measured_on:
        measured_on = MeasuredOn(len(assessment.labels), reweighted_to_priors=assessment.reweighted)
    curves = curves_of(assessment.labelled) if assessment else []
    return fill(
        "page.html",
        title=title,
        model=model,
        size=size_in_words(model),
        measured_on=measured_on,
        dates=_dates(model, assessment),
        priors=priors_in_words(model),
        policy=describe_policy(model),
        warnings=warnings,
        verdict=verdict or (assessment.verdict() if assessment else None),
        ignores_groups=bool(
            measured_on and measured_on.group and assessment and assessment.groups is None
        ),
        is_refitted=assessment is not None and assessment.split == "holdout",
        classes=_class_rows(model, assessment, curves),
        measured=_measures(assessment, curves) if assessment else None,
        explained=_explanation(model, assessment and assessment.labelled),
        segments=segment_tables(segments),
        linear=linear_parts(model),
        money=money,
        features=schema_rows(model.schema),
    )
