"""The monitoring page: findings, charts over time, and tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from pet.errors import quoted
from pet.monitoring.review import Review
from pet.report.charts import N_COLOURS, Axis, Chart, Series, percent, short
from pet.report.summaries import review_headline, review_tables
from pet.report.templates import fill

N_FEATURES = 4

Lines = Mapping[str, Sequence[tuple[float, float]]]  # each name's points


def _charts(found: Review) -> Iterator[Chart]:
    if (answers := found.answers) is None or len(answers.history) < 2:
        return
    starts = [each["start"] for each in answers.history]
    x = Axis.of_dates("time (UTC)", starts) if found.period else Axis.fitting(found.unit, starts)

    def chart(title: str, caption: str, lines: Lines, behind: Iterable[Series] = ()) -> Chart:
        series = list(behind)
        for colour, name in enumerate(list(lines)[:N_COLOURS]):
            times, shares = np.reshape(lines[name], (-1, 2)).T
            series.append(Series(times, shares, short(name), "dotted-line", colour))
        values = np.hstack([0.0, *(each.y for each in series)])
        return Chart(title, caption, x, Axis.fitting("", values, percent), series)

    def against(title: str, caption: str, lines: Lines, trained: Iterable[float | None]) -> Chart:
        ends = starts[0], starts[-1]
        guides = [Series(ends, [y, y], look="guide", colour=None) for y in trained if y is not None]
        return chart(
            title, f"{caption} Dashes show the held-out rows." if guides else caption, lines, guides
        )

    means = [(each["start"], each["mean"]) for each in answers.history]
    caption = f"The mean probability of {quoted(answers.class_name)}."
    yield against("Score", caption, {"": means}, [answers.training_mean])
    if answers.actions:
        decided = [each for each in answers.history if each["actions"]]
        lines = {
            name: [(each["start"], each["actions"].get(name, 0)) for each in decided]
            for name in answers.actions
        }
        trained = answers.training_actions or {}
        yield against("Actions", "Each action's share.", lines, trained.values())

    named = {each.subject for each in found.findings if each.kind in ("feed", "feature")}
    shifts = {
        each.name: [(p["start"], p["shift"]) for p in each.history if p["gaps"] + p["odd"] < 1]
        for each in sorted(found.features, key=lambda each: each.name not in named)[:N_FEATURES]
    }
    if shifts:
        yield chart("Features", "The largest change in a share from training.", shifts)
    faulty = sorted(found.features, key=lambda f: -max(p["gaps"] + p["odd"] for p in f.history))
    faults = {
        each.name: [(p["start"], p["gaps"] + p["odd"]) for p in each.history]
        for each in faulty[:N_FEATURES]
        if each.gaps + each.odd
    }
    if faults:
        yield chart("Feeds", "The share of values that are missing or odd.", faults)

    if (outcomes := found.outcomes) is None:
        return
    if periods := outcomes.periods:
        start = {each["period"]: each["start"] for each in outcomes.arrivals}
        lines = {
            "predicted": [(start[each.name], each.predicted) for each in periods],
            "observed": [(start[each.name], each.observed) for each in periods],
        }
        at = np.repeat([start[each.name] for each in periods], 2)
        ends = np.ravel([each.interval for each in periods])
        strokes = Series(at, ends, look="strokes", colour=None)
        caption = "In the measured rows, with 95% intervals."
        yield chart("Predicted and observed", caption, lines, [strokes])
    if outcomes.known < found.rows:
        lines = {}
        for each in sorted(outcomes.arrivals, key=lambda each: each["action"]):
            point = each["start"], each["known"] / each["rows"]
            lines.setdefault(each["action"], []).append(point)
        yield chart("Known outcomes", "Their share, for each action.", lines)


def monitoring_page(found: Review) -> str:
    """The review as one HTML page."""
    return fill(
        "monitoring.html",
        title=f"{found.name} version {found.version}",
        summary=review_headline(found),
        review=found,
        over_time=list(_charts(found)),
        tables=review_tables(found),
    )
