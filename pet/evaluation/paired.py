"""Two models on the same labelled rows: is the candidate fit to replace the champion?"""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from pet.basis import Basis
from pet.decisions.options import parse_options
from pet.decisions.query import Query
from pet.evaluation.assessment import checked_weights
from pet.evaluation.resampling import MIN_UNITS, Resampling
from pet.evaluation.units import Units
from pet.metrics import measure, row_half_brier, row_log_loss
from pet.model import Model
from pet.tables.training_set import TrainingSet, encode_labels, number_groups

DOUBT = 0.01  # the chance of a refusal by luck that the checks of bias and of cost each allow
BIAS = 0.1  # of p(1 - p), for a class of rate p: about a tenth of its odds

Verdict = Literal["pass", "worse", "biased", "dearer", "too few rows"]


@dataclass(frozen=True)
class Rates:
    """One class's observed rate, and each model's mean prediction of it."""

    name: str
    observed: float
    champion: float
    candidate: float


@dataclass(frozen=True)
class Comparison:
    """A candidate beside the champion on the same rows, and the verdict."""

    verdict: Verdict
    rows: int
    margin: float
    increase: float  # in log-loss, relative to the champion's
    lower: float  # one-sided 95% bounds on it
    upper: float
    champion: dict[str, float]
    candidate: dict[str, float]
    differences: dict[str, tuple[float, float]]  # 90% intervals of candidate - champion
    decisions_changed: float | None
    rates: Rates  # of the class on which the candidate compares worst
    measured_on: Basis
    versions: tuple[int, ...] = ()  # the champion's number and the candidate's, if registered

    def to_dict(self) -> dict[str, Any]:
        """The evidence as the history keeps it."""
        basis = self.measured_on.to_dict()
        found = {k: v for k, v in asdict(self).items() if v is not None and k != "versions"}
        return {"data": basis["file"]} | found | {"measured_on": basis}


@dataclass(frozen=True)
class ScoredRows:
    """One model's side. Classes are those of both models together."""

    matrix: np.ndarray
    probabilities: np.ndarray
    metrics: dict[str, float]
    losses: dict[str, np.ndarray]
    actions: np.ndarray | None
    units: Units | None = None  # None if each row is one


@dataclass(frozen=True)
class Trial:
    """The labelled rows on which two models are compared."""

    classes: tuple[str, ...]
    labels: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None  # rows that are resampled together share a number

    @classmethod
    def of(
        cls,
        models: tuple[Model, Model],
        labels: pl.Series,
        weights: pl.Series | None = None,
        groups: pl.Series | None = None,
    ) -> "Trial":
        first, second = models
        added = (name for name in second.classes if first.class_spellings.find(name) is None)
        classes = (*first.classes, *added)
        numbers = None if groups is None else number_groups(groups)
        return cls(
            classes, encode_labels(labels, classes), checked_weights(weights, len(labels)), numbers
        )

    def score(self, model: Model, rows: Any, costs: Any = None) -> ScoredRows:
        asked = ("score", {}) if costs is None else ("decide", {"costs": costs})
        query = Query(model, parse_options(*asked))
        read = query.read(rows)
        results = query.answer_read(read)
        places = encode_labels(pl.Series(model.classes), self.classes)
        probabilities = np.zeros((len(results), len(self.classes)))
        probabilities[:, places] = results.probabilities
        losses = {
            "log_loss": row_log_loss(probabilities, self.labels),
            "half_brier": row_half_brier(probabilities, self.labels),
        }
        metrics = measure(probabilities, self.labels, self.weights)
        if results.costs and results.chosen is not None:
            paid = np.zeros_like(probabilities)
            paid[:, places] = results.costs.of_chosen(results.chosen, read.amounts)
            losses["cost"] = paid[np.arange(len(paid)), self.labels]
            metrics["cost"] = float(np.average(losses["cost"], weights=self.weights))
        matrix = read.encoded.matrix
        units = Units.of(TrainingSet(model.schema, self.classes, matrix, self.labels, self.weights))
        return ScoredRows(matrix, probabilities, metrics, losses, results.chosen, units)

    def _bias(
        self, champion: ScoredRows, candidate: ScoredRows, bootstrap: Resampling
    ) -> tuple[bool, Rates]:
        """Whether, for some class, the candidate's mean prediction is both much and surely further
        from the observed rate than the champion's."""
        seen = np.bincount(self.labels, self.weights, len(self.classes)) / self.weights.sum()
        before, after = (
            np.average(side.probabilities, axis=0, weights=self.weights)
            for side in (champion, candidate)
        )
        # The bootstrap sees no noise in a class that these rows all but lack, so add a floor.
        noise = 2 * np.sqrt(np.abs(after * (1 - after)) / max(len(self.labels), bootstrap.n_units))
        allowed = np.maximum(BIAS * np.maximum(seen * (1 - seen), before * (1 - before)), noise)
        excess = (np.abs(after - seen) - np.abs(before - seen)) / (allowed + 1e-12)
        # Two classes mirror each other, so they are one test.
        judged = np.argsort(-excess) if len(seen) > 2 else np.argsort(seen)[:1]

        def is_sure(place: int) -> bool:
            old, new = (
                np.abs(bootstrap.means(side.probabilities[:, place] - (self.labels == place)))
                for side in (champion, candidate)
            )
            return bool(np.quantile(new - old, DOUBT / len(judged)) > 0)

        biased = next((c for c in judged if excess[c] >= 1 and is_sure(c)), None)
        shown = judged[0] if biased is None else biased
        figures = (float(rates[shown]) for rates in (seen, before, after))
        return biased is not None, Rates(self.classes[shown][:100], *figures)

    def compare(self, champion: ScoredRows, candidate: ScoredRows, margin: float) -> Comparison:
        # The model with more features tells more rows apart.
        units = max(champion, candidate, key=lambda side: len(side.matrix)).units
        units = units or Units(np.arange(len(self.labels)))
        bootstrap = units.bootstrap(self.weights, self.groups)
        rises = {name: candidate.losses[name] - losses for name, losses in champion.losses.items()}
        differences = {name: bootstrap.interval(rise) for name, rise in rises.items()}
        # The 1e-6 nats keep two all but perfect models from differing by a large ratio.
        before, after = (
            bootstrap.means(side.losses["log_loss"]) + 1e-6 for side in (champion, candidate)
        )
        lower, upper = np.quantile(after / before - 1, [0.05, 0.95]).tolist()
        increase = (candidate.metrics["log_loss"] + 1e-6) / (
            champion.metrics["log_loss"] + 1e-6
        ) - 1

        is_biased, rates = self._bias(champion, candidate, bootstrap)
        verdict: Verdict = "too few rows"
        if bootstrap.n_units >= MIN_UNITS and "auc" in champion.metrics:
            if lower > 0 and increase >= margin:
                verdict = "worse"
            elif is_biased:
                verdict = "biased"
            elif "cost" in rises and np.quantile(bootstrap.means(rises["cost"]), DOUBT) > 0:
                verdict = "dearer"
            elif upper < margin:
                verdict = "pass"
        changed = None
        if champion.actions is not None:
            changed = float(np.average(champion.actions != candidate.actions, weights=self.weights))
        return Comparison(
            verdict, len(self.labels), margin, increase, lower, upper,
            champion.metrics, candidate.metrics, differences, changed, rates,
            Basis(len(self.labels)),
        )  # fmt: skip
