"""The validation pack: the figures that a validator asks for beside a model's metrics."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from pet.decision_log.periods import parse_time
from pet.decisions.scale import Scale
from pet.evaluation.assessment import Assessment
from pet.evaluation.backtest import BackTest, by_grade, by_period
from pet.evaluation.benchmark import Benchmarked, benchmarked
from pet.evaluation.provenance import MeasuredOn
from pet.evaluation.training_record import TrainingRecord
from pet.monitoring.stability import Stability, feature_stability, score_stability
from pet.scoring.model import Model
from pet.tables.values import is_number, milliseconds


@dataclass(frozen=True)
class ValidationPack:
    """What a report adds to the metrics. A part that could not be measured is None or empty.

    `stored_metrics` are those of the version's registration, on the rows `stored_on`.
    `later_share` is the share of the measured rows that are dated after the last training row.
    `periods` and `grades` set predicted against observed. `score_stability` and
    `feature_stability` cover every row, with an outcome or not. `left_out` and
    `left_out_of_training` are sentences.
    """

    stored_metrics: dict[str, float]
    stored_on: MeasuredOn | None
    later_share: float | None
    periods: BackTest | None
    grades: BackTest | None
    score_stability: Stability | None
    feature_stability: list[Stability]
    benchmark: Benchmarked | None
    left_out: list[str]
    left_out_of_training: list[str] | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def _later_share(found: Assessment, measured_on: MeasuredOn) -> float | None:
    period = measured_on.training_period
    if found.times is None or period is None or is_number(period[1]):
        return None
    return float(np.mean(found.times > milliseconds(parse_time(period[1]))))


def validation_pack(
    model: Model,
    found: Assessment,
    everyone: Assessment,
    measured_on: MeasuredOn,
    record: TrainingRecord,
    place: int,
    left_out: Sequence[str] = (),
) -> ValidationPack:
    """The pack for the rows `found` among `everyone`, with the class at `place` as its subject.
    The grades are those of `model`, since the one that a hold-out measured has no policy."""
    score = None
    if record.reference:
        score = score_stability(everyone, record.reference, place, record.is_refitted)
    coverage = measured_on.coverage
    is_held_out = found.split == "holdout"  # so a part of training, and not to be set against it
    return ValidationPack(
        stored_metrics=dict(record.metrics),
        stored_on=record.measured_on,
        later_share=None if is_held_out else _later_share(found.labelled, measured_on),
        periods=by_period(found, everyone, place),
        grades=by_grade(found, everyone, Scale.of(model)),
        score_stability=score,
        feature_stability=[] if is_held_out else feature_stability(everyone),
        benchmark=benchmarked(found, record.benchmark),
        left_out=[*left_out, str(coverage)] if coverage else list(left_out),
        left_out_of_training=None if record.left_out is None else list(record.left_out),
    )
