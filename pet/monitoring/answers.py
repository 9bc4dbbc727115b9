"""The score and the mix of actions, against those on the rows held out in training."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, logit

from pet.decisions.decider import Decider
from pet.errors import quoted
from pet.evaluation.money import RowActions
from pet.evaluation.verdict import percentages
from pet.monitoring.findings import (
    MIN_ODDS,
    MIN_PART_ODDS,
    SCORES_RISK,
    Finding,
    critical,
    odds_apart,
    surprise,
)
from pet.monitoring.tally import MODEL_ROWS, NO_ACTION, Tally, mean, readable, total
from pet.reference import Reference

MIN_SHIFT = 0.10
MIN_ACTION_CHANGE = 0.05
N_CHECKS = 3  # the score's mean, its spread, and the actions


@dataclass(frozen=True)
class Answers:
    """The mean probability of `class_name` and each action's share: in the version's own answers,
    in training (None if that was not stored, or it gave none), and in each period's rows."""

    class_name: str
    mean: float
    training_mean: float | None
    actions: dict[str, float]
    training_actions: dict[str, float] | None
    history: list[dict[str, Any]]


def _decided(sums: pl.DataFrame) -> pl.DataFrame:
    return sums.filter(pl.col("action") != NO_ACTION, pl.col("weight") > 0)


def _mix(sums: pl.DataFrame) -> dict[str, float]:
    """Each action's share of the rows that were given one."""
    decided = _decided(sums)
    sizes = decided.group_by("action").agg(pl.sum("weight")).sort("action")
    return {action: size / total(decided) for action, size in sizes.iter_rows()}


def _score_finding(tally: Tally, reference: Reference, place: int) -> Finding | None:
    """The reference is of a model fitted without its rows, whose scores differ a little from
    these. So the mean is allowed a refit's error, and each quantile some slack."""
    usual = tally.sample.filter("is_usual")
    name = tally.model.classes[place]
    scores = usual[f"p{place}"].to_numpy()
    weights = usual["weight"].to_numpy()
    rows = weights.sum() * tally.efficiency
    if not rows:
        return None
    risk = SCORES_RISK / N_CHECKS / len(tally.places)
    quantiles = np.array(reference.quantiles[name])
    before = reference.means[name]
    now = float(np.average(scores, weights=weights))
    spread = max(quantiles.var(), np.average((scores - now) ** 2, weights=weights))
    variance = spread / rows + (spread + before * (1 - before) / 20) / reference.rows
    is_large = odds_apart(now, before) >= MIN_ODDS
    if is_large and abs(now - before) > critical(risk) * np.sqrt(variance):
        change = "averages {}, against {} in held-out rows".format(*percentages(now, before))
    else:
        order = np.argsort(scores)
        levels = np.linspace(0, 1, len(quantiles))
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
            f"against {levels[at]:.0%} in held-out rows"
        )
    return Finding("score", name, "retrain", f"The probability of {quoted(name)} {change}.")


def _implied_mix(tally: Tally, reference: Reference) -> dict[str, float] | None:
    """The policy's actions on the sampled rows, had their probabilities been spread as in
    training. It stands in where the policy was set after the held-out rows were gone."""
    if (decider := Decider.of(tally.model)) is None:
        return None
    matrix = readable(tally.matrix)
    weights = tally.inputs["weight"].to_numpy()
    given = tally.model.estimate(matrix)[1]
    moved = np.empty_like(given)
    for place, name in enumerate(tally.model.classes):
        order = np.argsort(given[:, place], kind="stable")
        ranks = (np.cumsum(weights[order]) - weights[order] / 2) / max(weights.sum(), 1e-300)
        quantiles = reference.quantiles[name]
        moved[order, place] = np.interp(ranks, np.linspace(0, 1, len(quantiles)), quantiles)
    if len(tally.model.classes) == 2:  # so that a tie falls the same way in both
        moved[:, 1] = 1 - moved[:, 0]
    moved /= np.maximum(moved.sum(axis=1, keepdims=True), 1e-300)
    names = decider.columns(tally.model.schema)
    amounts = {name: tally.inputs[f"amount {name}"].to_numpy() for name in names}
    return RowActions.by(decider, moved, matrix, amounts).shares(weights) or None


def _action_finding(
    tally: Tally, trained: dict[str, float] | None, held_out: float
) -> Finding | None:
    usual = _decided(tally.sums.filter("is_usual"))
    mix = _mix(usual)
    if not trained or not mix:
        return None
    rows = total(usual) * tally.efficiency
    limit = critical(SCORES_RISK / N_CHECKS, len(trained))
    for action, before in trained.items():
        now = mix.get(action, 0.0)
        # A rare action matters when it doubles or halves. A refit moves the shares about as much
        # as the sampling of the held-out rows does, so they count half.
        is_large = abs(now - before) >= np.clip(min(now, before), 0.01, MIN_ACTION_CHANGE)
        if is_large and surprise(now, rows, before, held_out / 2) > limit:
            shares = "{} of the rows, against {} in held-out rows".format(*percentages(now, before))
            sentence = f"The action {quoted(action)} goes to {shares}."
            return Finding("actions", action, "retrain", sentence)
    return None


def compare_answers(tally: Tally, reference: Reference | None) -> tuple[Answers, list[Finding]]:
    name = tally.model.classes[tally.shown]
    predicted = f"predicted{tally.shown}"
    history = [
        {
            "period": tally.name(period),
            "start": tally.start(period),
            "rows": int(total(own, "rows")),
            "mean": mean(own, predicted),
            "actions": _mix(own),
        }
        for (period,), own in tally.sums.group_by("period", maintain_order=True)
        if total(own)
    ]
    usual = tally.sums.filter("is_usual")
    shown = usual if total(usual) else tally.sums
    answers = Answers(name, mean(shown, predicted), None, _mix(shown), None, history)
    if reference is None or not total(usual):  # other versions' answers are not to be compared
        return answers, []
    found = [_score_finding(tally, reference, place) for place in tally.places]
    trained = reference.actions or _implied_mix(tally, reference)
    held_out = reference.rows if reference.actions else min(reference.rows, MODEL_ROWS)
    found.append(_action_finding(tally, trained, held_out))
    answers = replace(answers, training_mean=reference.means[name], training_actions=trained)
    return answers, list(filter(None, found))
