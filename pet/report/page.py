"""One self-contained HTML page about a model. It has no scripts and fetches nothing."""

import base64
from collections.abc import Sequence
from functools import partial
from typing import Any

import jinja2

from pet.basis import Basis, priors_in_words
from pet.evaluation import importance
from pet.evaluation.assessment import Assessment
from pet.explanations.rules import outline
from pet.explanations.summary import (
    metric_rows,
    node_summary,
    schema_rows,
    shown_class,
    size_in_words,
)
from pet.model import Model
from pet.report import charts

TREE_DEPTH = {True: 8, False: 3}  # by whether the model is one small tree
MAX_BRANCHES = 6

_CHARTS = (
    (
        charts.draw_reliability,
        "Reliability",
        "On the dotted line, a predicted 30% happens 30% of the time. "
        "Grey bars show how far chance alone strays.",
    ),
    (charts.draw_roc, "ROC curve", "How well the scores rank each class above the rest."),
    (charts.draw_gains, "Gains", "How much of a class you find by working down its ranking."),
    (charts.draw_lift, "Lift", "How much richer the top of the ranking is than a random pick."),
    (
        charts.draw_costs,
        "Cost against the cost ratio",
        "What deciding by expected cost saves, as a miss gets dearer than a false alarm.",
    ),
)


def _picture(draw: Any, title: str, caption: str) -> dict[str, str]:
    # As an image, nothing inside the SVG can act on the page.
    return {"title": title, "caption": caption, "data": base64.b64encode(charts.svg(draw)).decode()}


def _pictures(model: Model, assessment: Assessment | None) -> list[dict[str, str]]:
    curves = [] if assessment is None else charts.curves_of(assessment)
    pictures = [_picture(partial(draw, curves=curves), *text) for draw, *text in _CHARTS if curves]
    if assessment is None:
        found, measure = importance.by_gain(model), "share of the splits' gain in training"
        caption = "Which features the trees split on."
    else:
        found, measure = importance.by_shuffling(assessment), "rise in half-Brier when shuffled"
        caption = "How much worse the predictions get without each feature's true values."
    draw = partial(charts.draw_importance, importance=found, measure=measure)
    return [*pictures, _picture(draw, "Feature importance", caption)]


def render(
    title: str,
    model: Model,
    assessment: Assessment | None,
    basis: Basis | None = None,
    warnings: Sequence[str] = (),
    *,
    segments: Sequence[Any] = (),
    money: Any = None,
) -> str:
    """The report as HTML. Without an assessment it has no metrics and no curves."""
    if assessment and not basis:
        basis = Basis(len(assessment.labels), reweighted_to_priors=assessment.reweighted)
    forest = model.forest
    depth = TREE_DEPTH[forest.n_trees == 1 and forest.n_leaves <= 64]
    lines = [
        {"line": line, **node_summary(model, line.node, shown_class(model))}
        for line in outline(model, 0, depth, MAX_BRANCHES)
    ]
    loader = jinja2.PackageLoader("pet.report", ".")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template("page.html").render(
        title=title,
        model=model,
        size=size_in_words(model),
        basis=basis,
        priors=priors_in_words(model),
        warnings=warnings,
        segments=segments,
        money=money,
        metrics=metric_rows(assessment.metrics()) if assessment else [],
        pictures=_pictures(model, assessment),
        lines=lines,
        is_whole=len(lines) == forest.tree_start[1],
        features=schema_rows(model.schema),
    )
