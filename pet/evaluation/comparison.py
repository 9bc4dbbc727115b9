"""Two models on the same rows: is the candidate fit to replace the champion?"""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.special import ndtri

from pet.evaluation.missing_outcomes import MEASURED, OPEN, YOUNG, Account
from pet.evaluation.policies import Decided, DecisionChanges, Overrun, WhoseCosts
from pet.evaluation.provenance import MeasuredOn
from pet.evaluation.resampling import MIN_UNITS, SampleDesign
from pet.evaluation.verdict import judge
from pet.metrics import CLIP, log_loss, measure

RISK = 0.05  # that a one-sided bound on log-loss is wrong
DOUBT = 0.01  # the chance of a refusal by luck that the checks of bias and of cost each allow
BIAS = 0.1  # of p(1 - p), for a class of rate p: about a tenth of its odds

Ruling = Literal[
    "pass", "worse", "biased", "dearer", "over capacity", "outcomes missing", "too few rows"
]


@dataclass(frozen=True)
class ClassRates:
    """One class's observed rate, and each model's mean prediction of it."""

    name: str
    observed: float
    champion: float
    candidate: float


@dataclass(frozen=True)
class Comparison:
    """A candidate beside the champion on the same rows, and the verdict. As text, it is the
    evidence that `pet promote` prints.

    Losses and costs are over all the rows, with the champion's probabilities in place of outcomes
    that are missing. AUC, calibration error and `rates` are of the `rows` that have outcomes.
    `measured_on.coverage` accounts for the others.

    Under costs, `champion` and `candidate` have `cost`, per row by the costs that `yardstick`
    names, and `own_cost` by the version's stored policy if it has one. `buys_capacity` is true if
    the candidate is dearer, but within the price of the champion's overrun of its capacity.
    `overrun` is an action that the candidate gives to more rows than its own capacity allows.
    """

    verdict: Ruling
    rows: int
    margin: float
    increase: float  # in log-loss, relative to the champion's
    lower: float  # one-sided 95% bounds on it
    upper: float
    champion: dict[str, float]
    candidate: dict[str, float]
    differences: dict[str, tuple[float, float]]  # 90% intervals of candidate - champion
    decisions_changed: float | None
    rates: ClassRates  # of the class on which the candidate compares worst
    measured_on: MeasuredOn
    versions: tuple[int, ...] = ()  # the champion's number and the candidate's, if registered
    yardstick: WhoseCosts | None = None
    buys_capacity: bool | None = None
    decisions: DecisionChanges | None = None
    overrun: Overrun | None = None
    observed_increase: float | None = None  # on the real outcomes alone, if some are missing

    def to_dict(self) -> dict[str, Any]:
        """The evidence as the history keeps it."""
        measured_on = self.measured_on.to_dict()
        apart = "versions", "decisions"  # a hundred actions would not fit in a tag
        found = {k: v for k, v in asdict(self).items() if v is not None and k not in apart}
        return {"data": measured_on["file"]} | found | {"measured_on": measured_on}

    def __str__(self) -> str:
        from pet.report.summaries import comparison_text

        return comparison_text(self)


@dataclass(frozen=True)
class Contender:
    """One model's answers. Classes are those of both models together."""

    probabilities: np.ndarray
    decided: Decided | None = None

    @cached_property
    def losses(self) -> dict[str, np.ndarray]:
        """What each row would lose under each class, by each measure."""
        given = self.probabilities
        squares = np.vecdot(given, given)[:, None]
        losses = {
            "log_loss": -np.log(np.maximum(given, CLIP)),
            "half_brier": (squares + 1) / 2 - given,
            "cost": self.decided and self.decided.charged,
            "own_cost": self.decided and self.decided.own,
        }
        return {name: loss for name, loss in losses.items() if loss is not None}


@dataclass(frozen=True)
class HeadToHead:
    """The rows on which a champion meets a candidate. A label of -1 is a missing outcome."""

    classes: tuple[str, ...]
    labels: np.ndarray
    sample: SampleDesign
    account: Account
    champion: Contender

    @cached_property
    def due(self) -> SampleDesign:
        """The rows that are old enough to have outcomes."""
        return self.sample.weighted(self.account.standing != YOUNG)

    @cached_property
    def known(self) -> np.ndarray:
        """The weight that each row's outcome stands for."""
        return self.due.weights * self.account.stands_for

    @cached_property
    def outcomes(self) -> np.ndarray:
        return self.account.outcomes(self.labels, self.champion.probabilities)

    @cached_property
    def is_pending(self) -> np.ndarray:
        return (self.account.standing == OPEN) & (self.labels < 0)

    @cached_property
    def observed_weights(self) -> np.ndarray:
        """The weights of the real outcomes: the measured ones, or else those that there are."""
        measured = self.known * (self.account.standing == MEASURED)
        return measured if measured.any() else self.known

    def at_least(self, rise: np.ndarray, risk: float, pending: np.ndarray | None = None) -> float:
        """The least that the mean of `rise` (rows, classes) can be, however the open outcomes turn
        out, or if their rows rise by `pending`.

        A bootstrap cannot see a loss that did not occur. So the bound is also as wide as the
        error that the champion's probabilities imply.
        """
        pending = rise.min(axis=1) if pending is None else pending
        values = np.where(self.is_pending, pending, np.vecdot(self.outcomes, rise))
        chances = self.champion.probabilities
        spread = np.vecdot(chances, rise**2) - np.vecdot(chances, rise) ** 2
        shares = self.known / self.due.weights.sum()
        cases = 1 if self.sample.cases is None else self.sample.cases.clip(1)
        implied = np.sqrt(np.sum(shares**2 / cases * spread.clip(0)))
        resampled = np.quantile(self.due.resampled(values), risk)
        return float(min(resampled, self.due.mean(values) + ndtri(risk) * implied))

    def metrics(self, side: Contender) -> dict[str, float]:
        seen = np.flatnonzero(self.observed_weights)
        found = measure(side.probabilities[seen], self.labels[seen], self.observed_weights[seen])
        for name, loss in side.losses.items():
            found[name] = self.due.mean(np.vecdot(self.outcomes, loss))
        return found

    def _rates(self, candidate: Contender) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each class's observed rate, and the champion's and the candidate's mean prediction."""
        shares = self.observed_weights / self.observed_weights.sum()
        seen = np.bincount(self.labels.clip(0), shares, len(self.classes))
        return seen, shares @ self.champion.probabilities, shares @ candidate.probabilities

    def _bias(self, candidate: Contender) -> tuple[bool, ClassRates]:
        """Whether, for some class, the candidate's mean prediction is both much and surely further
        from the observed rate than the champion's."""
        seen, before, after = self._rates(candidate)
        allowed = BIAS * np.maximum(seen * (1 - seen), before * (1 - before))
        excess = (np.abs(after - seen) - np.abs(before - seen)) / (allowed + 1e-12)
        # Two classes mirror each other, so they are one test.
        judged = np.argsort(-excess) if len(seen) > 2 else np.argsort(seen)[:1]
        sample = self.sample.weighted((self.account.standing == MEASURED) & (self.labels >= 0))

        def is_sure(place: int) -> bool:
            """The champion is the nearer if the rate lies on its side of their midpoint."""
            midway = (self.champion.probabilities + candidate.probabilities)[:, place] / 2
            level = 1 - 2 * DOUBT / len(judged)
            return judge("", midway, self.labels == place, sample, level).is_off

        biased = next((c for c in judged if excess[c] >= 1 and is_sure(c)), None)
        shown = judged[0] if biased is None else biased
        figures = (float(rates[shown]) for rates in (seen, before, after))
        return biased is not None, ClassRates(self.classes[shown][:100], *figures)

    def _is_dearer(
        self, candidate: Contender, rise: np.ndarray, pending: np.ndarray | None
    ) -> bool:
        """Whether costs surely rise. By the champion's own probabilities every changed action is a
        loss, so the rise must also hold with these moved as far as its outcomes have."""
        if self.at_least(rise, DOUBT, pending) <= 0:
            return False
        seen, before, _ = self._rates(candidate)
        moved = self.champion.probabilities * (seen + 1e-12) / (before + 1e-12)
        moved = Contender(moved / moved.sum(axis=1, keepdims=True))
        return replace(self, champion=moved).at_least(rise, DOUBT, pending) > 0

    @property
    def has_enough(self) -> bool:
        """Whether the outcomes are of two classes, and of enough rows, cases or groups."""
        seen = self.known > 0
        groups = self.sample.groups
        n_units = self.due.weights[seen].sum() if groups is None else len(np.unique(groups[seen]))
        return bool(n_units >= MIN_UNITS and len(np.unique(self.labels[seen])) > 1)

    def compare(self, candidate: Contender, margin: float) -> Comparison:
        champion = self.champion
        before = self.metrics(champion)
        after = self.metrics(candidate)
        rises = {
            name: candidate.losses[name] - loss
            for name, loss in champion.losses.items()
            if name != "own_cost"
        }
        differences = {
            name: (self.at_least(rise, RISK), -self.at_least(-rise, RISK) + 0.0)
            for name, rise in rises.items()
        }
        # The 1e-6 nats keep two all but perfect models from differing by a large ratio.
        base = max(before["log_loss"], 0) + 1e-6
        lower, upper = (end / base for end in differences["log_loss"])
        is_within = upper < margin or not rises["log_loss"].any()
        is_biased, rates = self._bias(candidate)

        is_dearer = may_be_dearer = buys_capacity = False
        decisions = None
        if champion.decided and candidate.decided:
            decisions = DecisionChanges.of(champion.decided, candidate.decided, self.sample.weights)
        if "cost" in rises and champion.decided and candidate.decided:
            # A champion that overruns the capacity makes a saving that cannot be had.
            rise = rises["cost"] - max(champion.decided.excess - candidate.decided.excess, 0)
            is_dearer = self._is_dearer(candidate, rise, None)
            may_be_dearer = self._is_dearer(candidate, rise, rise.max(axis=1))
            buys_capacity = not is_dearer and self._is_dearer(candidate, rises["cost"], None)
        overrun = candidate.decided.overrun if candidate.decided else None
        rulings: dict[Ruling, bool] = {
            "worse": lower > 0 and not is_within,
            "biased": is_biased,
            "dearer": is_dearer,
            "over capacity": overrun is not None,
            "pass": is_within and not may_be_dearer,
            "outcomes missing": bool(self.is_pending.any()),
        }
        holding = (ruling for ruling, holds in rulings.items() if holds and self.has_enough)
        observed_increase = None
        if self.account.gaps:
            old, new = (
                log_loss(side.probabilities, self.labels, self.observed_weights) + 1e-6
                for side in (champion, candidate)
            )
            observed_increase = new / old - 1
        n_rows = int(np.count_nonzero(self.account.stands_for))
        return Comparison(
            verdict=next(holding, "too few rows"),
            rows=n_rows,
            margin=margin,
            increase=(after["log_loss"] - before["log_loss"]) / base,
            lower=lower,
            upper=upper,
            champion=before,
            candidate=after,
            differences=differences,
            decisions_changed=decisions.changed if decisions else None,
            rates=rates,
            measured_on=MeasuredOn(n_rows, coverage=self.account.gaps),
            buys_capacity=buys_capacity or None,
            decisions=decisions,
            overrun=overrun,
            observed_increase=observed_increase,
        )
