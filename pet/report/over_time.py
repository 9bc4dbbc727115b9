"""The monitoring page: findings, charts over time, and tables."""

from collections.abc import Sequence

import numpy as np

from pet.errors import quoted
from pet.monitoring.answers import Answers
from pet.monitoring.outcomes import Measurements
from pet.monitoring.review import Review
from pet.report.charts import N_COLOURS, Axis, Chart, Series, percent, short
from pet.report.summaries import review_headline, review_tables
from pet.report.templates import fill

N_FEATURES = 4


def _over_time(found: Review, title: str, caption: str, series: Sequence[Series]) -> Chart:
    assert found.answers
    starts = [each["start"] for each in found.answers.history]
    x = Axis.of_dates("time (UTC)", starts) if found.period else Axis.fitting(found.unit, starts)
    values = np.concatenate([[0.0], *(np.asarray(each.y, float) for each in series)])
    return Chart(title, caption, x, Axis.fitting("", values, percent), series)


def _line(points: Sequence[tuple[float, float]], name: str, place: int) -> Series:
    x, y = np.reshape(points, (-1, 2)).T
    return Series(x, y, short(name), "dotted-line", place % N_COLOURS)


def _answer_charts(found: Review, answers: Answers) -> list[Chart]:
    history = answers.history

    def guides(*levels: float | None) -> list[Series]:
        ends = history[0]["start"], history[-1]["start"]
        return [Series(ends, [y, y], look="guide", colour=None) for y in levels if y is not None]

    dashes = " Dashes show training." * (answers.training_mean is not None)
    means = [_line([(each["start"], each["mean"]) for each in history], "", 0)]
    caption = f"The mean probability of {quoted(answers.class_name)}.{dashes}"
    charts = [_over_time(found, "Score", caption, guides(answers.training_mean) + means)]
    if answers.actions:
        decided = [each for each in history if each["actions"]]
        lines = [
            _line([(each["start"], each["actions"].get(name, 0)) for each in decided], name, place)
            for place, name in enumerate(list(answers.actions)[:N_COLOURS])
        ]
        trained = guides(*(answers.training_actions or {}).values())
        caption = "Each action's share." + dashes * bool(trained)
        charts.append(_over_time(found, "Actions", caption, trained + lines))
    return charts


def _feature_charts(found: Review) -> list[Chart]:
    if not found.features:
        return []
    named = {each.subject for each in found.findings if each.kind in ("feed", "feature")}
    first = sorted(found.features, key=lambda each: each.name not in named)[:N_FEATURES]
    faulty = sorted(found.features, key=lambda f: -max(p["gaps"] + p["odd"] for p in f.history))
    shifts = [
        _line(
            [(p["start"], p["shift"]) for p in each.history if p["gaps"] + p["odd"] < 1],
            each.name,
            place,
        )
        for place, each in enumerate(first)
    ]
    faults = [
        _line([(p["start"], p["gaps"] + p["odd"]) for p in each.history], each.name, place)
        for place, each in enumerate(faulty[:N_FEATURES])
        if each.gaps + each.odd
    ]
    charts = [_over_time(found, "Features", "The largest change in a share from training.", shifts)]
    caption = "The share of values that are missing or odd."
    return charts + [_over_time(found, "Feeds", caption, faults)] * bool(faults)


def _outcome_charts(found: Review, outcomes: Measurements) -> list[Chart]:
    cells = outcomes.arrivals
    charts = []
    if outcomes.periods:
        starts = {each["period"]: each["start"] for each in cells}
        rates = [(starts[each.name], each) for each in outcomes.periods]
        ends = [end for _, each in rates for end in each.interval]
        series = [
            Series(np.repeat([x for x, _ in rates], 2), ends, look="strokes", colour=None),
            _line([(x, each.predicted) for x, each in rates], "predicted", 0),
            _line([(x, each.observed) for x, each in rates], "observed", 1),
        ]
        caption = "In the measured rows, with 95% intervals."
        charts.append(_over_time(found, "Predicted and observed", caption, series))
    if outcomes.known < found.rows:
        lines = [
            _line(
                [(c["start"], c["known"] / c["rows"]) for c in cells if c["action"] == name],
                name,
                n,
            )
            for n, name in enumerate(sorted({each["action"] for each in cells})[:N_COLOURS])
        ]
        charts.append(_over_time(found, "Known outcomes", "Their share, for each action.", lines))
    return charts


def monitoring_page(found: Review) -> str:
    """The review as one HTML page."""
    charts = _answer_charts(found, found.answers) if found.answers else []
    charts += _feature_charts(found)
    charts += _outcome_charts(found, found.outcomes) if found.outcomes else []
    return fill(
        "monitoring.html",
        title=f"{found.name} version {found.version}",
        summary=review_headline(found),
        review=found,
        over_time=charts,
        tables=review_tables(found),
    )
