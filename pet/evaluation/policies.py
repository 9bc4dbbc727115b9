"""Two models' decisions on the same rows: each by its own policy, both charged by common costs."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from pet.decisions.costs import CostTable
from pet.decisions.policy import Policy, policy_of
from pet.errors import PetError, listed
from pet.evaluation.money import RowActions, policy_query
from pet.evaluation.verdict import Verdict
from pet.scoring.model import Model
from pet.scoring.options import parse_options
from pet.scoring.pricing import TOLERANCE, make_policy
from pet.scoring.query import EncodedRows, Query
from pet.sources.blocks import Blocks, by_block
from pet.statistics import drawn_evenly, effective_rows

WhoseCosts = Literal["given", "candidate", "champion"]
WHOSE_COSTS = {
    "given": "the given costs",
    "candidate": "the candidate's costs",
    "champion": "the champion's costs",
}


@dataclass(frozen=True)
class ActionChange:
    """The rows that go from one action to another."""

    champion: str
    candidate: str
    rows: int
    share: float


@dataclass(frozen=True)
class DecisionChanges:
    """How the decisions would differ.

    `champion` and `candidate` have each action's share, `changed` is the share of rows whose action
    differs, and `changes` lists them, the commonest first.
    """

    rows: int
    changed: float
    champion: dict[str, float]
    candidate: dict[str, float]
    changes: list[ActionChange]

    @classmethod
    def of(cls, before: "Decided", after: "Decided", weights: np.ndarray) -> "DecisionChanges":
        pairs = before.chosen, after.chosen
        counts = np.zeros((len(before.actions), len(after.actions)), int)
        shares = np.zeros(counts.shape)
        np.add.at(counts, pairs, 1)
        np.add.at(shares, pairs, weights)
        shares /= weights.sum()
        changes = [
            ActionChange(
                before.actions[a], after.actions[b], int(counts[a, b]), float(shares[a, b])
            )
            for a, b in np.argwhere(counts)
            if before.actions[a] != after.actions[b]
        ]
        return cls(
            len(weights),
            float(sum(change.share for change in changes)),
            dict(zip(before.actions, shares.sum(axis=1).tolist(), strict=True)),
            dict(zip(after.actions, shares.sum(axis=0).tolist(), strict=True)),
            sorted(changes, key=lambda change: -change.share),
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        from pet.report.summaries import changes_text

        return changes_text(self)


@dataclass(frozen=True)
class Overrun:
    """An action that goes to a larger share of the rows than its capacity."""

    action: str
    share: float
    capacity: float


@dataclass(frozen=True)
class Decided:
    """One model's actions, and what they would cost under each class: (rows, classes)."""

    actions: list[str]
    chosen: np.ndarray
    charged: np.ndarray | None = None  # by the common costs
    own: np.ndarray | None = None  # by its stored policy, if it has one
    excess: float = 0.0  # the price, per row, of what it uses beyond the candidate's capacity
    overrun: Overrun | None = None  # of its own capacity

    @property
    def names(self) -> pl.Series:
        return pl.Series(self.actions).gather(self.chosen)


def _overrun(policy: Policy, shares: dict[str, float], n_rows: float) -> Overrun | None:
    """An action that is clearly past its capacity, allowing for the error of its price."""
    size = 1 / (1 / n_rows + 1 / max(policy.priced_on, 1))
    for action, most in policy.capacity.items():
        allowed = max(most, policy.shares[action]) + min(most / 10, TOLERANCE)
        if Verdict.of(action, allowed, shares[action], size).direction == "too low":
            return Overrun(action[:100], shares[action], most)
    return None


def _costs(model: Model, given: Any = None) -> CostTable | None:
    query = policy_query(model, given)
    return query.costs if query else None


class Policies:
    """How a champion and a candidate decide, and whose costs judge them both.

    The `common_costs` are `costs` if given, and else the candidate's stored costs, or else the
    champion's. Each model's own costs would not do: writing down lower ones would win. A model
    with no policy decides by them, as it does for a caller who sends those costs.
    """

    def __init__(self, champion: Model, candidate: Model, costs: Any = None) -> None:
        stored: dict[WhoseCosts, CostTable | None] = {
            "champion": _costs(champion),
            "candidate": _costs(candidate),
        }
        actions = dict.fromkeys(name for own in stored.values() if own for name in own.actions)
        offers = stored
        if costs is not None:
            offers = {"given": _costs(candidate, costs)}
        offered = {whose: own for whose, own in reversed(offers.items()) if own}
        fitting = [whose for whose, own in offered.items() if actions.keys() <= set(own.actions)]
        self.whose_costs = fitting[0] if fitting else None
        self.unpriced = None if fitting or not offered else list(actions)
        if self.unpriced and costs is not None:
            self.check()
        self.common_costs = offered[self.whose_costs].as_applied() if self.whose_costs else None
        self.limiting = policy_of(candidate) if self.whose_costs == "candidate" else None

    def check(self) -> None:
        """Raise if the models decide, and no costs can charge them both."""
        if self.unpriced:
            raise PetError(
                "both versions must be charged by the same costs: give --costs with all of the "
                f"actions {listed(self.unpriced)}"
            )

    def query(self, model: Model) -> Query:
        """The query by which a model decides or, with no costs at all, scores."""
        deciding = policy_query(model, None if model.policy else self.common_costs)
        return deciding or Query(model, parse_options("score", {}))

    def columns(self, model: Model) -> dict[str, Any]:
        """The columns that deciding and charging read."""
        charging = policy_query(model, self.common_costs)
        return self.query(model).columns | (charging.columns if charging else {})

    def decide(
        self, model: Model, rows: Any, probabilities: np.ndarray, weights: np.ndarray
    ) -> Decided | None:
        """A model's decisions on these probabilities; None without any costs."""
        query = self.query(model)
        if (taken := RowActions.of(query, rows, probabilities)) is None:
            return None
        actions = taken.costs.actions
        shares = taken.shares(weights)
        decided = Decided(actions, taken.chosen)
        if query.policy:
            overrun = _overrun(query.policy, shares, effective_rows(weights))
            decided = replace(decided, own=taken.paid, overrun=overrun)
        if self.common_costs:
            common = RowActions.of(policy_query(model, self.common_costs), rows, probabilities)
            assert common
            places = np.array([common.costs.actions.index(name) for name in actions])
            decided = replace(decided, charged=replace(common, chosen=places[taken.chosen]).paid)
        if limiting := self.limiting:
            excess = sum(
                limiting.prices[action] * max(shares.get(action, 0.0) - most, 0.0)
                for action, most in limiting.capacity.items()
            )
            decided = replace(decided, excess=excess)
        return decided


def stored_actions(model: Model, rows: pl.DataFrame | Blocks) -> pl.Series | None:
    """The actions of the model's policy, if it has one and the rows have all that it reads."""
    if (query := policy_query(model)) is None:
        return None

    def actions(block: pl.DataFrame, _: slice) -> pl.Series | None:
        if not query.columns.keys() <= set(block.columns):
            return None
        read = query.read(block)
        return None if read.encoded.faults else pl.Series(query.answer_read(read).actions)

    parts = list(by_block(rows, actions, "Deciding"))
    return None if any(part is None for part in parts) else pl.concat(parts)


def repriced(model: Model, scorer: Model, rows: Blocks, weights: np.ndarray) -> Model:
    """The model with any capacity priced anew, by the probabilities that `scorer` gives `rows`."""
    policy = policy_of(model)
    if policy is None or not policy.capacity:
        return model
    options = {"costs": policy.model_dump()["costs"], "capacity": policy.capacity}
    query = Query(scorer, parse_options("decide", options))

    def read(block: pl.DataFrame, _: slice) -> EncodedRows:
        found = query.read(block)
        found.encoded.raise_first_fault()
        return found

    drawn = rows.take(drawn_evenly(weights, len(weights)))
    return replace(model, policy=make_policy(query, by_block(drawn, read, "Pricing")))
