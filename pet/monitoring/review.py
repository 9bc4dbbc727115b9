"""All that monitoring has to say of some scored rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import timedelta
from typing import Any

from pet.errors import PetError, listed
from pet.evaluation.fairness import Fairness
from pet.evaluation.missing_outcomes import HORIZON_ADVICE
from pet.evaluation.segments import MeasuredSegment
from pet.monitoring.answers import Answers, compare_answers
from pet.monitoring.attributes import columns_for
from pet.monitoring.features import FeatureShift, compare_features
from pet.monitoring.findings import Finding, Remedy
from pet.monitoring.outcomes import Measurements, compare_outcomes, performance
from pet.monitoring.tally import ScoredRows, Tally
from pet.monitoring.treatment import compare_treatment
from pet.reference import Reference
from pet.scoring.model import Model
from pet.tables.values import date_text

FOUND = 3
NOT_JUDGED = 4


@dataclass(frozen=True)
class Training:
    """What a version stored of its training, beside the model."""

    reference: Reference | None = None
    metrics: Mapping[str, float] = field(default_factory=dict)
    time_column: str | None = None
    are_counts: bool = False  # the rows' weights

    def metric(self, name: str) -> float | None:
        return self.metrics.get(f"holdout_{name}", self.metrics.get(f"test_{name}"))


@dataclass(frozen=True)
class Review:
    """Some scored rows against the training of the model `name`'s `version`. As text, it is
    what `pet monitor` prints.

    `advice` is the one thing to do about the `findings`. `not_judged` says why the rows or their
    outcomes could not be judged, and what would settle it; `notes` say what else was left out.

    `period` is the rows' first and last time, if they have times. Each `start` within is in
    milliseconds since 1970, or else counts in `unit`. `expected` has the log-loss, AUC and cost
    per row that all the rows will show if calibration holds, and `training` those measured then.
    `segments` and `fairness` are as in an `Evaluation`, and raise no finding.
    """

    name: str = ""
    version: int | None = None
    checksum: str | None = None
    rows: int = 0
    period: tuple[str, str] | None = None
    unit: str = "row"
    findings: list[Finding] = field(default_factory=list)
    advice: str | None = None
    not_judged: str | None = None
    notes: list[str] = field(default_factory=list)
    answers: Answers | None = None
    expected: dict[str, float | None] = field(default_factory=dict)
    training: dict[str, float | None] = field(default_factory=dict)
    features: list[FeatureShift] = field(default_factory=list)
    outcomes: Measurements | None = None
    segments: list[MeasuredSegment] = field(default_factory=list)
    fairness: Fairness | None = None

    @property
    def status(self) -> int:
        """3 for a finding, 4 if there is none but the rows could not be judged, and else 0."""
        return FOUND if self.findings else NOT_JUDGED if self.not_judged else 0

    def to_dict(self) -> dict[str, Any]:
        return {"status": self.status} | asdict(self)

    def __str__(self) -> str:
        from pet.report.summaries import review_parts

        return "\n\n".join(map(str, review_parts(self))).strip()

    def _repr_html_(self) -> str:
        from pet.report.summaries import review_parts
        from pet.report.templates import fill

        return fill("notebook.html", parts=review_parts(self))

    def report(self) -> str:
        """One self-contained HTML page with the findings, charts over time and the tables."""
        from pet.report.over_time import monitoring_page

        return monitoring_page(self)


def _notes(tally: Tally, training: Training, features: list[FeatureShift]) -> list[str]:
    notes = []
    if not features:
        notes.append(
            "This version does not store its features' training distributions, so they were not "
            "compared. Train it again to have them."
        )
    elif tally.model.priors:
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
    elif tally.model.policy and not training.reference.actions:
        notes.append("The actions' shares in training are estimated from the scores then.")
    if tally.has_labels and tally.horizon and not tally.is_timed:
        notes.append("The rows have no dates, so the horizon could not be applied.")
    if tally.by and len(tally.sample) < tally.rows:
        notes.append(f"Segments are measured on a uniform sample of {len(tally.sample):,} rows.")
    return notes


def _why_unusable(tally: Tally, outcomes: Measurements) -> str | None:
    """What keeps the outcomes from supporting a verdict, with what would settle it."""
    coverage = outcomes.coverage
    if coverage.young == coverage.rows:
        return (
            "Every row is younger than the horizon. Give older rows too, or --horizon 0 if all "
            "their outcomes have come."
        )
    # Without a horizon, the latest rows are expected to be open.
    allowed = coverage.measured + coverage.absent if tally.horizon is None else 0
    if not outcomes.is_settled and coverage.open > allowed:
        advice = HORIZON_ADVICE if tally.is_timed else "If no more will come, give --horizon 0"
        return f"Too many outcomes are missing, and those that came may not be typical. {advice}."
    if not outcomes.overall:
        rows = "row that is older than the horizon" if coverage.young else "row"
        return f"No {rows} has an outcome. Check the outcomes' ids and column, or wait for them."
    return None


def _advice(findings: list[Finding], can_fit: bool | None) -> tuple[Remedy, str]:
    """The first remedy that applies. `can_fit` is None if no outcomes were given."""
    if feeds := [each.subject for each in findings if each.remedy == "check the feed"]:
        return "check the feed", (
            f"Look at the feed of {listed(feeds, 3)} first, since fitting to a broken feed builds "
            "the fault in. If it is sound, retrain once recent rows have their outcomes."
        )
    if can_fit is None:
        return "retrain", "Retrain once recent rows have their outcomes."
    if not can_fit:
        return "wait for outcomes", (
            "Fit nothing while many outcomes are missing, or all are of one class. Wait for the "
            "rest, or say with --horizon when they were due."
        )
    if any(each.remedy == "retrain" for each in findings):
        return "retrain", "Retrain on recent rows."
    return "recalibrate", "Recalibrate on recent rows."


def review(
    model: Model,
    parts: Iterable[ScoredRows],
    training: Training,
    horizon: timedelta | None = None,
    ignore: Collection[str] = (),
    by: Sequence[str] = (),
) -> Review:
    """Read the parts once, and compare them with the model's training. `by` names their columns
    to divide them by, or to cross; by default it is each alone."""
    tally = Tally(model, horizon, training.are_counts)
    for part in parts:
        tally.add(part)
    if not tally.rows:
        return Review(not_judged="There are no rows. Check the file, or the log and --since.")
    if not tally.weight:
        raise PetError("all weights are zero")
    reference = training.reference
    features, of_features = compare_features(tally, training.time_column, ignore)
    answers, of_answers = compare_answers(tally, reference)
    findings = of_answers + of_features
    asked = (columns_for(name, tally.by) for name in by or tally.by)
    crossed = {"+".join(columns): columns for columns in asked}
    segments, fairness = compare_treatment(tally, crossed) if crossed else ([], None)
    outcomes = not_judged = can_fit = None
    if tally.has_labels:
        held_out = reference.rows if reference else int(training.metric("rows") or 0) or None
        outcomes, of_outcomes = compare_outcomes(tally, held_out, training.metric("auc"), crossed)
        findings = of_outcomes + findings
        not_judged = _why_unusable(tally, outcomes)
        # Outcomes that are all of one class are a list of its cases, and nothing to fit to.
        can_fit = outcomes.is_settled and any(0 < each.observed < 1 for each in outcomes.overall)
    elif not features and reference is None:
        not_judged = "This version stores nothing to compare with. Give outcomes, or retrain it."
    if fairness and fairness.not_judged:
        not_judged = " ".join(filter(None, [not_judged, *fairness.not_judged.values()]))
    findings.sort(key=lambda each: each.remedy != "check the feed")
    remedy, advice = _advice(findings, can_fit)
    return Review(
        rows=tally.rows,
        period=(date_text(tally.first), date_text(tally.last)) if tally.is_timed else None,
        unit=tally.unit,
        findings=[replace(each, remedy=remedy) for each in findings],
        advice=advice if findings else None,
        not_judged=not_judged,
        notes=_notes(tally, training, features),
        answers=answers,
        expected=performance(tally, tally.sums, tally.sample, is_expected=True),
        training={
            "log_loss": training.metric("log_loss"),
            "auc": training.metric("auc"),
            "cost": reference.cost if reference else None,
        },
        features=features,
        outcomes=outcomes,
        segments=segments,
        fairness=fairness,
    )
