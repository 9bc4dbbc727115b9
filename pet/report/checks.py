"""A validation pack in words, tables and charts: one check for each question that it answers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from pet.errors import counted, listed, quoted
from pet.evaluation.assessment import Assessment
from pet.evaluation.backtest import MIN_FALL, BackTest, Part
from pet.evaluation.benchmark import N_FOLDS
from pet.evaluation.curves import Deciles, Metric
from pet.evaluation.fairness import Fairness
from pet.evaluation.provenance import MeasuredOn
from pet.evaluation.segments import MeasuredSegment
from pet.evaluation.training_record import TrainingRecord
from pet.evaluation.verdict import MIN_EVENTS, Verdict
from pet.metrics import mean_auc
from pet.monitoring.stability import LARGE, MODERATE
from pet.report.charts import Chart
from pet.report.fairness import FOUR_FIFTHS, four_fifths
from pet.report.model_charts import period_charts
from pet.report.pack import ValidationPack
from pet.report.text import Figures, Parts, joined, rate, shown

MAX_FEATURES = 60
UNJUDGED = "not judged", "too few rows"

Status = Literal["passed", "flagged", "not judged"]


@dataclass(frozen=True)
class Check:
    """A line of a report's findings, and the section behind it if it has `parts`."""

    key: str
    title: str
    status: Status
    finding: str
    parts: Parts = ()
    charts: Sequence[Chart] = ()


def _span(ends: Sequence[float] | None, style: str) -> str:
    return " to ".join(format(end, style) for end in ends) if ends else "-"


def _status(is_flagged: bool, is_judged: bool) -> Status:
    return "flagged" if is_flagged else "passed" if is_judged else "not judged"


def _rates_check(key: str, title: str, unit: str, results: Mapping[str, str]) -> Check:
    """The finding on predicted against observed, from each part's result."""
    sentences = []
    for direction in ("too low", "too high"):
        if names := [name for name, result in results.items() if result == direction]:
            sentences.append(f"The prediction is {direction} in {listed(names, 6)}.")
    is_flagged = bool(sentences)
    n_in_line = list(results.values()).count("in line")
    if n_in_line:
        share = f"{n_in_line} of {counted(len(results), unit)}"
        sentences.append(f"Predicted and observed agree within chance in {share}.")
    unjudged = [name for name, result in results.items() if result in UNJUDGED]
    if unjudged:
        sentences.append(f"There are too few outcomes to judge {listed(unjudged, 4)}.")
    return Check(key, title, _status(is_flagged, not unjudged), " ".join(sentences))


def _calibration(found: Assessment, verdict: Verdict, deciles: Deciles) -> Check:
    n_bins = len(deciles.verdicts)
    n_off = sum(each.is_off for each in deciles.verdicts)
    hits = found.labels == found.model.classes.index(verdict.class_name)
    size = found.sample.effective_size(hits)[0]
    is_judged = not verdict.open_share and verdict.has_enough(size / n_bins)
    if n_off:
        finding = f"In {n_off} of {counted(n_bins, 'bin')} of the score, the gap between predicted "
        finding += "and observed is larger than chance explains."
    elif verdict.is_off:
        finding = f"The mean prediction is {verdict.direction}, though no one decile shows it."
    elif is_judged:
        finding = "Overall and in each decile, the gaps are within what chance explains."
    else:
        finding = "Too few outcomes are known to judge it."
    return Check(
        "deciles", "Calibration", _status(bool(n_off) or verdict.is_off, is_judged), finding
    )


def _stored_figures(metrics: Mapping[str, float]) -> dict[str, float]:
    own = {name.partition("_")[2]: value for name, value in metrics.items()}
    figures = {"Gini": 2 * own["auc"] - 1} if "auc" in own else {}
    figures["log-loss"] = own["log_loss"]
    figures["log-loss of the class frequencies"] = own["log_loss_baseline"]
    figures["half-Brier"] = own["half_brier"]
    return figures


def _timing(pack: ValidationPack, found: Assessment, record: TrainingRecord) -> tuple[bool, str]:
    """Whether the measured rows are out of time, and a sentence that says how that is known."""
    if pack.later_share is None:
        lacking = "these rows have no dates" if found.times is None else "training's were not kept"
        return False, f"Whether these rows are later than training is unknown: {lacking}."
    if pack.later_share < 1:
        n_rows = len(found.labelled.labels)
        n_others = n_rows - round(pack.later_share * n_rows)
        return False, (
            f"This is no out-of-time test: {n_others:,} of the {n_rows:,} rows are not dated after "
            "the last training row."
        )
    if record.is_recalibrated:
        return False, (
            "These rows are all later than those that the trees learned from, but the dates of the "
            "rows that recalibrated it were not kept."
        )
    return True, "These rows are out of time: all are later than the last training row."


def _poor_ranking(found: Assessment, metrics: list[Metric]) -> str | None:
    """A sentence if Gini is clearly below what these very rows should give, were the probabilities
    right. Unlike the stored figure, that allows for their being a selection."""
    gini = next((each for each in metrics if each.name == "Gini"), None)
    if gini is None or gini.interval is None or gini.value is None:
        return None
    known = found.labelled
    area = mean_auc(((scores, scores) for scores in known.probabilities.T), known.weights)
    due = 2 * (area or 0.5) - 1
    # Twice the interval's reach, since this is one more test among many.
    if due - gini.value < max(MIN_FALL, gini.interval[1] - gini.interval[0]):
        return None
    return f"Gini is {gini.value:.3f}, where these rows should give {due:.3f}."


def _against_training(
    pack: ValidationPack,
    found: Assessment,
    record: TrainingRecord,
    metrics: list[Metric],
    is_selected: bool,
) -> Check:
    """`is_selected` says that a part of the rows, such as the declined, has no outcomes."""
    is_later, timing = _timing(pack, found, record)
    title = "Training against out-of-time rows" if is_later else "Training against these rows"
    if not (stored_on := pack.stored_on):
        finding = f"No figures from its training were kept to compare with. {timing}"
        return Check("training", title, "not judged", finding)
    before = _stored_figures(pack.stored_metrics)
    now = _stored_figures(found.metrics())
    intervals = {each.name: each.interval for each in metrics}
    rows = [
        (
            name,
            f"{before[name]:.4f}",
            f"{now[name]:.4f}",
            _span(intervals.get(name), ".4f"),
            f"{now[name] - before[name]:+z.4f}",
        )
        for name in now
        if name in before
    ]
    source = "hold-out" if stored_on.hold_out else "test rows"
    if record.is_recalibrated:
        source = "recalibration"
    caption = (
        f"The first column was stored with the version, and has its own sampling error. {stored_on}"
    )
    header = "", f"Stored: {source}", "These rows", "90% interval", "Change"
    parts = [Figures(header, rows, caption=caption)]
    if "Gini" not in before or not (interval := intervals.get("Gini")):
        finding = f"There are too few rows of a class to compare Gini. {timing}"
        return Check("training", title, "not judged", finding, parts)
    change = f"Gini goes from {before['Gini']:.3f} to {now['Gini']:.3f}"
    fall = before["Gini"] - now["Gini"]
    # The stored figure's error was not kept, so it is scaled from that of these rows.
    widening = math.sqrt(1 + len(found.labelled.labels) / stored_on.rows)
    reach = widening * (interval[1] - interval[0]) / 2
    has_fallen = fall >= max(MIN_FALL, reach)
    has_held = fall + reach < MIN_FALL
    if is_selected and not has_held:
        if poor := _poor_ranking(found, metrics):
            return Check("training", title, "flagged", f"{change}. {poor} {timing}", parts)
        change += ", but these rows are a selection, which alone can lower it"
        return Check("training", title, "not judged", f"{change}. {timing}", parts)
    if has_fallen:
        change += f", a clear fall of {MIN_FALL} or more"
    elif not has_held:
        change += f", but the rows are too few to show or rule out a fall of {MIN_FALL}"
    status = _status(has_fallen, has_held and is_later)
    return Check("training", title, status, f"{change}. {timing}", parts)


def _rates(part: Part) -> tuple[str, ...]:
    if not (verdict := part.verdict):
        return rate(part.share), "0", "-", "-", "-", "no outcomes"
    rates = (
        rate(verdict.predicted),
        rate(verdict.observed),
        " to ".join(map(rate, verdict.interval)),
    )
    return rate(part.share), f"{part.outcomes:,}", *rates, part.result


def _back_test(key: str, title: str, test: BackTest, extra: Mapping[str, Sequence[str]]) -> Check:
    """A check with a table of the parts. `extra` has further columns, by their headings."""
    parts = test.parts
    level = next(part.verdict.level for part in parts if part.verdict)
    rates = "Share", "Outcomes", "Predicted", "Observed", f"{100 * level:.4g}% interval", "Result"
    table = Figures(
        (test.unit.capitalize(), *extra, *rates),
        [
            (part.name, *(column[at] for column in extra.values()), *_rates(part))
            for at, part in enumerate(parts)
        ],
        caption=f"Rates are of {quoted(test.class_name)}, and a share is of all rows, with an "
        f"outcome or not. The exact binomial intervals widen with the number of {test.unit}s, so "
        "that chance alone faults any of them 1 time in 20. Rows are too few if they hold or "
        f"predict under {MIN_EVENTS} cases.",
        flagged=[at for at, part in enumerate(parts) if part.verdict and part.verdict.is_off],
    )
    results = {part.name: part.result for part in parts if part.share}
    return replace(_rates_check(key, title, test.unit, results), parts=[table])


def _periods(test: BackTest | None, poor_ranking: str | None) -> Check:
    title = f"Gini and calibration by {test.unit if test else 'month'}"
    if test is None:
        finding = "The rows have no dates. Name their column with --time, or time= in Python."
        return Check("periods", title, "not judged", finding)
    if len(test.parts) == 1:
        return Check("periods", title, "not judged", f"All the rows are of {test.parts[0].name}.")
    ranking = {
        "Gini": [shown(part.gini, ".3f") for part in test.parts],
        "90% interval": [_span(part.gini_interval, ".2f") for part in test.parts],
    }
    check = replace(_back_test("periods", title, test, ranking), charts=period_charts(test))
    if weak := test.weakly_ranked:
        finding = f"Gini is clearly below its median in {listed(weak, 6)}. {check.finding}"
        return replace(check, status="flagged", finding=finding)
    if poor_ranking:
        return replace(check, status="flagged", finding=f"{poor_ranking} {check.finding}")
    return check


def _grades(test: BackTest) -> Check:
    limits = {"Up to": [rate(limit) for limit in test.limits]}
    return _back_test("grades", "Back-test of the grades", test, limits)


def _stability_table(pack: ValidationPack, record: TrainingRecord) -> Figures:
    features = pack.feature_stability
    named = [(each.name, each) for each in features[:MAX_FEATURES]]
    if score := pack.score_stability:
        named.insert(0, (f"Probability of {quoted(score.name)}", score))
    rows = [
        (
            name,
            f"{each.psi:.3f}",
            f"{each.by_chance:.3f}",
            each.reading,
            each.where if each.has_shifted or each is score else "",
        )
        for name, each in named
    ]
    caption = joined(
        f"A population stability index (PSI) of {MODERATE} is a moderate shift, and of {LARGE} a "
        "large one, if it is beyond chance. It covers all rows, with an outcome or not. Numbers "
        "are compared in about ten bands, and gaps in one more.",
        score and "The score is set against the rows of the stored figures.",
        score
        and record.is_refitted
        and "Those were scored before the refit on all rows, which can itself raise the index, so "
        "a shift counts only if the mean's odds have moved by a quarter too. A version trained "
        "with --test has no such doubt.",
        len(features) > MAX_FEATURES and f"These are {MAX_FEATURES} of {len(features):,} features.",
        by=" ",
    )
    flagged = [at for at, (_, each) in enumerate(named) if each.has_shifted]
    return Figures(("", "PSI", "Chance", "Reading", "Change"), rows, "", caption, flagged)


def _stability(pack: ValidationPack, found: Assessment, record: TrainingRecord) -> Check:
    """A new version's score has no index, since these rows become its reference."""
    features = pack.feature_stability
    score = pack.score_stability
    readings = [each.reading for each in features if each.reading != "moves with time"]
    shifted = [each.name for each in features if each.has_shifted]
    n_stable = readings.count("stable")
    n_unjudged = readings.count("too few rows")
    finding = joined(
        score and f"The score's PSI is {score.psi:.3f}: {score.reading}.",
        not (score or record.is_new) and "The score's distribution in training was not kept.",
        shifted and f"{listed(shifted, 4)} {'has' if len(shifted) == 1 else 'have'} shifted.",
        n_stable and f"The index finds {n_stable} of {counted(len(readings), 'feature')} stable.",
        n_unjudged and f"The rows are too few to judge {counted(n_unjudged, 'feature')}.",
        not features and "The features' distributions in training were not kept.",
        found.model.priors and "Under its priors, the rows are meant to differ from training's.",
        by=" ",
    )
    is_score_stable = score.reading == "stable" if score else record.is_new
    is_flagged = bool(shifted or (score and score.has_shifted))
    status = _status(is_flagged, is_score_stable and n_stable > 0 and not n_unjudged)
    parts = [_stability_table(pack, record)] if score or features else []
    return Check("stability", "Population stability", status, finding, parts)


def _benchmark(pack: ValidationPack, found: Assessment, record: TrainingRecord) -> Check:
    title = "Against a logistic regression"
    if (rival := pack.benchmark) is None:
        finding = "None could be fitted. It needs more rows, a feature that is not a text, or "
        return Check("benchmark", title, "not judged", f"{finding}fewer categories and classes.")
    features = found.model.schema.features
    texts = [feature.name for feature in features if feature.is_text]
    fitting = f"It was fitted to {rival.fitted_rows:,} of the rows that the model learned from."
    if rival.is_cross_fitted:
        fitting = (
            f"None was stored in training, so each of {N_FOLDS} folds of these rows is scored "
            f"by a regression of {rival.fitted_rows:,} rows of the other folds. It knows their "
            "period, which the model may not, but it may have had far fewer rows."
        )
    caption = joined(
        "The regression is penalised, and takes each number's rank, each category and each gap. It "
        "has no interactions or constraints.",
        fitting,
        texts and f"Unlike the model, it does not read {listed(texts)}.",
        record.is_recalibrated and "The model was recalibrated later, and the regression was not.",
        by=" ",
    )
    sides = {"The model": rival.model, "Logistic regression": rival.logistic}
    rows = [
        (name, shown(figures["gini"], ".4f"), shown(figures["log_loss"], ".4f"))
        for name, figures in sides.items()
    ]
    parts = [Figures((f"On {rival.rows:,} rows", "Gini", "Log-loss"), rows, caption=caption)]
    if (interval := rival.lead_interval) is None:
        return Check("benchmark", title, "not judged", "The rows are too few to compare on.", parts)
    sign = 1 if rival.lead >= 0 else -1
    span = _span(sorted(sign * end for end in interval), ".4f")
    finding = (
        f"The model's log-loss is {'lower' if sign > 0 else 'higher'} by {abs(rival.lead):.4f} "
        f"(90% interval {span})"
    )
    is_even = not (rival.is_cross_fitted or texts or record.is_recalibrated)
    if interval[0] <= 0 <= interval[1]:
        finding += ", so these rows cannot tell the two apart"
    elif sign > 0 and not is_even:
        finding += ", but the two did not learn from the same data"
    status = _status(interval[1] < 0, interval[0] > 0 and is_even)
    return Check("benchmark", title, status, f"{finding}.", parts)


def fairness_checks(segments: Sequence[MeasuredSegment], fairness: Fairness | None) -> list[Check]:
    """A line for each column whose segments the page shows further down."""
    if fairness is None:
        return []
    proxies = {found.column: found.features for found in fairness.proxies}
    checks = []
    for column, group in groupby(segments, lambda each: each.column):
        own = list(group)
        status: Status = "not judged"
        finding = fairness.not_judged.get(column) or fairness.cautions.get(column)
        if not finding and own[0].ratio_of is not None:
            finding, uneven = four_fifths(own)
            is_even = all(
                each.ratio_interval and each.ratio_interval[0] >= FOUR_FIFTHS for each in own
            )
            status = _status(bool(uneven), is_even)
        names = [each.feature for each in proxies.get(column, ()) if each.is_proxy]
        finding = joined(
            finding or "Without actions, there is no treatment to compare.",
            names and f"The model can tell it in part from {listed(names, 4)}.",
        )
        checks.append(Check("segments", f"Treatment by {column}", status, finding))
    return checks


def checks_of(
    pack: ValidationPack,
    found: Assessment,
    measured_on: MeasuredOn,
    record: TrainingRecord,
    verdict: Verdict,
    metrics: list[Metric],
    deciles: Deciles,
) -> list[Check]:
    """The checks that apply."""
    n_unseen = measured_on.coverage.unseen if measured_on.coverage else 0

    def of_seen(check: Check) -> Check:
        limit = f"That says nothing of the {n_unseen:,} rows among which no outcome is known."
        return replace(check, finding=f"{check.finding} {limit}") if n_unseen else check

    checks = [of_seen(_calibration(found, verdict, deciles))]
    if not record.is_new:
        checks.append(_against_training(pack, found, record, metrics, n_unseen > 0))
    if pack.periods or not record.is_new:
        checks.append(_periods(pack.periods, _poor_ranking(found, metrics)))
    if pack.grades:
        checks.append(of_seen(_grades(pack.grades)))
    if found.split != "holdout":
        checks.append(_stability(pack, found, record))
    checks.append(_benchmark(pack, found, record))
    doubt = found.labelled is not found and "Many outcomes are still open."
    if record.was_calibrated_on_rows:
        doubt = "The model was recalibrated on some rows like these."
    if measured_on.trained_on:
        doubt = "These rows were trained on."
    return [
        replace(each, status="not judged", finding=f"{each.finding} {doubt}")
        if doubt and each.status == "passed"
        else each
        for each in checks
    ]
