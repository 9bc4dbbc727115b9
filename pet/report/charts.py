"""The report's charts, as SVG."""

import io
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from pet.evaluation.assessment import Assessment
from pet.metrics import auc, reliability, steps

COLOURS = ("#1f6fb2", "#d1622b", "#2f9163", "#8a5cb8")
GREY = "#8b949e"
STYLE = {
    "svg.fonttype": "none",  # the browser has fonts for scripts that matplotlib lacks
    "svg.hashsalt": "pet",
    "text.parse_math": False,  # a class may be named "$5 to $10"
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
    "legend.fontsize": 9,
}
MAX_CURVES = 40
MAX_POINTS = 300


@dataclass(frozen=True)
class Curve:
    """One class against the rest."""

    name: str
    scores: np.ndarray
    hits: np.ndarray
    weights: np.ndarray
    area: float


def short(text: str, max_length: int = 28) -> str:
    text = "".join(each if each.isprintable() else " " for each in text)
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def curves_of(assessment: Assessment) -> list[Curve]:
    """The curves to draw: the rarer of two classes, or each of more, hardest to rank first."""
    classes, weights = assessment.model.classes, assessment.weights
    sizes = np.bincount(assessment.labels, weights, len(classes))
    present = [c for c in np.argsort(-sizes, kind="stable") if 0 < sizes[c] < sizes.sum()]
    curves = []
    for c in present[1:] if len(classes) == 2 else present[:MAX_CURVES]:
        scores, hits = assessment.probabilities[:, c], assessment.labels == c
        curves.append(Curve(short(classes[c]), scores, hits, weights, auc(scores, hits, weights)))
    return sorted(curves, key=lambda curve: curve.area)


def svg(draw: Callable[[Figure], None], height: float = 3.9) -> bytes:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure(figsize=(5.2, height), layout="constrained")
        draw(figure)
        figure.savefig(out := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return out.getvalue()


def _percent(axes: Axes, x: str, y: str) -> None:
    axes.set(xlabel=x, ylabel=y, xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)


def _lines(
    axes: Axes,
    curves: list[Curve],
    points: Callable[[Curve], tuple[np.ndarray, np.ndarray]],
    corner: str,
) -> None:
    """The hardest classes in colour, and the rest in grey behind them."""
    handles, labels = [], []
    for place, curve in enumerate(curves):
        x, y = points(curve)
        along = np.append(0, np.cumsum(np.abs(np.diff(x)) + np.abs(np.diff(y)) / max(y.max(), 1)))
        shown = np.unique(np.searchsorted(along, np.linspace(0, along[-1], MAX_POINTS)))
        named = place < len(COLOURS)
        colour, width = (COLOURS[place], 1.8) if named else ("#c9d1d9", 0.8)
        lines = axes.plot(x[shown], y[shown], color=colour, linewidth=width, zorder=2 + named)
        if place <= len(COLOURS):
            handles += lines
            others = f"{len(curves) - place} more"
            labels.append(f"{curve.name} (AUC {curve.area:.3f})" if named else others)
    axes.legend(handles, labels, loc=corner)  # type: ignore[call-overload]


def _cumulative(curve: Curve) -> tuple[np.ndarray, np.ndarray]:
    good, bad = steps(curve.scores, curve.hits, curve.weights)
    return np.append(0, np.cumsum(good)), np.append(0, np.cumsum(bad))


def _gains(curve: Curve) -> tuple[np.ndarray, np.ndarray]:
    good, bad = _cumulative(curve)
    return (good + bad) / (good + bad)[-1], good / good[-1]


def draw_reliability(figure: Figure, curves: list[Curve]) -> None:
    above, below = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    scores, hits, weights = (
        np.concatenate([getattr(curve, part) for curve in curves])
        for part in ("scores", "hits", "weights")
    )
    bins, _, predicted, seen = reliability(scores, hits, weights)
    counts = reliability(scores[weights > 0], hits[weights > 0])[1]
    _percent(above, "", "observed")
    error = 1.645 * np.sqrt(predicted * (1 - predicted) / counts)
    above.vlines(predicted, predicted - error, predicted + error, color="#c9d1d9", linewidth=5)
    above.plot(predicted, seen, "o-", color=COLOURS[0], markersize=4)
    bars = below.bar((bins + 0.5) / 10, counts, 0.09, color=COLOURS[0], alpha=0.5, log=True)
    below.bar_label(bars, [f"{count:,.0f}" for count in counts], fontsize=7)
    what = f"of {curves[0].name}" if len(curves) == 1 else "(all classes together)"
    below.set(
        xlabel=f"predicted probability {what}", ylabel="count (log)", ylim=(0.5, counts.max() * 12)
    )
    below.yaxis.set_major_locator(NullLocator())
    below.yaxis.set_minor_locator(NullLocator())


def draw_roc(figure: Figure, curves: list[Curve]) -> None:
    def rates(curve: Curve) -> tuple[np.ndarray, np.ndarray]:
        good, bad = _cumulative(curve)
        return bad / bad[-1], good / good[-1]

    _percent(axes := figure.subplots(), "false positive rate", "true positive rate")
    _lines(axes, curves, rates, "lower right")


def draw_gains(figure: Figure, curves: list[Curve]) -> None:
    _percent(
        axes := figure.subplots(), "share of rows taken, best first", "share of the class found"
    )
    _lines(axes, curves, _gains, "lower right")


def draw_lift(figure: Figure, curves: list[Curve]) -> None:
    def lift(curve: Curve) -> tuple[np.ndarray, np.ndarray]:
        taken = np.linspace(0.01, 1, 100)
        return taken, np.interp(taken, *_gains(curve)) / taken

    axes = figure.subplots()
    _lines(axes, curves, lift, "upper right")
    axes.axhline(1, color=GREY, linestyle=":", linewidth=1)
    axes.set(xlabel="share of rows taken, best first", ylabel="times the base rate", ylim=(0, None))
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def draw_costs(figure: Figure, curves: list[Curve]) -> None:
    ratios = np.geomspace(0.1, 100, 61)
    paid = np.zeros((3, len(ratios)))
    for curve in curves:
        order = np.argsort(curve.scores)
        weights, hits = curve.weights[order] / curve.weights.sum(), curve.hits[order]
        missed, spared = (np.append(0, np.cumsum(weights * each)) for each in (hits, ~hits))
        for row, thresholds in enumerate((1 / (1 + ratios), np.full(len(ratios), 0.5))):
            at = np.searchsorted(curve.scores[order], thresholds, "right")
            paid[row] += ratios * missed[at] + spared[-1] - spared[at]
        paid[2] += np.minimum(ratios * missed[-1], spared[-1])
    paid /= len(curves)
    axes = figure.subplots()
    axes.plot(ratios, paid[0], color=COLOURS[0], linewidth=2, label="cheapest action", zorder=3)
    axes.plot(ratios, paid[1], color=COLOURS[1], label="act above 50%")
    axes.plot(ratios, paid[2], color=GREY, linestyle=":", label="no model")
    what = curves[0].name if len(curves) == 1 else "case"
    axes.set(xscale="log", ylim=(0, 1.35 * paid[2].max()), ylabel="cost per row, in false alarms")
    axes.set_xlabel(f"cost of a missed {what}, in false alarms")
    axes.set_xticks([0.1, 1, 10, 100], ["0.1", "1", "10", "100"])
    axes.legend(loc="upper left")


def draw_importance(figure: Figure, importance: Mapping[str, float], measure: str) -> None:
    names, axes = list(importance)[:15], figure.subplots()
    axes.barh(range(len(names)), [importance[name] for name in names], color=COLOURS[0])
    axes.set_yticks(range(len(names)), [short(name, 24) for name in names])
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.invert_yaxis()
    axes.set_xlabel(measure)
