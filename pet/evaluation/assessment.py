"""A model's predictions on labelled rows, and the metrics that follow."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from pet.errors import PetError
from pet.evaluation.independence import Units
from pet.evaluation.resampling import MIN_UNITS, Resampling
from pet.evaluation.verdict import Sample, Verdict, judge_classes
from pet.explanations.summary import shown_class
from pet.metrics import measure, row_log_loss
from pet.model import Model
from pet.tables.encoding import Finding, encode
from pet.tables.rows import Rows
from pet.tables.training_set import TrainingSet, encode_labels, encode_weights, number_groups


@dataclass(frozen=True)
class Assessment:
    """A model's probabilities for labelled rows, beside the labels and weights."""

    model: Model
    split: str  # the name that its metrics carry
    matrix: np.ndarray
    probabilities: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    warnings: list[Finding]
    reweighted: bool = False  # to the model's priors

    def metrics(self) -> dict[str, float]:
        """Each metric beside its baseline: the figure for predicting the class frequencies."""
        constant = np.tile(self.model.priors or self.model.frequencies, (len(self.labels), 1))
        found = {f"{self.split}_rows": float(len(self.labels))}
        baseline = measure(constant, self.labels, self.weights)
        for name, value in measure(self.probabilities, self.labels, self.weights).items():
            found[f"{self.split}_{name}"] = value
            found[f"{self.split}_{name}_baseline"] = baseline[name]
        return found

    @cached_property
    def units(self) -> Units:
        schema, classes = self.model.schema, self.model.classes
        return Units.of(TrainingSet(schema, classes, self.matrix, self.labels, self.weights))

    def bootstrap(self, groups: pl.Series | None = None) -> Resampling:
        return self.units.bootstrap(self.weights, None if groups is None else number_groups(groups))

    def sample(self, groups: pl.Series | None = None) -> Sample:
        """How the rows count as evidence: by group, by case, or with copies as one."""
        are_counts = self.units.cases is not None
        if groups is not None:
            return Sample(self.weights, number_groups(groups), are_counts)
        return Sample(self.weights, None if are_counts else self.units.numbers, are_counts)

    def verdict(self, groups: pl.Series | None = None, place: int | None = None) -> Verdict:
        """The verdict on a class: by default the rarer of two, or the one most surely off."""
        sample = self.sample(groups)
        found = judge_classes(self.model.classes, self.probabilities, self.labels, sample)
        place = shown_class(self.model) if place is None else place
        return max(found, key=lambda each: each.distance) if place is None else found[place]

    def log_loss_interval(self, groups: pl.Series | None = None) -> tuple[float, float] | None:
        """The 90% interval of log-loss; None if there are too few rows, or groups, to resample."""
        bootstrap = self.bootstrap(groups)
        if bootstrap.n_units < MIN_UNITS:
            return None
        return bootstrap.interval(row_log_loss(self.probabilities, self.labels))

    def under_priors(self) -> "Assessment":
        """The same rows, reweighted to the model's priors if it has any."""
        if self.model.priors is None:
            return self
        seen = np.bincount(self.labels, self.weights)[self.labels]
        weights = self.weights * np.array(self.model.priors)[self.labels] / np.maximum(seen, 1e-300)
        return replace(self, weights=weights / weights.mean(), reweighted=True)


def checked_weights(weights: pl.Series | None, n_rows: int) -> np.ndarray:
    found = np.ones(n_rows) if weights is None else encode_weights(weights)
    if not found.any():
        raise PetError("all weights are zero")
    return found


def labelled_rows(
    like: Model | TrainingSet, rows: Any, labels: pl.Series, weights: pl.Series | None = None
) -> tuple[TrainingSet, list[Finding]]:
    """Rows encoded under the schema and classes of `like`, and the warnings that they gave."""
    encoded = encode(like.schema, Rows(rows, like.schema.kinds))
    encoded.raise_first_fault()
    codes = encode_labels(labels, like.classes)
    if (n_rows := encoded.matrix.shape[1]) != len(codes) or not n_rows or codes.min() < 0:
        counts = f"there are {n_rows:,} rows and {np.count_nonzero(codes >= 0):,} labels"
        raise PetError(f"measuring needs some rows, each with one label; {counts}")
    row_weights = checked_weights(weights, len(codes))
    data = TrainingSet(like.schema, like.classes, encoded.matrix, codes, row_weights)
    return data, encoded.warnings


def assess(
    model: Model, split: str, rows: Any, labels: pl.Series, weights: pl.Series | None = None
) -> Assessment:
    """Score labelled rows. `split` is the prefix of the metrics' names."""
    data, warnings = labelled_rows(model, rows, labels, weights)
    probabilities = model.estimate(data.matrix)[1]
    return Assessment(
        model, split, data.matrix, probabilities, data.labels, data.row_weights, warnings
    )
