"""The score and the mix of actions, against those on the rows held out in training."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, logit

from pet.errors import quoted
from pet.evaluation.verdict import percentages
from pet.monitoring.findings import SCORES_RISK, Finding, critical, surprise
from pet.monitoring.miscalibration import MIN_ODDS, MIN_PART_ODDS
from pet.monitoring.tally import NO_ACTION, Tally
from pet.reference import Reference

MIN_SHIFT, MIN_ACTION_CHANGE = 0.10, 0.05
N_CHECKS = 3  # the score's mean, its spread, and the actions
ADVICE = "Look at the features that changed; if their feeds are sound, retrain on recent rows."


@dataclass(frozen=True)
class Answers:
    """The mean probability of `class_name` and each action's share: in all the rows, in training
    (None if that was not stored), and in each period."""

    class_name: str
    mean: float
    training_mean: float | None
    actions: dict[str, float]
    training_actions: dict[str, float] | None
    history: list[dict[str, Any]]


def _mix(sums: pl.DataFrame, weight: str = "all") -> dict[str, float]:
    """Each action's share of the rows that were given one."""
    decided = sums.filter(pl.col("action") != NO_ACTION, pl.col(weight) > 0)
    sizes = decided.group_by("action").agg(pl.col(weight).sum()).sort("action")
    return {action: size / float(decided[weight].sum()) for action, size in sizes.iter_rows()}


def _mean(sums: pl.DataFrame) -> float:
    return float(sums["predicted"].sum()) / float(sums["all"].sum())


def _score_finding(tally: Tally, reference: Reference, place: int) -> Finding | None:
    """The reference is of a model fitted without its rows, whose scores differ a little from
    these. So the mean is allowed a refit's error, and each quantile some slack."""
    usual, name = tally.sample.filter("is_usual"), tally.model.classes[place]
    scores, weights = usual[f"p{place}"].to_numpy(), usual["weight"].to_numpy()
    if not (rows := weights.sum() * tally.efficiency):
        return None
    risk = SCORES_RISK / N_CHECKS / len(tally.places)
    quantiles, before = np.array(reference.quantiles[name]), reference.means[name]
    now = float(np.average(scores, weights=weights))
    spread = max(quantiles.var(), np.average((scores - now) ** 2, weights=weights))
    variance = spread / rows + (spread + before * (1 - before) / 20) / reference.rows
    is_large = np.ptp(logit(np.clip([now, before], 1e-12, 1 - 1e-12))) >= np.log(MIN_ODDS)
    if is_large and abs(now - before) > critical(risk) * np.sqrt(variance):
        change = "averages {}, against {} in training".format(*percentages(now, before))
    else:
        order, levels = np.argsort(scores), np.linspace(0, 1, len(quantiles))
        below = np.append(0, np.cumsum(weights[order])) / weights.sum()
        slack = np.log(MIN_PART_ODDS) * np.array([[-1], [1]])
        low, high = expit(logit(quantiles) + slack)
        ends = np.searchsorted(scores[order], low), np.searchsorted(scores[order], high, "right")
        shares = np.clip(levels, below[ends[0]], below[ends[1]])
        at = int(np.argmax(abs(shares - levels)))
        gap = surprise(shares[at], rows, levels[at], reference.rows)
        if abs(shares[at] - levels[at]) < MIN_SHIFT or gap <= critical(risk, len(levels)):
            return None
        share = below[np.searchsorted(scores[order], quantiles[at], "right")]
        change = (
            f"is {percentages(quantiles[at])[0]} or less in {share:.0%} of the rows, "
            f"against {levels[at]:.0%} in training"
        )
    return Finding(
        "score", name, "retrain", f"The probability of {quoted(name)} {change}. {ADVICE}"
    )


def _action_finding(tally: Tally, sums: pl.DataFrame, reference: Reference) -> Finding | None:
    if not reference.actions or not (mix := _mix(sums, "usual")):
        return None
    rows = float(sums.filter(pl.col("action") != NO_ACTION)["usual"].sum()) * tally.efficiency
    limit = critical(SCORES_RISK / N_CHECKS, len(reference.actions))
    for action, before in reference.actions.items():
        now = mix.get(action, 0.0)
        # A rare action matters when it doubles or halves. A refit moves the shares about as much
        # as the sampling of the held-out rows does, so they count half.
        is_large = abs(now - before) >= np.clip(min(now, before), 0.01, MIN_ACTION_CHANGE)
        if is_large and surprise(now, rows, before, reference.rows / 2) > limit:
            shares = "{} of the rows, against {} in training".format(*percentages(now, before))
            sentence = f"The action {quoted(action)} goes to {shares}. {ADVICE}"
            return Finding("actions", action, "retrain", sentence)
    return None


def compare_answers(tally: Tally, reference: Reference | None) -> tuple[Answers, list[Finding]]:
    sums, name = tally.sums.filter(pl.col("class") == tally.shown), tally.model.classes[tally.shown]
    history = [
        {"period": tally.name(period), "start": tally.start(period), "rows": int(own["rows"].sum())}
        | {"mean": _mean(own), "actions": _mix(own)}
        for (period,), own in sums.group_by("period", maintain_order=True)
        if own["all"].sum()
    ]
    if reference is None:
        return Answers(name, _mean(sums), None, _mix(sums), None, history), []
    found = [_score_finding(tally, reference, place) for place in tally.places]
    found.append(_action_finding(tally, sums, reference))
    trained = reference.means[name], reference.actions
    answers = Answers(name, _mean(sums), trained[0], _mix(sums), trained[1], history)
    return answers, list(filter(None, found))
