"""Each feature against training: its gaps, odd values and shift, and what they do to the score."""

from dataclasses import dataclass, replace

import numpy as np

from pet.errors import quoted
from pet.evaluation.verdict import percentages
from pet.monitoring.clocks import is_clock, is_counter
from pet.monitoring.feature_bins import GAP, ODD, bins_of, training_shares, typical_values
from pet.monitoring.findings import FEATURES_RISK, Finding, critical, surprise
from pet.monitoring.tally import Tally
from pet.tables.schema import Feature

MIN_SHIFT, MIN_GAPS, MIN_ODD = 0.10, 0.05, 0.02  # shares of the rows
MIN_EFFECT = 0.02  # of the rarest class's frequency in training
MIN_RECENT = 100
MAX_RESCORED = 50  # features
N_CHECKS = 5  # gaps and odd values, in all rows and in the latest; and the shift


@dataclass(frozen=True)
class FeatureShift:
    """One feature, now and in training.

    `shift` is the largest change in the share of a category, or of the values up to some point,
    and `where` says which. `effect` is how far a row's probability lies, on average, from what it
    would be with this feature spread as in training; `push` is the same with its sign. They are
    None beyond the 50 features that changed most. `history` has each period's shift, gaps and odd.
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


def _cuts(feature: Feature, shares: np.ndarray) -> np.ndarray:
    """Among the usual values: the share of each category, or up to each edge."""
    usual = shares[:ODD] / max(shares[:ODD].sum(), 1e-300)
    if feature.kind != "categorical":
        return np.cumsum(usual)
    commonest_first = np.argsort(-training_shares(feature)[:ODD], kind="stable")
    return np.append(usual, np.cumsum(usual[commonest_first]))


def _shift(feature: Feature, counts: np.ndarray) -> tuple[float, str, float, float]:
    """The largest change's size, its words, and its shares now and in training."""
    trained = training_shares(feature)
    if not counts[:ODD].any() or not trained[:ODD].any():
        return 0.0, "", 0.0, 0.0
    now, before = _cuts(feature, counts), _cuts(feature, trained)
    cut = int(np.argmax(np.abs(now - before).round(5)))
    if feature.kind != "categorical":
        edge = typical_values(feature)[cut]
        values = f"up to {feature.text(edge if abs(edge) >= 1e6 else float(f'{edge:.6g}'))}"
    elif cut < len(feature.categories):
        values = quoted(feature.categories[cut])
    else:
        values = f"among its {cut - len(feature.categories) + 1:,} commonest categories"
    words = "{} are {values}, against {} in training".format(
        *percentages(now[cut], before[cut]), values=values
    )
    return float(abs(now[cut] - before[cut])), words, now[cut], before[cut]


def _effect(tally: Tally, place: int, shares: np.ndarray, given: np.ndarray) -> tuple[float, float]:
    """Score the sample with as few values changed as restore the feature's training shares."""
    feature, random = tally.features[place], np.random.default_rng(place)
    excess, matrix = shares - training_shares(feature), _readable(tally.matrix)
    bins, lack = bins_of(feature, tally.matrix[place]), np.maximum(-excess, 0)
    moved = np.flatnonzero(random.random(len(bins)) * shares[bins] < excess[bins])
    if not len(moved) or not lack.any():
        return 0.0, 0.0
    matrix = np.ascontiguousarray(matrix[:, moved])
    matrix[place] = random.choice(typical_values(feature), len(moved), p=lack / lack.sum())
    change = given[moved] - tally.model.estimate(matrix)[1]
    return float(abs(change).sum() / 2 / len(bins)), float(change[:, tally.shown].sum() / len(bins))


def _readable(matrix: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.where(np.isinf(matrix), np.nan, matrix))


def _feed_fault(tally: Tally, place: int, is_counting: bool, limit: float) -> str | None:
    """Gaps or odd values well beyond training's, in all the rows or else in the latest."""
    feature, by_period = tally.features[place], tally.counts[place]
    seen, trained = feature.distribution, training_shares(feature)
    assert seen
    odd = "is unreadable or far outside its training range"
    if feature.kind == "categorical":
        odd = "is a category that training never saw"
        # New categories are as common as those seen once were (Good and Turing).
        trained[ODD] = trained[:ODD][trained[:ODD] * seen.rows < 1.5].sum()
    checks = [(GAP, MIN_GAPS, "is missing")] + [(ODD, MIN_ODD, odd)] * (not is_counting)
    latest_first = sorted(by_period, reverse=True)
    totals = np.cumsum([by_period[period] for period in latest_first], axis=0)
    sizes = totals.sum(axis=1) * tally.efficiency
    recent = min(int(np.searchsorted(sizes, MIN_RECENT)), len(sizes) - 1)
    for span, rows in (
        (-1, "the rows"),
        (recent, f"the rows from {tally.name(latest_first[recent])} on"),
    ):
        shares = totals[span] / totals[span].sum()
        for at, least, what in checks:
            now, before = shares[at], trained[at]
            # Gaps that vanish are a fault too: something now fills them in.
            change = abs(now - before) if at == GAP and span == -1 else now - before
            needed = max(least, 0.4 * min(before, 1 - before))
            if change >= needed and surprise(now, sizes[span], before, seen.rows) > limit:
                share, usual = percentages(now, before)
                return f"{what} in {share} of {rows}, where training suggests {usual}"
    return None


def _finding(tally: Tally, place: int, found: FeatureShift, is_counting: bool) -> Finding | None:
    feature, name = tally.features[place], quoted(found.name)
    risk = FEATURES_RISK / len(tally.features) / N_CHECKS
    if fault := _feed_fault(tally, place, is_counting, critical(risk)):
        sentence = f"{name} {fault}. Look at the feed of {name}."
        return Finding("feed", found.name, "check the feed", sentence)
    matters = found.effect is None or found.effect >= MIN_EFFECT * min(tally.model.frequencies)
    # Under other priors, the rows are meant to differ from those of training.
    if found.moves_with_time or tally.model.priors or found.shift < MIN_SHIFT or not matters:
        return None
    counts, seen = np.sum(list(tally.counts[place].values()), axis=0), feature.distribution
    assert seen
    now, before = _shift(feature, counts)[2:]
    sizes = counts[:ODD].sum() * tally.efficiency, seen.rows * (1 - seen.missing)
    if surprise(now, sizes[0], before, sizes[1]) <= critical(risk, len(_cuts(feature, counts))):
        return None
    sentence = f"{name} has shifted: {found.where}."
    if found.shift > 0.5 or counts.max() == counts.sum():
        sentence += f" Look at the feed of {name}; if it is sound, retrain."
        return Finding("feature", found.name, "check the feed", sentence)
    return Finding("feature", found.name, "retrain", f"{sentence} Retrain on recent rows.")


def compare_features(
    tally: Tally, time_column: str | None = None
) -> tuple[list[FeatureShift], list[Finding]]:
    """Each feature's shift and the findings among them, with the greatest effect first."""
    totals = {at: np.sum(list(own.values()), axis=0) for at, own in tally.counts.items()}
    shares = {at: counts / counts.sum() for at, counts in totals.items()}
    changed = sorted(
        shares, key=lambda at: -abs(shares[at] - training_shares(tally.features[at])).sum()
    )
    given, results = tally.model.estimate(_readable(tally.matrix))[1], []
    for rank, place in enumerate(changed):
        feature, own = tally.features[place], shares[place]
        is_counting = is_counter(feature, tally.matrix[place], tally.matrix_times) or (
            feature.name == time_column and feature.kind != "date"
        )
        history = [
            {
                "start": tally.start(period),
                "shift": _shift(feature, counts)[0],
                "gaps": float(counts[GAP] / counts.sum()),
                "odd": float(counts[ODD] / counts.sum()),
            }
            for period, counts in sorted(tally.counts[place].items())
        ]
        found = FeatureShift(
            feature.name, float(own[GAP]), float(training_shares(feature)[GAP]), float(own[ODD]),
            *_shift(feature, own)[:2], is_counting or is_clock(feature), history,
        )  # fmt: skip
        if rank < MAX_RESCORED:
            effect, push = _effect(tally, place, own, given)
            found = replace(found, effect=effect, push=push)
        # A month that training never saw is no fault, though a date in the year 9999 is.
        is_counting |= found.moves_with_time and feature.kind != "date"
        results.append((found, _finding(tally, place, found, is_counting)))
    results.sort(key=lambda pair: -(pair[0].effect or 0))
    return [found for found, _ in results], [finding for _, finding in results if finding]
