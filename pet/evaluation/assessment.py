"""A model's predictions for some rows, beside their labels, and the metrics that follow."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from pet.decisions.costs import Amounts
from pet.decisions.decider import Decider
from pet.errors import PetError
from pet.evaluation.matrix import Matrix
from pet.evaluation.missing_outcomes import MEASURED, OPEN, Account
from pet.evaluation.money import RowActions
from pet.evaluation.resampling import SampleDesign
from pet.evaluation.verdict import Verdict, judge_classes
from pet.explanations.summary import shown_class
from pet.learners.hyperparameters import WeightsAre
from pet.metrics import measure, row_log_loss
from pet.reference import N_QUANTILES, Reference
from pet.scoring.model import Model
from pet.sources.blocks import BLOCK_ROWS
from pet.statistics import drawn_evenly, numbered
from pet.tables.schema import Spellings
from pet.tables.training_set import TrainingSet, encode_labels, encode_weights, number_groups

SAMPLE_ROWS = BLOCK_ROWS  # that a report explains a model on


@dataclass(frozen=True)
class Assessment:
    """A model's probabilities for some rows, beside their weights and labels (-1 for none)."""

    model: Model
    split: str  # the name that its metrics carry
    matrix: Matrix
    probabilities: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    reweighted: bool = False  # to the model's priors
    groups: np.ndarray | None = None  # rows that stand or fall together share a number
    weights_are: WeightsAre = None
    times: np.ndarray | None = None  # the rows' dates, in milliseconds; NaN where unknown

    def take(self, rows: np.ndarray) -> "Assessment":
        """The rows that a mask chooses."""
        if rows.all():
            return self
        if not self.weights[rows].any():
            raise PetError("no row that is left to measure on has an outcome")
        return replace(
            self,
            matrix=self.matrix.take(np.flatnonzero(rows)),
            probabilities=self.probabilities[rows],
            labels=self.labels[rows],
            weights=self.weights[rows],
            groups=None if self.groups is None else numbered(self.groups[rows]),
            times=None if self.times is None else self.times[rows],
        )

    @cached_property
    def labelled(self) -> "Assessment":
        return self.take(self.labels >= 0)

    def sampled(self) -> "Assessment":
        """About `SAMPLE_ROWS` rows at most: every class's, at even steps along the ranking."""
        step = -(-len(self.labels) // SAMPLE_ROWS)
        if step == 1:
            return self
        is_chosen = np.zeros(len(self.labels), np.bool_)
        for label in np.unique(self.labels):
            rows = np.flatnonzero((self.labels == label) & (self.weights > 0))
            is_chosen[rows[np.argsort(self.probabilities[rows, 0])][::step]] = True
        return self.take(is_chosen)

    def counting(self, account: Account) -> np.ndarray:
        """A mask of the rows that a verdict rests on. Open groups are among them, whole, unless
        they are too small to matter."""
        measured = (account.standing == MEASURED) & (self.labels >= 0)
        return measured if account.is_settled else measured | (account.standing == OPEN)

    def metrics(self) -> dict[str, float]:
        """Each metric beside its baseline: the figure for predicting the class frequencies."""
        own = self.labelled
        constant = np.tile(self.model.priors or self.model.frequencies, (len(own.labels), 1))
        found = {f"{self.split}_rows": float(len(own.labels))}
        baseline = measure(constant, own.labels, own.weights)
        for name, value in measure(own.probabilities, own.labels, own.weights).items():
            found[f"{self.split}_{name}"] = value
            found[f"{self.split}_{name}_baseline"] = baseline[name]
        return found

    @cached_property
    def sample(self) -> SampleDesign:
        return self.matrix.sample(self.labels, self.weights, self.groups, self.weights_are)

    def verdict(self, place: int | None = None) -> Verdict:
        """The verdict on a class: by default the rarer of two, or the one most surely off."""
        found = judge_classes(self.model.classes, self.probabilities, self.labels, self.sample)
        place = shown_class(self.model) if place is None else place
        return max(found, key=lambda each: each.distance) if place is None else found[place]

    def log_loss_interval(self) -> tuple[float, float] | None:
        """The 90% interval of log-loss; None if there are too few rows, or groups, to resample."""
        own = self.labelled
        return own.sample.interval(row_log_loss(own.probabilities, own.labels))

    def drawn(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """At most `size` rows that stand for all, with their weights. Heavy rows are drawn more."""
        rows = np.flatnonzero(self.weights)
        if len(rows) <= size:
            return rows, self.weights[rows]
        # Even steps along the ranking keep the few risky rows in proportion.
        rows = rows[np.argsort(self.probabilities[rows, 0], kind="stable")]
        places, times = np.unique(drawn_evenly(self.weights[rows], size), return_counts=True)
        return rows[places], times.astype(float)

    def under_priors(self) -> "Assessment":
        """The same rows, reweighted to the model's priors if it has any."""
        if self.model.priors is None:
            return self
        seen = np.bincount(self.labels, self.weights)[self.labels]
        weights = self.weights * np.array(self.model.priors)[self.labels] / np.maximum(seen, 1e-300)
        return replace(self, weights=weights / weights.mean(), reweighted=True, weights_are=None)


def checked_weights(weights: pl.Series | None, labels: np.ndarray) -> np.ndarray:
    """Each row's weight. One that lacks both its weight and its label has the mean."""
    found = np.ones(len(labels)) if weights is None else encode_weights(weights, labels < 0)
    if not found.any():
        raise PetError("all weights are zero")
    return found


def labelled_rows(
    like: Model | TrainingSet, rows: Any, labels: pl.Series, weights: pl.Series | None = None
) -> tuple[Matrix, np.ndarray, np.ndarray]:
    """Rows, labels and weights, encoded under the schema and classes of `like`."""
    matrix = Matrix.encoded(like.schema, rows)
    codes = encode_labels(labels, like.classes)
    if (n_rows := len(matrix.hashes)) != len(codes) or not (codes >= 0).any():
        counts = f"there are {n_rows:,} rows and {np.count_nonzero(codes >= 0):,} labels"
        raise PetError(f"measuring needs some rows, each with one label or a gap; {counts}")
    return matrix, codes, checked_weights(weights, codes)


def assess(
    model: Model,
    split: str,
    rows: Any,
    labels: pl.Series,
    weights: pl.Series | None = None,
    groups: pl.Series | None = None,
    weights_are: WeightsAre = None,
) -> Assessment:
    """Score rows beside their labels. `split` is the prefix of the metrics' names."""
    matrix, codes, row_weights = labelled_rows(model, rows, labels, weights)
    return Assessment(
        model,
        split,
        matrix,
        matrix.probabilities(model),
        codes,
        row_weights,
        groups=None if groups is None else number_groups(groups),
        weights_are=None if weights is None else weights_are,
    )


def _feature_amounts(model: Model, matrix: np.ndarray, names: list[str]) -> Amounts:
    """The named columns. Those that are no numeric features are unknown."""
    features = Spellings(model.schema.names)
    amounts = dict.fromkeys(names, np.full(matrix.shape[1], np.nan))
    for name in names:
        place = features.find(name)
        if place is not None and model.schema.features[place].is_numeric:
            amounts[name] = matrix[place].copy()
    return amounts


def reference_of(model: Model, found: Assessment) -> Reference:
    """The reference for `model`, whose policy is applied to the probabilities in `found`.
    Rows without labels are part of it: monitoring sees declined applicants too."""
    levels = np.linspace(0, 1, N_QUANTILES)
    quantiles = {}
    means = {}
    for name, scores in zip(model.classes, found.probabilities.T, strict=True):
        points = np.quantile(scores, levels, weights=found.weights, method="inverted_cdf")
        quantiles[name] = tuple(points.tolist())
        means[name] = float(np.average(scores, weights=found.weights))
    reference = Reference(len(found.weights), quantiles, means)
    decider = Decider.of(model)
    if decider is None or (decider.rulebook and decider.rulebook.columns):
        return reference

    def decided(block: np.ndarray, at: slice) -> RowActions:
        amounts = _feature_amounts(model, block, decider.costs.columns)
        return RowActions.by(decider, found.probabilities[at], block, amounts)

    taken = RowActions.joined(found.matrix.each(decided, "Deciding"))
    reference = replace(reference, actions=taken.shares(found.weights) or None)
    if not (reference.actions and decider.costs.is_money) or (found.labels < 0).any():
        return reference
    paid = np.nan_to_num(taken.paid[np.arange(len(found.labels)), found.labels])
    cost = np.average(paid, weights=found.weights * (taken.chosen >= 0))
    return replace(reference, cost=float(cost))
