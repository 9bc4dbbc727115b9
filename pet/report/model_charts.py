"""The charts of a model report: ranking, cost, reliability, periods, and the features' effects."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from pet.evaluation.assessment import Assessment
from pet.evaluation.backtest import NO_DATE, BackTest
from pet.evaluation.curves import Curve, Deciles, Points
from pet.evaluation.importance import MAX_CATEGORIES, Effect, effect_of
from pet.explanations.summary import shown_class
from pet.report.charts import N_COLOURS, Axis, Chart, Series, named, percent, short

MAX_CURVES = 40
MAX_NAMED = 4  # when the classes outnumber the colours
MAX_POINTS = 150
MAX_EFFECTS = 6
MAX_BARS = 12
MIN_EFFECT = 0.05  # of the scale that the effects share; a smaller one would look level
MIN_LIFT = 3  # that a perfect ranking could reach; for a commoner class, the gains say it all


def _class_colour(place: int, rank: int, n_classes: int) -> int:
    """A class's own colour if there are enough for all, or else that of its rank in the chart."""
    return place if 2 < n_classes <= N_COLOURS else rank


def _lines(curves: list[Curve], points: Callable[[Curve], Points], n_classes: int) -> list[Series]:
    """The classes that are hardest to rank in colour, and the rest in grey behind them."""
    n_named = n_classes if n_classes <= N_COLOURS else MAX_NAMED
    coloured: list[Series] = []
    others: list[Series] = []
    for rank, curve in enumerate(sorted(curves, key=lambda curve: curve.area)):
        x, y = points(curve)
        along = np.append(0, np.cumsum(np.abs(np.diff(x)) + np.abs(np.diff(y)) / max(y.max(), 1)))
        shown = np.unique(np.searchsorted(along, np.linspace(0, along[-1], MAX_POINTS)))
        if rank < n_named:
            colour = _class_colour(curve.place, rank, n_classes)
            coloured.append(Series(x[shown], y[shown], named(curve.name), colour=colour))
        else:
            name = "" if others else f"{len(curves) - rank} easier classes"
            others.append(Series(x[shown], y[shown], name, colour=None))
    return others + coloured


def ranking_charts(curves: list[Curve], n_classes: int) -> list[Chart]:
    """The ROC curve; with two classes the gains too, and the lift if one is rare."""

    def shares(title: str) -> Axis:
        return Axis.fitting(title, [0, 1], percent)

    curves = curves[:MAX_CURVES]
    taken = shares("share of rows taken, best first")
    chance = Series([0, 1], [0, 1], look="guide", colour=None)
    charts = [
        Chart(
            "ROC curve",
            "How well the scores rank a class above the rest.",
            shares("false positive rate"),
            shares("true positive rate"),
            [chance, *_lines(curves, lambda curve: curve.roc, n_classes)],
        ),
        Chart(
            "Gains",
            "How much of a class you find by working down its ranking.",
            taken,
            shares("share of the class found"),
            [chance, *_lines(curves, Curve.gains, n_classes)],
        ),
    ]
    if n_classes > 2:
        return charts[:1]
    if curves[0].rate > 1 / MIN_LIFT:
        return charts
    [lift] = _lines(curves, Curve.lift, n_classes)
    caption = "How much richer the top of the ranking is than a random pick."
    times = Axis.fitting("times the base rate", [0, np.max(lift.y)])
    level = Series([0, 1], [1, 1], look="guide", colour=None)
    return [*charts, Chart("Lift", caption, taken, times, [level, lift])]


def cost_chart(curve: Curve) -> Chart:
    """The cost of three ways to decide, against the cost of a miss."""
    powers = np.linspace(-1, 2, 61)
    paid = curve.costs(10**powers)
    costs = Axis.fitting("cost per row, in false alarms", [0, 1.05 * paid[2].max()])
    paid[paid > costs.high] = np.nan
    return Chart(
        "Cost against the cost ratio",
        "What deciding by expected cost saves, as a miss gets dearer than a false alarm.",
        Axis("cost of a miss, in false alarms", -1, 2, [(n, f"{10**n:g}") for n in range(-1, 3)]),
        costs,
        [
            Series(powers, paid[2], "no model", "guide", None),
            Series(powers, paid[1], "act above 50%", colour=1),
            Series(powers, paid[0], "cheapest action"),
        ],
    )


def reliability_chart(deciles: Deciles) -> Chart:
    """Predicted against observed in each decile."""
    points = np.array([[*v.interval, v.predicted, v.observed] for v in deciles.verdicts]).T
    y = Axis.fitting("observed", points, percent)
    caption = "A point for each decile"
    if np.median(points[2]) < points.max() / 5:  # a rare class would crowd the corner
        points = np.sqrt(points)
        caption = f"{caption}, on a square-root scale"
        y = Axis.fitting("observed", points, lambda root: percent(root**2))
        top = min(y.high, 1.05 * points.max())
        y = replace(y, high=top, ticks=[tick for tick in y.ticks if tick[0] <= top])
    low, high, predicted, observed = points
    what = "the likeliest class" if deciles.of_class is None else named(deciles.of_class)
    ends = [y.low, y.high]
    at = np.repeat(predicted, 2)
    return Chart(
        "Reliability",
        f"{caption}. The dashed line is perfect.",
        replace(y, title=f"predicted probability of {what}"),
        y,
        [
            Series(ends, ends, look="guide", colour=None),
            Series(at, Series.between(low, high), "its interval", "strokes", None),
            Series(predicted, observed, "observed", "dotted-line"),
        ],
    )


def period_charts(test: BackTest) -> list[Chart]:
    """Gini, and predicted against observed, in each period. Two points make no trend."""
    dated = [part for part in test.parts if part.name != NO_DATE]
    ticks = [(place, part.name) for place, part in enumerate(dated)]
    x = Axis(test.unit, -0.5, len(dated) - 0.5, ticks)

    def chart(title: str, y: Axis, points: list[list[float]], names: list[str]) -> Chart:
        at, low, high, *lines = np.transpose(points)
        series = [Series(np.repeat(at, 2), Series.between(low, high), "interval", "strokes", None)]
        for colour, (name, line) in enumerate(zip(names, lines, strict=True)):
            series.append(Series(at, line, name, "dotted-line", colour))
        return Chart(title, "", x, y, series)

    ginis = []
    rates = []
    for place, part in enumerate(dated):
        if part.gini is not None and part.gini_interval:
            ginis.append([place, *part.gini_interval, part.gini])
        if (verdict := part.verdict) and part.result != "too few rows":
            rates.append([place, *verdict.interval, verdict.observed, verdict.predicted])
    charts = []
    if len(ginis) > 2:
        y = Axis.fitting("", np.append(0, np.array(ginis)[:, 1:]))
        charts.append(chart("Gini", y, ginis, ["Gini"]))
    if len(rates) > 2:
        y = Axis.fitting("", np.append(0, np.array(rates)[:, 1:]), percent)
        title = f"Rate of {named(test.class_name)}"
        charts.append(chart(title, y, rates, ["observed", "predicted"]))
    return charts


def _shown_classes(assessment: Assessment, effect: Effect) -> list[int]:
    """The rarer of two classes, all of a few, or of many those that the feature moves most."""
    n_classes = len(assessment.model.classes)
    shown = shown_class(assessment.model)
    if n_classes <= N_COLOURS:
        return list(range(n_classes)) if shown is None else [shown]
    return np.argsort(-np.ptp(effect.probabilities, axis=0))[:MAX_NAMED].tolist()


def _effect_chart(assessment: Assessment, effect: Effect, shown: list[int], top: float) -> Chart:
    model = assessment.model
    values = effect.values
    found = effect.probabilities
    feature = model.schema.features[effect.place]
    classes = model.classes
    notes = []
    is_single = len(shown) == 1
    title = f"probability of {named(classes[shown[0]], 16)}" if is_single else "probability"
    scale = Axis.fitting(title, [0, top], percent)
    signs = model.constraints.signs(classes[shown[0]]) if model.constraints else {}
    if sign := signs.get(feature.name):
        notes.append(f"Constrained never to {'fall' if sign > 0 else 'rise'}.")
    by_name = feature.is_categorical or np.count_nonzero(~np.isnan(values)) <= 2
    if by_name:
        x = scale
        y = Axis.of_names([feature.text(value) or "(missing)" for value in values])
        if len(feature.categories) > MAX_CATEGORIES:
            notes.append(f"The commonest of {len(feature.categories):,} categories.")
    else:
        fitting = Axis.of_dates if feature.is_date else Axis.fitting
        x = fitting(short(feature.name, 40), values)
        y = scale
        if feature.has_missing:
            rates = (f"{found[-1, c]:.1%} for {named(classes[c], 16)}" for c in shown)
            notes.append(f"When it is missing: {', '.join(rates)}.")
    series = []
    for rank, c in enumerate(shown):
        name = "" if is_single else named(classes[c])
        colour = _class_colour(c, rank, len(classes))
        if by_name and is_single:
            series.append(Series.bars(found[:, c]))
        elif by_name:
            series.append(Series(found[:, c], np.arange(len(values)), name, "dots", colour))
        else:
            series.append(Series(values, found[:, c], name, "dotted-line", colour))
    return Chart(short(feature.name, 60), " ".join(notes), x, y, series)


def effect_charts(assessment: Assessment, importance: Mapping[str, float]) -> list[Chart]:
    """The main features' effects, all on one scale so that they can be compared."""
    names = assessment.model.schema.names
    main = [names.index(name) for name, rise in importance.items() if rise > 0][:MAX_EFFECTS]
    effects = filter(None, (effect_of(assessment, place) for place in main))
    drawn = [(effect, _shown_classes(assessment, effect)) for effect in effects]
    top = max((effect.probabilities[:, shown].max() for effect, shown in drawn), default=1)
    return [
        _effect_chart(assessment, effect, shown, top)
        for effect, shown in drawn
        if np.ptp(effect.probabilities[:, shown], axis=0).max() >= MIN_EFFECT * top
    ]


def importance_chart(importance: Mapping[str, float], measure: str, caption: str) -> Chart:
    names = list(importance)[:MAX_BARS]
    values = [importance[name] for name in names]
    x = Axis.fitting(measure, [0, *values])
    return Chart("Feature importance", caption, x, Axis.of_names(names), [Series.bars(values)])
