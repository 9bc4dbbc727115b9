"""Registering a model that was fitted in Python."""

from typing import Any

from pet.basis import Basis
from pet.errors import PetError
from pet.evaluation.assessment import assess
from pet.evaluation.experiment import TrainedModel
from pet.evaluation.fingerprints import Fingerprints
from pet.model import Model
from pet.tables.encoding import encode
from pet.tables.frames import to_series
from pet.tables.rows import Rows
from registry.publishing import publish
from registry.refs import checked_name
from registry.store import Store


def log_model(
    model: Any,
    name: str,
    *,
    test: tuple[Any, Any] | None = None,
    target: str | None = None,
    training_rows: Any = None,
) -> int:
    """Register a fitted estimator or a `pet.Model` as the challenger of `name`; return the version.

    `test` is (rows, labels) that it never saw, for metrics and the report. `target` names the
    label column for `pet evaluate` and `pet promote`. A bare `pet.Model` needs its
    `training_rows` too if it is to be promoted on evidence; an estimator remembers them.
    """
    fitted = getattr(model, "model_", model)
    if not isinstance(fitted, Model):
        raise PetError("log_model takes a fitted pet.learner(...) or a pet.Model")
    fingerprints = getattr(model, "fingerprints_", None)
    if training_rows is not None:
        encoded = encode(fitted.schema, Rows(training_rows, fitted.schema.kinds))
        encoded.raise_first_fault()
        fingerprints = Fingerprints.of(encoded.matrix)
    assessment = basis = None
    if test is not None:
        assessment = assess(fitted, "test", test[0], to_series("label", test[1]))
        overlap = fingerprints.overlap(assessment.matrix) if fingerprints else None
        if overlap and overlap.is_excessive:
            raise PetError(
                f"{overlap.share:.0%} of the rows in `test` are training rows, so their metrics "
                "would flatter; give rows that the model was not fitted on, or leave out `test`"
            )
        basis = Basis(len(assessment.labels), trained_on=overlap.trained_on if overlap else None)
    settings = getattr(model, "settings_", None)
    about = {
        "settings": settings.applied() if settings else {"method": fitted.method},
        "columns": {"target": target or getattr(model, "target_name_", None)},
    }
    trained = TrainedModel(fitted, assessment, fingerprints)
    return publish(Store(create=True), checked_name(name), trained, about, basis).version.number
