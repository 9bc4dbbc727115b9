"""A model's probabilities as expressions: `Predictor.estimate`, for rows that it need not average
over branches. Any other row gets gaps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pet.errors import PetError, listed
from pet.export.correction import shifts
from pet.export.expressions import GAP, Expression, call, clip, combined, where
from pet.export.inputs import Input, read
from pet.export.trees import trees_of
from pet.model.calibration import FLOOR, Calibrator
from pet.model.predictor import Predictor
from pet.tables.floats import as_written


def _heeds_unknown_values(model: Predictor) -> bool:
    """Whether an unknown value changes the answer even where no tree tests it."""
    return bool(model.correction or model.constraints or (model.calibrator and model.priors))


def _bag(model: Predictor, values: Sequence[Expression]) -> list[Expression]:
    forest = replace(model.forest, threshold=as_written(model.forest.threshold))
    trees = trees_of(forest, model.compiled, model.probabilities, values)
    return (trees.for_known_values(model.schema) if _heeds_unknown_values(model) else trees).sums()


def _scores(calibrator: Calibrator, probabilities: Sequence[Expression]) -> list[Expression]:
    return [
        call("log", p + calibrator.offset) * calibrator.slope + bias
        for p, bias in zip(probabilities, calibrator.bias, strict=True)
    ]


def _normalised(weights: Sequence[Expression]) -> list[Expression]:
    weights = [weight.named() for weight in weights]
    total = combined("add", weights).named()
    return [weight / total for weight in weights]


def _exponentials(scores: Sequence[Expression]) -> list[Expression]:
    """A softmax's weights. The bound is the model's own, and spares PostgreSQL an underflow."""
    scores = [score.named() for score in scores]
    top = combined("max", scores).named()
    return [call("exp", clip(score - top, -200, 0)) for score in scores]


def _finished(model: Predictor, raw: list[Expression]) -> list[Expression]:
    """`Predictor.calibrated`."""
    if not model.calibrator and not model.priors:
        return raw
    weights = _exponentials(_scores(model.calibrator, raw)) if model.calibrator else raw
    if model.priors:
        factors = np.array(model.priors) / model.frequencies
        weights = [weight * factor for weight, factor in zip(weights, factors, strict=True)]
    floor = FLOOR if model.calibrator else 0.0
    # ONNX Runtime would drop a factor as near to 1 as 1 - floor.
    return [p + (1 - p * len(raw)) * floor for p in _normalised(weights)]


def _reasons_for_no_answer(model: Predictor, inputs: Sequence[Input]) -> list[Expression]:
    reasons = [each.is_refused for each in inputs]
    if _heeds_unknown_values(model):
        reasons += [each.is_unknown for each in inputs]
    elif model.calibrator and model.complete.any():
        reasons.append(combined("and", [each.may_be_gap for each in inputs]))
    return [reason for reason in reasons if reason]


def describe(model: Predictor) -> list[Expression]:
    """Each class's probability."""
    if texts := [feature.name for feature in model.schema.features if feature.is_text]:
        raise PetError(
            f"an export cannot read text, as in {listed(texts)}; "
            "train a version with --drop or --categorical for each such column"
        )
    inputs = [read(feature) for feature in model.schema.features]
    values = [each.value for each in inputs]
    raw = _bag(model, values)
    reasons = [raw[-1].is_gap()]
    if corrector := model.corrector:
        scores = _scores(corrector.blend, raw)
        added = shifts(corrector, values)
        reasons.append(added[0].is_gap())
        for lane, shift in enumerate(added, len(scores) - len(added)):
            scores[lane] += shift
        raw = _normalised(_exponentials(scores))
    if of_cells := _reasons_for_no_answer(model, inputs):
        reasons.append(combined("or", of_cells).named())
    has_no_answer = combined("or", reasons).named()
    return [where(has_no_answer, GAP, p) for p in _finished(model, raw)]
