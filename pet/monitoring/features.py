"""Each feature against training: its gaps, odd values and shift, and what they do to the score."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from pet.errors import quoted
from pet.evaluation.verdict import percentages
from pet.monitoring.findings import FEATURES_RISK, Finding, Remedy, critical, surprise
from pet.monitoring.measures import TextMeasure
from pet.monitoring.shifts import (
    GAP,
    LOW,
    Shift,
    bins_of,
    shifts_of,
    training_shares,
    typical_values,
)
from pet.monitoring.tally import Tally, readable
from pet.tables.kinds import UNSEEN

MIN_SHIFT = 0.10  # of the rows, as are the next three
MIN_GAPS = 0.05
MIN_ODD = 0.02
FEED_SHIFT = 0.5  # a greater one points to the feed
TEXT_FALL = 0.25  # and so does this fall in a text's length or known words
MIN_EFFECT = 0.02  # of the rarest class's frequency in training
MIN_RECENT = 100
ALL_ROWS = "the rows"
MAX_RESCORED = 50  # features
N_CHECKS = (
    5  # gaps and odd values, in all rows and in the latest; and the shift. A text has twice these
)


@dataclass(frozen=True)
class FeatureShift:
    """One feature, now and in training.

    `shift` is the share of its values that moved, and `where` says how. `effect` is how far a row's
    probability lies, on average, from what it would be with this feature spread as in training;
    `push` is the same with its sign. They are None beyond the 50 features that changed most,
    and for a text if hardly any row has one like training's, which are not stored.
    `history` has each period's shift, gaps and odd. A text's shift is of its length or of its
    share of known words, whichever is greater.
    """

    name: str
    gaps: float
    training_gaps: float
    odd: float
    shift: float
    where: str
    moves_with_time: bool
    history: list[dict[str, float]]
    effect: float | None = None
    push: float | None = None


def _typical_texts(tally: Tally, place: int, bins: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Sampled rows with a text in each wanted bin. Where there is none, the text is unknown."""
    random = np.random.default_rng(place)
    sample = tally.matrix
    texts = np.full((len(sample), len(wanted)), np.nan)
    for each in np.unique(wanted):
        needing = np.flatnonzero(wanted == each)
        if len(having := np.flatnonzero(bins == each)):
            texts[:, needing] = sample[:, random.choice(having, len(needing))]
        else:
            texts[place, needing] = UNSEEN
    return texts


def _effect(
    tally: Tally, place: int, row: int, shares: np.ndarray, given: np.ndarray
) -> tuple[float, float] | tuple[None, None]:
    """Score the sample with as few values changed as restore the training shares of the feature's
    measure in `row`."""
    feature = tally.features[row]
    random = np.random.default_rng(place)
    excess = shares - training_shares(feature)
    lack = np.maximum(-excess, 0)
    bins = bins_of(feature, tally.matrix[row])
    moved = np.flatnonzero(random.random(len(bins)) * shares[bins] < excess[bins])
    if not len(moved) or not lack.any():
        return 0.0, 0.0
    matrix = readable(tally.matrix[:, moved])
    wanted = random.choice(len(lack), len(moved), p=lack / lack.sum())
    if measures := tally.model.schema.measure_rows.get(place):
        if lack[np.unique(bins)].sum() < lack.sum() / 2:
            return None, None
        own = np.r_[place, measures]
        matrix[own] = _typical_texts(tally, place, bins, wanted)[own]
    else:
        matrix[place] = typical_values(feature)[wanted]
    change = given[moved] - tally.model.estimate(matrix)[1]
    return float(abs(change).sum() / 2 / len(bins)), float(change[:, tally.shown].sum() / len(bins))


def _spans(tally: Tally, row: int) -> list[tuple[str, np.ndarray]]:
    """All the rows and then the latest, each in words and as plain rows in each bin."""
    latest_first = sorted(tally.counts[row], reverse=True)
    totals = np.cumsum([tally.counts[row][period] for period in latest_first], axis=0)
    totals = totals * tally.efficiency
    recent = min(int(np.searchsorted(totals.sum(axis=1), MIN_RECENT)), len(totals) - 1)
    since = tally.name(latest_first[recent])
    return [(ALL_ROWS, totals[-1]), (f"the rows from {since} on", totals[recent])]


def _text_fault(tally: Tally, place: int, risk: float) -> str | None:
    """A great fall in a text's length or known words, in all the rows or else in the latest."""
    least = FEED_SHIFT if tally.model.priors else TEXT_FALL
    falls = []
    for row, measure in tally.measures[place].items():
        if isinstance(measure, TextMeasure):
            for rows, counts in _spans(tally, row):
                [shift] = shifts_of(measure, counts)
                if shift.is_fall and shift.size >= least and shift.chance < risk:
                    among = "" if rows == ALL_ROWS else f"of {rows}, "
                    words = f"{measure.fall}: {among}{shift.words}"
                    falls.append((rows == ALL_ROWS, shift.size, words))
    return max(falls)[-1] if falls else None


def _feed_fault(tally: Tally, row: int, may_grow: bool, limit: float) -> str | None:
    """Gaps or odd values well beyond training's, in all the rows or else in the latest."""
    feature = tally.features[row]
    seen = feature.distribution
    assert seen
    checks = [(slice(GAP, None), MIN_GAPS, "is missing", seen.missing, float(seen.rows))]
    if feature.is_categorical and not may_grow:
        # New categories are as common as those seen once were (Good and Turing). Those seen
        # twice add to the error of that estimate (Esty).
        sizes = np.array(seen.shares) * seen.rows
        once = sizes[sizes < 1.5].sum()
        evidence = seen.rows * (once + 1) / (sizes[sizes < 2.5].sum() + 1)
        what = "is a category that training never saw"
        checks.append((slice(LOW, GAP), MIN_ODD, what, once / seen.rows, evidence))
    elif not may_grow:
        what = "is unreadable or far outside its training range"
        what += " of lengths" if isinstance(feature, TextMeasure) else ""
        checks.append((slice(LOW, GAP), MIN_ODD, what, 0.0, seen.rows))
    for rows, counts in _spans(tally, row):
        for bins, least, what, before, evidence in checks:
            now = counts[bins].sum() / counts.sum()
            # Gaps that vanish are a fault too: something now fills them in.
            change = abs(now - before) if bins.start == GAP and rows == ALL_ROWS else now - before
            needed = max(least, 0.4 * min(before, 1 - before))
            if change >= needed and surprise(now, counts.sum(), before, evidence) > limit:
                share, usual = percentages(now, before)
                return f"{what} in {share} of {rows}, where training suggests {usual}"
    return None


def _finding(tally: Tally, place: int, row: int, found: FeatureShift) -> Finding | None:
    feature = tally.features[row]
    name = quoted(found.name)
    risk = FEATURES_RISK / len(tally.features) / N_CHECKS
    # A time column may outgrow its range, but a date in the year 9999 is still a fault.
    may_grow = found.moves_with_time and not feature.is_date
    fault = _text_fault(tally, place, risk)
    if fault := fault or _feed_fault(tally, min(tally.measures[place]), may_grow, critical(risk)):
        return Finding("feed", found.name, "check the feed", f"{name} {fault}.")
    matters = found.effect is None or found.effect >= MIN_EFFECT * min(tally.model.frequencies)
    # Under other priors, the rows are meant to differ from those of training.
    if found.moves_with_time or tally.model.priors or not matters:
        return None
    counts = _counts(tally, row)
    shifts = shifts_of(feature, counts)
    for shift in shifts:
        if shift.size >= MIN_SHIFT and shift.chance < risk / len(shifts):
            is_suspect = found.shift > FEED_SHIFT or counts.max() == counts.sum()
            remedy: Remedy = "check the feed" if is_suspect else "retrain"
            return Finding("feature", found.name, remedy, f"{name} has shifted: {shift.words}.")
    return None


def _counts(tally: Tally, row: int, period: int | None = None) -> np.ndarray:
    """The plain rows in each bin, of one period or of all."""
    own = tally.counts[row]
    return (
        np.sum(list(own.values()), axis=0) if period is None else own[period]
    ) * tally.efficiency


def _largest_shift(tally: Tally, place: int, period: int | None = None) -> tuple[Shift, int]:
    """Among a feature's measures, with the row of the one that has it."""
    own = tally.measures[place].items()
    return max((max(shifts_of(each, _counts(tally, row, period))), row) for row, each in own)


def _changes(tally: Tally, place: int, period: int | None = None) -> dict[str, float]:
    counts = _counts(tally, min(tally.measures[place]), period)
    return {
        "shift": _largest_shift(tally, place, period)[0].size,
        "gaps": float(counts[GAP] / counts.sum()),
        "odd": float(counts[LOW:GAP].sum() / counts.sum()),
    }


def compare_features(
    tally: Tally, time_column: str | None = None, ignore: Collection[str] = ()
) -> tuple[list[FeatureShift], list[Finding]]:
    """Each feature's shift and the findings among them, with the greatest effect first."""
    largest = {at: _largest_shift(tally, at) for at, own in enumerate(tally.measures) if own}
    totals = {at: _counts(tally, row) for at, (_, row) in largest.items()}
    shares = {at: counts / counts.sum() for at, counts in totals.items()}
    trained = {at: training_shares(tally.features[row]) for at, (_, row) in largest.items()}
    changed = sorted(shares, key=lambda at: -abs(shares[at] - trained[at]).sum())
    given = tally.model.estimate(readable(tally.matrix))[1]
    shifts = []
    findings = {}
    for rank, place in enumerate(changed):
        shift, row = largest[place]
        feature = tally.features[row]
        history = [
            {"start": tally.start(period), **_changes(tally, place, period)}
            for period in sorted(tally.counts[row])
        ]
        found = FeatureShift(
            name=feature.name,
            training_gaps=float(trained[place][GAP]),
            where=shift.words,
            moves_with_time=feature.is_date or feature.name == time_column,
            history=history,
            **_changes(tally, place),
        )
        if rank < MAX_RESCORED:
            effect, push = _effect(tally, place, row, shares[place], given)
            found = replace(found, effect=effect, push=push)
        shifts.append(found)
        if feature.name not in ignore:
            findings[feature.name] = _finding(tally, place, row, found)
    # A text that is too far gone for its effect to be measured comes first.
    shifts[:MAX_RESCORED] = sorted(
        shifts[:MAX_RESCORED], key=lambda each: -np.inf if each.effect is None else -each.effect
    )
    return shifts, list(filter(None, (findings.get(each.name) for each in shifts)))
