"""All that monitoring has to say of some scored rows."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import polars as pl

from pet.errors import PetError, listed
from pet.model import Model
from pet.monitoring.answers import Answers, compare_answers
from pet.monitoring.features import FeatureShift, compare_features
from pet.monitoring.findings import Finding
from pet.monitoring.outcomes import Outcomes, compare_outcomes, over, sample_auc, totals
from pet.monitoring.ripeness import MIN_COVERAGE
from pet.monitoring.tally import Scored, Tally
from pet.reference import Reference
from pet.tables.values import date_text


@dataclass(frozen=True)
class Training:
    """What a version stored of its training, beside the model."""

    reference: Reference | None = None
    metrics: Mapping[str, float] = field(default_factory=dict)
    time_column: str | None = None

    def metric(self, name: str) -> float | None:
        return self.metrics.get(f"holdout_{name}", self.metrics.get(f"test_{name}"))


@dataclass(frozen=True)
class Review:
    """Some scored rows against training.

    `period` is their first and last time, if they have times; each `start` within is in
    milliseconds since 1970, or else a count of rows. `expected` has the log-loss, AUC and cost per
    row that all the rows will show if calibration holds, and `training` those measured then.
    `notes` say what could not be judged.
    """

    rows: int
    period: tuple[str, str] | None
    findings: list[Finding]
    notes: list[str]
    answers: Answers
    expected: dict[str, float | None]
    training: dict[str, float | None]
    features: list[FeatureShift]
    outcomes: Outcomes | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def _notes(
    model: Model, training: Training, features: list[FeatureShift], outcomes: Outcomes | None
) -> list[str]:
    notes = []
    if not features:
        notes.append(
            "This version does not store its features' training distributions, so they were not "
            "compared. Train it again to have them."
        )
    elif model.priors:
        notes.append(
            "The model is adjusted to priors, so its rows are meant to differ from those of "
            "training. Among its features, only gaps and odd values are judged."
        )
    if clocks := [each.name for each in features if each.moves_with_time]:
        notes.append(f"A shift is no finding in what moves on with time: {listed(clocks)}.")
    if training.reference is None:
        notes.append(
            "This version does not store its scores and actions on held-out rows, so they were "
            "not compared."
        )
    elif model.policy and not training.reference.actions:
        notes.append("This version does not store its mix of actions, so that was not compared.")
    if outcomes is None:
        notes.append("No outcome is known, so calibration was not judged.")
    elif left := outcomes.known - outcomes.ripe:
        notes.append(
            f"Of {outcomes.known:,} known outcomes, {left:,} are left out of the figures: their "
            f"action and period has under {MIN_COVERAGE:.0%} of its outcomes, and those that come "
            "first may not be typical."
        )
    return notes


def _after_feeds(findings: list[Finding]) -> list[Finding]:
    """Fitting to rows from a broken feed would build the fault in, so feeds come first."""
    feeds = [each for each in findings if each.remedy == "check the feed"]
    warning = f" But first look at {listed([each.subject for each in feeds], 3)}." * bool(feeds)
    others = (each for each in findings if each not in feeds)
    return feeds + [replace(each, sentence=each.sentence + warning) for each in others]


def review(model: Model, parts: Iterable[Scored], training: Training) -> Review:
    """Read the parts once, and compare them with the model's training."""
    tally, reference = Tally(model), training.reference
    for part in parts:
        tally.add(part)
    if not tally.weight:
        raise PetError("all weights are zero" if tally.rows else "there are no rows to monitor")
    held_out = reference.rows if reference else int(training.metric("rows") or 0) or None
    features, of_features = compare_features(tally, training.time_column)
    answers, of_answers = compare_answers(tally, reference)
    outcomes, of_outcomes = compare_outcomes(tally, held_out, training.metric("auc"))
    sums = totals(tally.sums.filter(pl.col("class") == tally.shown))
    expected = {
        "log_loss": sums["entropy"] / sums["all"],
        "auc": sample_auc(tally, tally.sample, is_expected=True),
        "cost": over(sums["expected_cost"], sums["costed"]),
    }
    trained = {
        "log_loss": training.metric("log_loss"),
        "auc": training.metric("auc"),
        "cost": reference.cost if reference else None,
    }
    return Review(
        tally.rows, (date_text(tally.first), date_text(tally.last)) if tally.is_timed else None,
        _after_feeds(of_outcomes + of_answers + of_features),
        _notes(model, training, features, outcomes), answers, expected, trained, features, outcomes,
    )  # fmt: skip
