"""An evaluation, a comparison and a review in words and tables, for the command, notebooks and
the pages."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import groupby, islice
from typing import TYPE_CHECKING

from pet.errors import counted, quoted
from pet.evaluation.money import amount_text
from pet.evaluation.policies import WHOSE_COSTS, DecisionChanges
from pet.evaluation.provenance import MeasuredOn, priors_in_words
from pet.explanations.summary import schema_rows, weightiest_words
from pet.metrics import NAMES
from pet.monitoring.tally import NO_ACTION
from pet.report.fairness import RATES, rate_cells, segment_parts
from pet.report.policy_changes import policy_tables
from pet.report.text import Figures, Parts, joined, shown

if TYPE_CHECKING:
    from pet.evaluation.comparison import Comparison
    from pet.evaluation.evaluate import Evaluation
    from pet.monitoring.answers import Answers
    from pet.monitoring.outcomes import Measurements, PartVerdict
    from pet.monitoring.review import Review
    from pet.scoring.model import Model
    from pet.tables.schema import Schema

MAX_FEATURES = 15
MAX_WORDS = 15
_LABELS = NAMES | {"cost": "cost per row"}


def schema_table(schema: Schema) -> Figures:
    return Figures(("feature", "type", "values"), schema_rows(schema))


def linear_parts(model: Model) -> Parts:
    """A sentence on the linear term, if there is one, and a table of words for each text."""
    if not (model.correction and model.correction.linear):
        return []
    parts: list[str | Figures] = [
        "A linear term adds to the trees' log-odds an amount for each number's rank, each "
        "category and each known word."
    ]
    caption = "A weight is about what the word adds to the log-odds in a text of the usual length."
    for name, words in groupby(weightiest_words(model), lambda each: each.feature):
        rows = [(w.word, w.favours, f"{w.weight:.2f}") for w in islice(words, MAX_WORDS)]
        title = f"The weightiest words of {quoted(name)}"
        parts.append(Figures(("word", "speaks for", "weight"), rows, title, caption))
    return parts


def metrics_table(
    metrics: Mapping[str, float], measured_on: MeasuredOn | None, model: Model, remark: str = ""
) -> Figures | str:
    """Metrics beside their baselines, with the rows and priors that they were measured under."""
    priors = priors_in_words(model)
    if measured_on is None:
        return joined("No metrics: it was registered without test rows.", priors)
    rows = [
        (
            label,
            f"{value:.4f}",
            "-" if name == "calibration_error" else f"{metrics[f'{key}_baseline']:.4f}",
        )
        for name, label in NAMES.items()
        for key, value in metrics.items()
        if key.endswith(name)
    ]
    header = f"on {measured_on.counted}", "model", "class frequencies alone"
    return Figures(header, rows, caption=joined(measured_on, priors, remark))


def evaluation_parts(found: Evaluation) -> Parts:
    """What `pet evaluate` prints."""
    remark = ""
    if interval := found.log_loss_interval:
        unit = "cases" if found.assessment.sample.are_counts else "rows"
        unit = "groups" if found.measured_on.group else unit
        remark = f"Log-loss is {interval[0]:.4f} to {interval[1]:.4f} (90%, resampling {unit})."
    metrics = metrics_table(found.metrics, found.measured_on, found.assessment.model, remark)
    parts = [str(found.verdict), metrics]
    if money := found.money:
        rows = [
            (action, f"{share:.1%}", amount_text(money.single_actions[action]))
            for action, share in money.actions.items()
        ]
        parts.append(Figures(("action", "share", "cost per row if given to all"), rows, str(money)))
    return [*parts, *segment_parts(found.segments, found.fairness, with_calibration=True)]


def changes_text(found: DecisionChanges) -> str:
    """Each action's share under both versions, and the rows that go from one to another."""
    shares = [
        (
            action,
            shown(found.champion.get(action), ".1%"),
            shown(found.candidate.get(action), ".1%"),
        )
        for action in found.champion | found.candidate
    ]
    moves = [(c.champion, c.candidate, f"{c.rows:,}", f"{c.share:.1%}") for c in found.changes]
    return joined(
        shares and Figures((f"actions on {found.rows:,} rows", "champion", "candidate"), shares),
        shares and f"{found.changed:.1%} of decisions would change.",
        moves and Figures(("from", "to", "rows", "share"), moves),
        *policy_tables(found),
    )


def _figure(name: str, value: float | None, sign: str = "") -> str:
    """A metric to four decimals, or a cost as money. `sign` goes before one of 0 or more."""
    if value is None:
        return "-"
    text = amount_text(value) if name.endswith("cost") else f"{value:.4f}"
    return text if text.startswith("-") else sign + text


def comparison_text(found: Comparison) -> str:
    """What `pet promote` prints of its evidence."""
    rows = []
    for name, label in _LABELS.items():
        if name in found.champion:
            before = found.champion[name]
            after = found.candidate[name]
            span = " to ".join(_figure(name, end, "+") for end in found.differences.get(name, ()))
            change = _figure(name, after - before, "+")
            rows.append([label, _figure(name, before), _figure(name, after), change, span])
    if "own_cost" in found.champion | found.candidate:
        own = (_figure("cost", side.get("own_cost")) for side in (found.champion, found.candidate))
        rows.append(["by its own costs", *own])
    sides = ["champion", "candidate"]
    for place, number in enumerate(found.versions):
        sides[place] += f" (v{number})"
    unit = "outcomes" if found.measured_on.coverage else "rows"
    rates = found.rates
    return joined(
        Figures((f"on {found.rows:,} {unit}", *sides, "difference", "90% interval"), rows),
        found.measured_on,
        f"The mean prediction of {quoted(rates.name)} goes from {rates.champion:.2%} to "
        f"{rates.candidate:.2%}; {rates.observed:.2%} is observed.",
        f"Log-loss changes by {found.increase:+.1%}, with an upper bound of {found.upper:+.1%}; "
        f"the margin is {found.margin:.1%}.",
        found.observed_increase is not None
        and "Losses and costs are over all the rows, with the champion's probabilities for missing "
        f"outcomes. On the real ones, log-loss changes by {found.observed_increase:+.1%}.",
        found.yardstick
        and f"The cost per row charges both versions by {WHOSE_COSTS[found.yardstick]}. Each "
        "decides by its own policy, or by those costs if it has none.",
        found.buys_capacity
        and "The candidate costs more, but the champion overruns the candidate's capacity. At the "
        "stored price, that excess covers the difference.",
        found.decisions and f"\n{found.decisions}",
    )


def _answers(answers: Answers) -> Figures:
    trained = answers.training_actions or {}
    name = f"mean probability of {quoted(answers.class_name)}"
    rows = [(name, f"{answers.mean:.2%}", shown(answers.training_mean, ".2%"))]
    for action in answers.actions and answers.actions | trained:
        now = answers.actions.get(action, 0)
        rows.append((f"share of {quoted(action)}", f"{now:.2%}", shown(trained.get(action), ".2%")))
    return Figures(("", "now", "held out"), rows, "Answers")


def _performance(found: Review) -> Figures:
    columns = {"held out": found.training, "expected of all rows": found.expected}
    caption = "An expected figure is what the rows would show if calibration holds."
    if found.outcomes and found.outcomes.overall:
        columns["expected of measured rows"] = found.outcomes.expected
        columns["observed"] = found.outcomes.observed
        caption += " Compare the last two, since the measured rows may be a narrower set."
    rows = [
        (_LABELS[name], *(_figure(name, column[name]) for column in columns.values()))
        for name, expected in found.expected.items()
        if expected is not None
    ]
    return Figures(("", *columns), rows, "Performance", caption)


def _features(found: Review) -> Figures:
    caption = (
        "The effect is how far a feature's change moves a row's probability on average, in "
        "percentage points, and the push is the same with its sign."
    )
    if len(found.features) > MAX_FEATURES:
        caption += f" These are the first {MAX_FEATURES} of {len(found.features):,}."
    rows = [
        (
            each.name,
            shown(each.effect and 100 * each.effect, ".2f"),
            shown(each.push and 100 * each.push, "+z.2f"),
            f"{each.gaps:.1%}",
            f"{each.training_gaps:.1%}",
            f"{each.odd:.1%}",
            each.where,
        )
        for each in found.features[:MAX_FEATURES]
    ]
    header = "feature", "effect", "push", "gaps", "in training", "odd", "largest shift"
    return Figures(header, rows, "Features", caption)


def _arrivals(outcomes: Measurements) -> Figures:
    actions = sorted({each["action"] for each in outcomes.arrivals})
    rows = []
    for period, entries in groupby(outcomes.arrivals, lambda each: each["period"]):
        cells = {each["action"]: f"{each['known']:,} of {each['rows']:,}" for each in entries}
        rows.append((period, *(cells.get(action, "-") for action in actions)))
    names = ["no action" if action == NO_ACTION else action for action in actions]
    return Figures(("from", *names), rows, "Known outcomes")


def _verdicts(title: str, key: str, parts: Sequence[PartVerdict]) -> Figures:
    is_overall = key == "class"
    rows = [
        (each.class_name if is_overall else each.name, f"{each.known:,}", *rate_cells(each))
        for each in parts
    ]
    caption = f"Rates are of {quoted(parts[0].class_name)}." if parts and not is_overall else ""
    return Figures((key, "outcomes", *RATES), rows, title, caption)


def review_tables(found: Review) -> Parts:
    """A review's figures."""
    if found.answers is None:
        return []
    tables = [_answers(found.answers), _performance(found), _features(found)]
    if outcomes := found.outcomes:
        tables += [
            _verdicts("Predicted and observed", "class", outcomes.overall),
            _verdicts("By band of the score", "band", outcomes.bands),
            *(_verdicts(f"By {name}", name, own) for name, own in outcomes.segments.items()),
            _verdicts("By period", "from", outcomes.periods),
        ]
        if outcomes.known < found.rows:
            tables.append(_arrivals(outcomes))
    treatment = segment_parts(found.segments, found.fairness, with_calibration=False)
    return [*(each for each in tables if each.rows), *treatment]


def review_headline(found: Review) -> str:
    """How much was found, and which rows that rests on."""
    result = "No verdict" if found.not_judged else "Nothing found"
    if found.findings:
        result = counted(len(found.findings), "finding")
    span = " from {} to {}".format(*found.period) if found.period else ""
    unlabelled = "No outcomes were given, so calibration was not judged."
    return joined(
        f"{result} in {counted(found.rows, 'row')}{span}.",
        f"The reference is the training of {found.name} version {found.version}.",
        found.rows and (found.outcomes.coverage if found.outcomes else unlabelled),
        found.not_judged,
        any(each.ratio_interval for each in found.segments)
        and "Uneven treatment of segments is never a finding, so read their ratios below.",
        by=" ",
    )


def review_parts(found: Review) -> Parts:
    """What `pet monitor` prints."""
    findings = (f"- {each.sentence}" for each in found.findings)
    head = joined(review_headline(found), *findings, found.advice)
    return [head, *review_tables(found), joined(*found.notes)]
