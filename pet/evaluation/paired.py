"""Two models on the same labelled rows: is the candidate surely not much worse?"""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from pet.decisions.answers import Question
from pet.decisions.options import parse_options
from pet.evaluation.assessment import checked_weights
from pet.evaluation.metrics import measure, row_half_brier, row_log_loss
from pet.model import Model
from pet.tables.training import encode_labels, number_groups

RESAMPLES = 2000
MOST_BLOCKS = 4000
LEAST_ROWS = 30  # a bootstrap of fewer is far too sure of itself

Verdict = Literal["pass", "worse", "too few rows"]


@dataclass(frozen=True)
class Comparison:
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

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True)
class Scored:
    """One model's side. Classes are those of both models together."""

    matrix: np.ndarray
    metrics: dict[str, float]
    losses: dict[str, np.ndarray]
    actions: np.ndarray | None


@dataclass(frozen=True)
class Trial:
    classes: tuple[str, ...]
    labels: np.ndarray
    weights: np.ndarray
    units: np.ndarray  # rows that are resampled together share a number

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
        units = np.arange(len(labels)) if groups is None else number_groups(groups)
        return cls(
            classes, encode_labels(labels, classes), checked_weights(weights, len(labels)), units
        )

    def score(self, model: Model, rows: Any, costs: Any = None) -> Scored:
        asked = ("score", {}) if costs is None else ("decide", {"costs": costs})
        question = Question(model, parse_options(*asked))
        read = question.read(rows)
        results = question.answer_read(read)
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
        return Scored(read.encoded.matrix, metrics, losses, results.chosen)

    def compare(self, champion: Scored, candidate: Scored, margin: float) -> Comparison:
        # Resampling random blocks of rows gives the same spread, at a cost that does not grow.
        random, n_units = np.random.default_rng(0), int(self.units.max()) + 1
        n_blocks = min(n_units, MOST_BLOCKS)
        blocks = random.permutation(n_units)[self.units] % n_blocks
        draws = random.integers(n_blocks, size=(RESAMPLES, n_blocks))

        def totals(values: np.ndarray | float) -> np.ndarray:
            return np.bincount(blocks, self.weights * values)[draws].sum(axis=1) + 1e-300

        size, differences = totals(1.0), {}
        for name, losses in champion.losses.items():
            low, high = np.quantile(totals(candidate.losses[name] - losses) / size, [0.05, 0.95])
            differences[name] = float(low), float(high)
        # The 1e-6 nats keep two all but perfect models from differing by a large ratio.
        before, after = (totals(side.losses["log_loss"] + 1e-6) for side in (champion, candidate))
        lower, upper = np.quantile(after / before - 1, [0.05, 0.95]).tolist()
        increase = (candidate.metrics["log_loss"] + 1e-6) / (
            champion.metrics["log_loss"] + 1e-6
        ) - 1

        verdict: Verdict = "too few rows"
        if n_units >= LEAST_ROWS and "auc" in champion.metrics:
            if upper < margin:
                verdict = "pass"
            elif lower > 0 and increase >= margin:
                verdict = "worse"
        changed = None
        if champion.actions is not None:
            changed = float(np.average(champion.actions != candidate.actions, weights=self.weights))
        return Comparison(
            verdict, len(self.labels), margin, increase, lower, upper,
            champion.metrics, candidate.metrics, differences, changed,
        )  # fmt: skip
