"""Each feature against training: its gaps, odd values and shift, and what they do to the score."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from pet.errors import quoted
from pet.evaluation.verdict import percentages
from pet.monitoring.findings import FEATURES_RISK, Finding, Remedy, critical, surprise
from pet.monitoring.shifts import GAP, LOW, bins_of, shifts_of, training_shares, typical_values
from pet.monitoring.tally import Tally, readable
from pet.tables.schema import Feature

MIN_SHIFT = 0.10  # of the rows, as are the next three
MIN_GAPS = 0.05
MIN_ODD = 0.02
FEED_SHIFT = 0.5  # a greater one points to the feed
MIN_EFFECT = 0.02  # of the rarest class's frequency in training
MIN_RECENT = 100
MAX_RESCORED = 50  # features
N_CHECKS = 5  # gaps and odd values, in all rows and in the latest; and the shift


@dataclass(frozen=True)
class FeatureShift:
    """One feature, now and in training.

    `shift` is the share of its values that moved, and `where` says how. `effect` is how far a row's
    probability lies, on average, from what it would be with this feature spread as in training;
    `push` is the same with its sign. They are None beyond the 50 features that changed most.
    `history` has each period's shift, gaps and odd.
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


def _effect(tally: Tally, place: int, shares: np.ndarray, given: np.ndarray) -> tuple[float, float]:
    """Score the sample with as few values changed as restore the feature's training shares."""
    feature = tally.features[place]
    random = np.random.default_rng(place)
    excess = shares - training_shares(feature)
    lack = np.maximum(-excess, 0)
    bins = bins_of(feature, tally.matrix[place])
    moved = np.flatnonzero(random.random(len(bins)) * shares[bins] < excess[bins])
    if not len(moved) or not lack.any():
        return 0.0, 0.0
    matrix = readable(tally.matrix[:, moved])
    matrix[place] = random.choice(typical_values(feature), len(moved), p=lack / lack.sum())
    change = given[moved] - tally.model.estimate(matrix)[1]
    return float(abs(change).sum() / 2 / len(bins)), float(change[:, tally.shown].sum() / len(bins))


def _feed_fault(tally: Tally, place: int, may_grow: bool, limit: float) -> str | None:
    """Gaps or odd values well beyond training's, in all the rows or else in the latest."""
    feature = tally.features[place]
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
        checks.append((slice(LOW, GAP), MIN_ODD, what, 0.0, seen.rows))
    latest_first = sorted(tally.counts[place], reverse=True)
    totals = np.cumsum([tally.counts[place][period] for period in latest_first], axis=0)
    sizes = totals.sum(axis=1) * tally.efficiency
    recent = min(int(np.searchsorted(sizes, MIN_RECENT)), len(sizes) - 1)
    spans = {-1: "the rows", recent: f"the rows from {tally.name(latest_first[recent])} on"}
    for span, rows in spans.items():
        for bins, least, what, before, evidence in checks:
            now = totals[span][bins].sum() / totals[span].sum()
            # Gaps that vanish are a fault too: something now fills them in.
            change = abs(now - before) if bins.start == GAP and span == -1 else now - before
            needed = max(least, 0.4 * min(before, 1 - before))
            if change >= needed and surprise(now, sizes[span], before, evidence) > limit:
                share, usual = percentages(now, before)
                return f"{what} in {share} of {rows}, where training suggests {usual}"
    return None


def _finding(tally: Tally, place: int, counts: np.ndarray, found: FeatureShift) -> Finding | None:
    feature = tally.features[place]
    name = quoted(found.name)
    risk = FEATURES_RISK / len(tally.features) / N_CHECKS
    # A time column may outgrow its range, but a date in the year 9999 is still a fault.
    may_grow = found.moves_with_time and not feature.is_date
    if fault := _feed_fault(tally, place, may_grow, critical(risk)):
        return Finding("feed", found.name, "check the feed", f"{name} {fault}.")
    matters = found.effect is None or found.effect >= MIN_EFFECT * min(tally.model.frequencies)
    # Under other priors, the rows are meant to differ from those of training.
    if found.moves_with_time or tally.model.priors or not matters:
        return None
    shifts = shifts_of(feature, counts)
    for shift in shifts:
        if shift.size >= MIN_SHIFT and shift.chance < risk / len(shifts):
            is_suspect = found.shift > FEED_SHIFT or counts.max() == counts.sum()
            remedy: Remedy = "check the feed" if is_suspect else "retrain"
            return Finding("feature", found.name, remedy, f"{name} has shifted: {shift.words}.")
    return None


def _changes(feature: Feature, counts: np.ndarray) -> dict[str, float]:
    return {
        "shift": max(shifts_of(feature, counts)).size,
        "gaps": float(counts[GAP] / counts.sum()),
        "odd": float(counts[LOW:GAP].sum() / counts.sum()),
    }


def compare_features(
    tally: Tally, time_column: str | None = None, ignore: Collection[str] = ()
) -> tuple[list[FeatureShift], list[Finding]]:
    """Each feature's shift and the findings among them, with the greatest effect first."""
    totals = {at: np.sum(list(own.values()), axis=0) for at, own in tally.counts.items()}
    shares = {at: counts / counts.sum() for at, counts in totals.items()}
    changed = sorted(
        shares, key=lambda at: -abs(shares[at] - training_shares(tally.features[at])).sum()
    )
    given = tally.model.estimate(readable(tally.matrix))[1]
    shifts = []
    findings = {}
    for rank, place in enumerate(changed):
        feature = tally.features[place]
        history = [
            {"start": tally.start(period), **_changes(feature, counts * tally.efficiency)}
            for period, counts in sorted(tally.counts[place].items())
        ]
        counts = totals[place] * tally.efficiency
        found = FeatureShift(
            name=feature.name,
            training_gaps=float(training_shares(feature)[GAP]),
            where=max(shifts_of(feature, counts)).words,
            moves_with_time=feature.is_date or feature.name == time_column,
            history=history,
            **_changes(feature, counts),
        )
        if rank < MAX_RESCORED:
            effect, push = _effect(tally, place, shares[place], given)
            found = replace(found, effect=effect, push=push)
        shifts.append(found)
        if feature.name not in ignore:
            findings[feature.name] = _finding(tally, place, counts, found)
    shifts.sort(key=lambda each: -(each.effect or 0))
    return shifts, list(filter(None, (findings.get(each.name) for each in shifts)))
