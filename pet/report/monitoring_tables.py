"""A review's figures as tables of text, which the command and the page both show."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from pet.errors import quoted
from pet.evaluation.verdict import percentages
from pet.monitoring.answers import Answers
from pet.monitoring.outcomes import Measurements, Rates
from pet.monitoring.review import Review
from pet.monitoring.tally import NO_ACTION

MAX_FEATURES = 15
_FIGURES = {"log_loss": "log-loss", "auc": "AUC", "cost": "cost per row"}


class Table(NamedTuple):
    """Cells of text, under a title and a sentence that explains them."""

    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def _shown(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def _answers(answers: Answers) -> Table:
    trained = answers.training_actions or {}
    rows = [
        (f"mean probability of {quoted(answers.class_name)}", answers.mean, answers.training_mean)
    ]
    for action in (answers.actions | trained) if answers.actions else ():
        rows.append(
            (f"share of {quoted(action)}", answers.actions.get(action, 0), trained.get(action))
        )
    cells = [(name, _shown(now, ".2%"), _shown(before, ".2%")) for name, now, before in rows]
    return Table("Answers", "", ("", "now", "in training"), cells)


def _performance(found: Review) -> Table:
    columns = {"in training": found.training, "expected of all rows": found.expected}
    caption = "An expected figure is what the rows would show if calibration holds."
    if (outcomes := found.outcomes) and outcomes.overall:
        columns |= {"expected of measured rows": outcomes.expected, "observed": outcomes.observed}
        caption += " Compare the last two, since the measured rows may be a narrower set."
    rows = [
        (label, *(_shown(column[name], ",.4f") for column in columns.values()))
        for name, label in _FIGURES.items()
        if found.expected[name] is not None
    ]
    return Table("Performance", caption, ("", *columns), rows)


def _features(found: Review) -> Table:
    caption = (
        "The effect is how far a feature's change moves a row's probability on average, in "
        "percentage points, and the push is the same with its sign."
    )
    if len(found.features) > MAX_FEATURES:
        caption += f" These are the first {MAX_FEATURES} of {len(found.features):,}."
    rows = [
        (
            each.name, _shown(each.effect and 100 * each.effect, ".2f"),
            _shown(each.push and 100 * each.push, "+z.2f"), f"{each.gaps:.1%}",
            f"{each.training_gaps:.1%}", f"{each.odd:.1%}", each.where,
        )
        for each in found.features[:MAX_FEATURES]
    ]  # fmt: skip
    header = "feature", "effect", "push", "gaps", "in training", "odd", "largest shift"
    return Table("Features", caption, header, rows)


def _arrivals(outcomes: Measurements) -> Table:
    actions = sorted({each["action"] for each in outcomes.arrivals})
    rows = []
    for period, entries in groupby(outcomes.arrivals, lambda each: each["period"]):
        cells = {each["action"]: f"{each['known']:,} of {each['rows']:,}" for each in entries}
        rows.append((period, *(cells.get(action, "-") for action in actions)))
    names = ["no action" if action == NO_ACTION else action for action in actions]
    return Table("Known outcomes", "", ("from", *names), rows)


def _rates(title: str, key: str, rates: Sequence[Rates]) -> Table:
    rows = []
    for each in rates:
        predicted, observed, *ends = percentages(each.predicted, each.observed, *each.interval)
        name = each.class_name if key == "class" else each.name
        rows.append((name, f"{each.known:,}", predicted, observed, " to ".join(ends)))
    caption = f"Rates are of {quoted(rates[0].class_name)}." if rates and key != "class" else ""
    return Table(title, caption, (key, "outcomes", "predicted", "observed", "95% interval"), rows)


def tables(found: Review) -> list[Table]:
    if found.answers is None:
        return []
    every = [_answers(found.answers), _performance(found), _features(found)]
    if outcomes := found.outcomes:
        every += [
            _rates("Predicted and observed", "class", outcomes.overall),
            _rates("By band of the score", "band", outcomes.bands),
            *(_rates(f"By {name}", name, own) for name, own in outcomes.segments.items()),
            _rates("By period", "from", outcomes.periods),
        ]
        if outcomes.known < found.rows:
            every.append(_arrivals(outcomes))
    return [table for table in every if table.rows]


def reference_name(found: Review) -> str:
    return f"{found.name} version {found.version}"


def summary(found: Review) -> str:
    """How much was found, and which rows that rests on."""
    result = "No verdict" if found.not_judged else "Nothing found"
    if count := len(found.findings):
        result = f"{count} finding{'s' if count > 1 else ''}"
    span = " from {} to {}".format(*found.period) if found.period else ""
    coverage = "No outcomes were given, so calibration was not judged."
    if found.outcomes:
        coverage = str(found.outcomes.coverage)
    sentences = [
        f"{result} in {found.rows:,} row{'' if found.rows == 1 else 's'}{span}.",
        f"The reference is the training of {reference_name(found)}.",
        coverage if found.rows else None,
        found.not_judged,
    ]
    return " ".join(filter(None, sentences))
