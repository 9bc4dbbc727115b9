"""`pet.evaluate`: a model's metrics on labelled rows, with what is needed to read them."""

from dataclasses import dataclass, field
from typing import Any

from pet.basis import Basis, priors_of
from pet.errors import PetError
from pet.evaluation.assessment import Assessment, assess
from pet.evaluation.fingerprints import Fingerprints, Overlap
from pet.model import Model
from pet.tables.encoding import encode
from pet.tables.frames import to_series
from pet.tables.rows import Rows


@dataclass(frozen=True)
class Evaluation:
    """What `pet.evaluate` found.

    `metrics` has `test_auc`, `test_log_loss` and the others, each beside its `_baseline`: the
    figure for always predicting the class frequencies. `log_loss_interval` is at 90%, and is None
    below 30 rows or groups. `measured_on` describes the rows, and `overlap` tells how many of them
    match training rows, where those are known. `warnings` are those of the model's training.
    """

    metrics: dict[str, float]
    log_loss_interval: tuple[float, float] | None
    measured_on: Basis
    overlap: Overlap | None
    assessment: Assessment = field(repr=False)
    warnings: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The findings as plain values, under the keys of `pet evaluate --json`."""
        return {
            "metrics": self.metrics,
            "log_loss_interval": self.log_loss_interval,
            "measured_on": self.measured_on.to_dict(),
            "priors": priors_of(self.assessment.model),
            "warnings": list(self.warnings),
        }

    def report(self, title: str = "Evaluation") -> str:
        """One self-contained HTML page with the metrics, the charts and the tree."""
        from pet.report.page import render  # matplotlib takes a second to import

        found = self.assessment
        return render(title, found.model, found, self.measured_on, self.warnings)


def fitted_model(model: Any, training_rows: Any = None) -> tuple[Model, Fingerprints | None]:
    """The `Model` of an estimator, or the one given, and its training rows' fingerprints."""
    if not isinstance(fitted := getattr(model, "model_", model), Model):
        raise PetError("give a fitted pet.learner(...) or a pet.Model")
    if training_rows is None or isinstance(training_rows, Fingerprints):
        return fitted, training_rows or getattr(model, "fingerprints_", None)
    encoded = encode(fitted.schema, Rows(training_rows, fitted.schema.kinds))
    encoded.raise_first_fault()
    return fitted, Fingerprints.of(encoded.matrix)


def evaluate(
    model: Any,
    rows: Any,
    labels: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    training_rows: Any = None,
) -> Evaluation:
    """Measure a fitted estimator or a `pet.Model` on labelled rows.

    `labels`, `sample_weight` and `groups` have one value for each row, paired by position. The
    interval resamples the rows of one group together. An estimator remembers its training rows,
    so `measured_on.trained_on` tells whether these are among them; for a bare model, give
    `training_rows`.

    >>> import pet
    >>> rows, labels = {"age": [20, 25, 30, 60, 65, 70]}, ["bad"] * 3 + ["good"] * 3
    >>> classifier = pet.learner("c4.4").fit(rows, labels)
    >>> found = pet.evaluate(classifier, {"age": [22, 68]}, ["bad", "good"])
    >>> found.metrics["test_auc"], round(found.metrics["test_log_loss"], 3)
    (1.0, 0.223)
    >>> page = found.report("Loans")
    """
    fitted, fingerprints = fitted_model(model, training_rows)
    labels, extras = to_series(_name(labels, "label"), labels), {}
    for role, given in {"sample_weight": sample_weight, "groups": groups}.items():
        if given is not None:
            extras[role] = to_series(_name(given, role), given)
            if len(extras[role]) != len(labels):
                raise PetError(f"{role} has {len(extras[role])} values for {len(labels)} labels")
    found = assess(fitted, "test", rows, labels, extras.get("sample_weight"))
    overlap = fingerprints.overlap(found.matrix, found.units.cases) if fingerprints else None
    weight, group = (extras[r].name if r in extras else None for r in ("sample_weight", "groups"))
    trained_on = overlap.trained_on if overlap else None
    basis = Basis(len(labels), weight=weight, group=group, trained_on=trained_on)
    interval = found.log_loss_interval(extras.get("groups"))
    return Evaluation(found.metrics(), interval, basis, overlap, found)


def _name(column: Any, default: str) -> str:
    return str(getattr(column, "name", None) or default)
