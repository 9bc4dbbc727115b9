"""Two models on the same labelled rows: is the candidate fit to replace the champion?"""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from pet.basis import Basis
from pet.evaluation.assessment import checked_weights
from pet.evaluation.independence import Units
from pet.evaluation.policies import Decided, DecisionChanges, Policies, Yardstick
from pet.evaluation.resampling import MIN_UNITS, Resampling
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
    """A candidate beside the champion on the same rows, and the verdict.

    Under costs, `champion` and `candidate` have `cost`, per row by the costs that `yardstick`
    names, and `own_cost` by the version's stored policy if it has one. `buys_capacity` is true if
    the candidate is dearer, but within the price of the champion's overrun of its capacity.
    """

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
    yardstick: Yardstick | None = None
    buys_capacity: bool | None = None
    decisions: DecisionChanges | None = None

    def to_dict(self) -> dict[str, Any]:
        """The evidence as the history keeps it."""
        basis = self.measured_on.to_dict()
        apart = "versions", "decisions"  # a hundred actions would not fit in a tag
        found = {k: v for k, v in asdict(self).items() if v is not None and k not in apart}
        return {"data": basis["file"]} | found | {"measured_on": basis}


@dataclass(frozen=True)
class ScoredRows:
    """One model's side. Classes are those of both models together."""

    matrix: np.ndarray
    probabilities: np.ndarray
    metrics: dict[str, float]
    losses: dict[str, np.ndarray]
    decided: Decided | None
    units: Units | None = None  # None if each row is one
    overrun: float = 0.0  # the price, per row, of exceeding the candidate's capacity


def _dearness(
    champion: ScoredRows, candidate: ScoredRows, bootstrap: Resampling
) -> tuple[bool, bool]:
    """Whether the candidate is surely dearer, and whether its capacity accounts for that.

    Keeping to a capacity always costs something, and a champion that overruns it makes a saving
    that cannot be had. So it is charged for the excess, at the candidate's price.
    """

    def is_sure(rise: np.ndarray) -> bool:
        return bool(np.quantile(bootstrap.means(rise), DOUBT) > 0)

    if "cost" not in champion.losses:
        return False, False
    if not is_sure(rise := candidate.losses["cost"] - champion.losses["cost"]):
        return False, False
    return True, not is_sure(rise - max(champion.overrun - candidate.overrun, 0.0))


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

    def score(self, model: Model, rows: Any, policies: Policies) -> ScoredRows:
        matrix, predicted, decided = policies.decide(model, rows)
        places = encode_labels(pl.Series(model.classes), self.classes)
        probabilities = np.zeros((len(predicted), len(self.classes)))
        probabilities[:, places] = predicted
        losses = {
            "log_loss": row_log_loss(probabilities, self.labels),
            "half_brier": row_half_brier(probabilities, self.labels),
        }
        metrics = measure(probabilities, self.labels, self.weights)

        def at_labels(costs: np.ndarray) -> np.ndarray:
            paid = np.zeros_like(probabilities)
            paid[:, places] = costs
            return paid[np.arange(len(paid)), self.labels]

        if decided and decided.charged is not None:
            losses["cost"] = at_labels(decided.charged)
            metrics["cost"] = float(np.average(losses["cost"], weights=self.weights))
        if decided and decided.own is not None:
            metrics["own_cost"] = float(np.average(at_labels(decided.own), weights=self.weights))
        units = Units.of(TrainingSet(model.schema, self.classes, matrix, self.labels, self.weights))
        overrun = policies.overrun(decided, self.weights) if decided else 0.0
        return ScoredRows(matrix, probabilities, metrics, losses, decided, units, overrun)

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
        is_dearer, buys_capacity = _dearness(champion, candidate, bootstrap)
        verdict: Verdict = "too few rows"
        if bootstrap.n_units >= MIN_UNITS and "auc" in champion.metrics:
            if lower > 0 and increase >= margin:
                verdict = "worse"
            elif is_biased:
                verdict = "biased"
            elif is_dearer and not buys_capacity:
                verdict = "dearer"
            elif upper < margin or not rises["log_loss"].any():
                verdict = "pass"
        decisions = None
        if champion.decided and candidate.decided:
            decisions = DecisionChanges.of(champion.decided, candidate.decided, self.weights)
        changed = decisions.changed if decisions else None
        return Comparison(
            verdict, len(self.labels), margin, increase, lower, upper,
            champion.metrics, candidate.metrics, differences, changed, rates,
            Basis(len(self.labels)), buys_capacity=buys_capacity or None, decisions=decisions,
        )  # fmt: skip
