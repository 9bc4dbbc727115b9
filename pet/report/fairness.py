"""Segments and their treatment in words and tables, for the command, notebooks and the pages."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from pet.errors import listed, quoted
from pet.evaluation.verdict import percentages
from pet.report.text import Figures, Parts, joined, shown

if TYPE_CHECKING:
    from pet.evaluation.error_rates import ErrorRate
    from pet.evaluation.fairness import Fairness
    from pet.evaluation.proxies import Proxies
    from pet.evaluation.ratios import Interval
    from pet.evaluation.segments import MeasuredSegment
    from pet.evaluation.verdict import Verdict

FOUR_FIFTHS = 0.8
MAX_CLASSES = 4  # beyond this, error rates are shown for the judged class alone
MAX_ACTIONS = 4  # and beyond this, only the two that have ratios
MAX_PROXIES = 10
RATES = "predicted", "observed", "95% interval"


def rate_cells(found: MeasuredSegment | Verdict) -> tuple[str, str, str]:
    """The cells under `RATES`."""
    predicted, observed, *ends = percentages(found.predicted, found.observed or 0, *found.interval)
    return predicted, "-" if found.observed is None else observed, " to ".join(ends)


def _calibration(own: Sequence[MeasuredSegment]) -> Figures:
    remarks = {"in line": "", "not judged": "not judged"}
    rows = [
        (
            each.value,
            f"{each.rows:,}",
            *rate_cells(each),
            shown(each.auc, ".3f"),
            remarks.get(each.direction, f"predicts {each.direction}"),
        )
        for each in own
    ]
    column = own[0].column
    caption = f"Rates are of {quoted(own[0].class_name)}, in the rows whose outcomes count."
    flagged = [place for place, each in enumerate(own) if each.direction != "in line"]
    return Figures((column, "rows", *RATES, "AUC", ""), rows, f"By {column}", caption, flagged)


def _ratio(value: float | None, interval: Interval | None) -> str:
    if value is None or interval is None:
        return "-"
    low, high = interval
    span = f"{low:.2f} or more" if high is None else f"{low:.2f} to {high:.2f}"
    return f"{value:.2f} ({span})"


def four_fifths(own: Sequence[MeasuredSegment]) -> tuple[str, list[int]]:
    """The ratios against four fifths in words, and the segments that clearly fall short. The
    adverse ratio is held to five fourths, since either action may be the one that people want."""
    under = []
    unsure = []
    over = []
    for each in own:
        low, high = each.ratio_interval or (0, None)
        if high is not None and high < FOUR_FIFTHS:
            under.append(each.value)
        elif low < FOUR_FIFTHS:
            unsure.append(each.value)
        if each.adverse_interval and each.adverse_interval[0] > 1 / FOUR_FIFTHS:
            over.append(each.value)
    ratio = f"The ratio of {quoted(own[0].ratio_of)}"
    adverse = f"The ratio of {quoted(own[0].adverse_of)}"
    sentences = joined(
        under and f"{ratio} is clearly under 0.8 for {listed(under, 5)}.",
        unsure and f"{ratio} may or may not reach 0.8 for {listed(unsure, 5)}.",
        not (under or unsure) and f"{ratio} is clearly 0.8 or more in every segment.",
        over and f"{adverse} is clearly over 1.25 for {listed(over, 5)}.",
    )
    return sentences, [place for place, each in enumerate(own) if each.value in under + over]


def _shown_actions(segment: MeasuredSegment) -> list[str]:
    if len(segment.actions) <= MAX_ACTIONS or segment.ratio_of is None:
        return list(segment.actions)
    return [name for name in segment.actions if name in (segment.ratio_of, segment.adverse_of)]


def _treatment(own: Sequence[MeasuredSegment], caution: str | None) -> Figures:
    first = own[0]
    names = [f"{each.value} (small)" if each.is_small else each.value for each in own]
    cells = [(first.column, names)]
    for name in _shown_actions(first):
        cells.append((name, [f"{each.actions[name]:.1%}" for each in own]))
    if not first.actions:
        cells.append(("mean probability", percentages(*(each.mean_probability for each in own))))
    notes = [caution]
    flagged: list[int] = []
    ratios = [_ratio(each.ratio, each.ratio_interval) for each in own]
    if first.ratio_of is not None:
        cells.append((f"{first.ratio_of}, over the highest", ratios))
        if not caution:  # the rows that lack the column could reverse any verdict
            sentence, flagged = four_fifths(own)
            notes = [sentence]
    elif first.ratio_interval:
        cells.append(("over the lowest", ratios))
    if first.adverse_of is not None:
        adverse = [_ratio(each.adverse_ratio, each.adverse_interval) for each in own]
        cells.append((f"{first.adverse_of}, over the lowest", adverse))
    if first.ratio_interval:
        notes.append("Ratios have 95% intervals. A small segment is never their reference.")
    header, values = zip(*cells, strict=True)
    rows = list(zip(*values, strict=True))
    return Figures(header, rows, f"Treatment by {first.column}", joined(*notes), flagged)


def _error_rate(rate: ErrorRate) -> str:
    low, high = rate.interval
    share = "?" if rate.share is None else f"{rate.share:.1%}"
    return f"{share} ({100 * low:.1f} to {100 * high:.1f})"


def _error_rates(own: Sequence[MeasuredSegment]) -> Figures:
    first = own[0]
    classes = list(dict.fromkeys(rate.class_name for rate in first.error_rates))
    actions = _shown_actions(first)
    rows = []
    for name in classes if len(classes) <= MAX_CLASSES else [first.class_name]:
        for each in own:
            rates = [rate for rate in each.error_rates if rate.class_name == name]
            cells = [_error_rate(rate) for rate in rates if rate.action in actions]
            rows.append((each.value, name, f"{rates[0].outcomes:,}", *cells))
    caption = joined(
        "The share of each true class that got each action, with its 95% interval.",
        any(row[-1].startswith("?") for row in rows)
        and "A rate shown as ? could not be judged, for want of outcomes. Its interval holds "
        "however the missing ones would have turned out.",
    )
    header = first.column, "true class", "outcomes", *actions
    return Figures(header, rows, f"Error rates by {first.column}", caption)


def _proxies(found: Proxies) -> Figures | str:
    column = quoted(found.column)
    itself = found.is_feature and f"{column} is itself a feature of the model."
    if found.together is None:
        return joined(itself, f"These rows could not judge the proxies for {column}.", by=" ")
    features = "other features" if found.is_feature else "features"
    proxies = [each for each in found.features if each.is_proxy]
    rows = [
        (each.feature or f"all {features}", each.value, f"{each.auc:.3f}", f"{each.chance:.3f}")
        for each in (found.together, *proxies[:MAX_PROXIES])
    ]
    if proxies:
        names = listed([each.feature for each in proxies], MAX_PROXIES)
        verdict = f"The model can tell {column} in part from {names}."
    elif found.together.is_proxy:
        verdict = f"Together the {features} tell {column} in part, though none does alone."
    else:
        verdict = f"These rows show no proxy for {column}, alone or together."
    method = (
        f"An AUC of 0.5 tells nothing, and 1 tells all. It is learnt on half of {found.rows:,} "
        "rows, and measured on the rest."
    )
    header = "feature", "tells best", "AUC", "chance could give"
    caption = joined(joined(itself, verdict, by=" "), method)
    return Figures(header, rows, f"Proxies for {found.column}", caption)


def segment_parts(
    segments: Sequence[MeasuredSegment], fairness: Fairness | None, with_calibration: bool
) -> Parts:
    """The tables of each column's segments, and then those of its proxies."""
    if fairness is None:
        return []
    parts: list[str | Figures] = []
    for column, group in groupby(segments, lambda each: each.column):
        own = list(group)
        if with_calibration:
            parts.append(_calibration(own))
        caution = fairness.cautions.get(column)
        parts.append(fairness.not_judged.get(column) or _treatment(own, caution))
        if own[0].error_rates:
            parts.append(_error_rates(own))
    return [*parts, *map(_proxies, fairness.proxies)]
