"""Which features matter, and how the probability moves with each: partial dependence."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pet.evaluation.assessment import Assessment
from pet.evaluation.importance import sample_of
from pet.explanations.summary import shown_class
from pet.report.charts import N_COLOURS, Axis, Chart, Series, percent, short
from pet.report.curves import MAX_NAMED, class_colour

MAX_EFFECTS = 6
MAX_BARS = 12
MAX_CATEGORIES = 10
N_ROWS = 250
QUANTILES = np.linspace(0.02, 0.98, 15)
TAILS = 0.001, 0.005, 0.01, 0.99, 0.995, 0.999  # for a feature that nearly always has one value
MIN_VALUES = 4


@dataclass(frozen=True)
class Effect:
    """The mean probabilities of some rows, with one feature set to each of `values` in turn."""

    place: int  # among the features
    values: np.ndarray  # encoded; the last is NaN if the feature may be missing
    probabilities: np.ndarray  # (values, classes)


def _grid(values: np.ndarray, weights: np.ndarray, is_categorical: bool) -> np.ndarray:
    """The commonest categories, or values that occur across the range of most rows."""
    known = (weights > 0) & (values >= 0 if is_categorical else ~np.isnan(values))
    distinct, places = np.unique(values[known], return_inverse=True)
    sizes = np.bincount(places, weights[known])
    if is_categorical:
        return distinct[np.argsort(-sizes, kind="stable")[:MAX_CATEGORIES]]
    if len(distinct) <= 2:
        return distinct
    for quantiles in QUANTILES, np.append(QUANTILES, TAILS):
        places = np.searchsorted(np.cumsum(sizes), quantiles * sizes.sum())
        if len(set(places)) >= MIN_VALUES:
            break
    return distinct[np.unique(places)]


def effect_of(assessment: Assessment, place: int) -> Effect | None:
    """A feature's partial dependence; None if the rows give it no two values to compare."""
    model = assessment.model
    values = assessment.matrix[place]
    feature = model.schema.features[place]
    grid = _grid(values, assessment.weights, feature.is_categorical)
    if feature.has_missing:
        grid = np.append(grid, np.nan)
    if len(grid) < 2:
        return None
    rows, weights = sample_of(assessment, N_ROWS)
    matrix = np.tile(assessment.matrix.take(rows, axis=1), len(grid))
    matrix[place] = np.repeat(grid, len(rows))
    found = model.estimate(matrix)[1].reshape(len(grid), len(rows), -1)
    return Effect(place, grid, np.average(found, axis=1, weights=weights))


def _shown_classes(assessment: Assessment, effect: Effect) -> list[int]:
    """The rarer of two classes, all of a few, or of many those that the feature moves most."""
    n_classes = len(assessment.model.classes)
    shown = shown_class(assessment.model)
    if n_classes <= N_COLOURS:
        return list(range(n_classes)) if shown is None else [shown]
    return np.argsort(-np.ptp(effect.probabilities, axis=0))[:MAX_NAMED].tolist()


def _chart(assessment: Assessment, effect: Effect, shown: list[int], top: float) -> Chart:
    model = assessment.model
    values = effect.values
    found = effect.probabilities
    feature = model.schema.features[effect.place]
    classes = model.classes
    notes = []
    is_single = len(shown) == 1
    title = f"probability of {short(classes[shown[0]], 16)}" if is_single else "probability"
    scale = Axis.fitting(title, [0, top], percent)
    if model.constraints and (sign := model.constraints.signs(classes[shown[0]]).get(feature.name)):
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
            rates = (f"{short(classes[c], 16)} {found[-1, c]:.1%}" for c in shown)
            notes.append(f"When it is missing: {', '.join(rates)}.")
    series = []
    for rank, c in enumerate(shown):
        name = "" if is_single else short(classes[c])
        colour = class_colour(c, rank, len(classes))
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
    effects = [effect for place in main if (effect := effect_of(assessment, place))]
    drawn = [(effect, _shown_classes(assessment, effect)) for effect in effects]
    top = max((effect.probabilities[:, shown].max() for effect, shown in drawn), default=1)
    return [_chart(assessment, effect, shown, top) for effect, shown in drawn]


def importance_chart(importance: Mapping[str, float], measure: str, caption: str) -> Chart:
    names = list(importance)[:MAX_BARS]
    values = [importance[name] for name in names]
    x = Axis.fitting(measure, [0, *values])
    return Chart("Feature importance", caption, x, Axis.of_names(names), [Series.bars(values)])
