"""Two models' decisions on the same rows: each by its own policy, both charged by common costs."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from pet.decisions.costs import CostTable
from pet.decisions.policy import Policy, policy_of
from pet.decisions.scale import Scale
from pet.errors import PetError, listed
from pet.evaluation.money import RowActions, policy_query
from pet.evaluation.verdict import Verdict
from pet.scoring.model import Model
from pet.scoring.options import parse_options
from pet.scoring.pricing import TOLERANCE, priced
from pet.scoring.query import EncodedRows, Query
from pet.sources.blocks import Blocks, by_block
from pet.statistics import drawn_evenly, effective_rows

WhoseCosts = Literal["given", "candidate", "champion"]
WHOSE_COSTS = {
    "given": "the given costs",
    "candidate": "the candidate's costs",
    "champion": "the champion's costs",
}


NONE = "(none)"  # the action or the grade that a version without any gives


@dataclass(frozen=True)
class ActionChange:
    """The rows that go from one action to another, or from one grade to another."""

    champion: str
    candidate: str
    rows: int
    share: float


@dataclass(frozen=True)
class RuleCount:
    """The rows that a rule takes under each version; None where the version lacks it."""

    name: str
    action: str
    champion: int | None
    candidate: int | None


class Labels(NamedTuple):
    """Each row's place among some names."""

    names: Sequence[str]
    places: np.ndarray

    def shares(self, weights: np.ndarray) -> dict[str, float]:
        shares = np.bincount(self.places, weights, len(self.names)) / weights.sum()
        return {n: share for n, share in zip(self.names, shares.tolist(), strict=True) if n != NONE}


def _moves(before: Labels, after: Labels, weights: np.ndarray) -> list[ActionChange]:
    """The pairs of labels that some rows have, in the order of their names."""
    shape = len(before.names), len(after.names)
    pairs = np.ravel_multi_index((before.places, after.places), shape)
    counts = np.bincount(pairs)
    shares = np.bincount(pairs, weights) / weights.sum()
    return [
        ActionChange(
            before.names[pair // shape[1]],
            after.names[pair % shape[1]],
            int(counts[pair]),
            float(shares[pair]),
        )
        for pair in np.flatnonzero(counts).tolist()
    ]


@dataclass(frozen=True)
class DecisionChanges:
    """How the decisions would differ.

    `champion` and `candidate` have each action's share, `changed` is the share of rows whose action
    differs, and `changes` lists them, the commonest first. `rules` count the rows that each rule
    takes, and `grades` those with each pair of grades, the same or not.
    """

    rows: int
    changed: float
    champion: dict[str, float]
    candidate: dict[str, float]
    changes: list[ActionChange]
    rules: list[RuleCount] = field(default_factory=list)
    grades: list[ActionChange] = field(default_factory=list)

    @classmethod
    def of(cls, before: "Decided", after: "Decided", weights: np.ndarray) -> "DecisionChanges":
        moves = _moves(before.actions, after.actions, weights)
        changes = [move for move in moves if move.champion != move.candidate]
        grades = _moves(before.grades, after.grades, weights)
        return cls(
            len(weights),
            float(sum(change.share for change in changes)),
            before.actions.shares(weights),
            after.actions.shares(weights),
            sorted(changes, key=lambda change: -change.share),
            [
                RuleCount(*rule, before.rules.get(rule), after.rules.get(rule))
                for rule in after.rules | before.rules
            ],
            [move for move in grades if (move.champion, move.candidate) != (NONE, NONE)],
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
    """One model's actions and grades, and what the actions would cost: (rows, classes)."""

    actions: Labels
    grades: Labels
    rules: dict[tuple[str, str], int] = field(default_factory=dict)  # rows, by name and action
    charged: np.ndarray | None = None  # by the common costs
    own: np.ndarray | None = None  # by its stored policy, if it has one
    excess: float = 0.0  # the price, per row, of what it uses beyond the candidate's capacity
    overrun: Overrun | None = None  # of its own capacity

    @property
    def names(self) -> pl.Series | None:
        names, places = self.actions
        return None if NONE in names else pl.Series(names).gather(places)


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
        offered = {whose: own for whose, own in reversed(offers.items()) if own and own.is_money}
        fitting = [whose for whose, own in offered.items() if actions.keys() <= set(own.actions)]
        self.whose_costs = fitting[0] if fitting else None
        self.unpriced = None if fitting or not offered else list(actions)
        if self.unpriced and costs is not None:
            self.check()
        self.common_costs = offered[self.whose_costs].as_applied() if self.whose_costs else None
        self.has_policies = any([self.common_costs, champion.policy, candidate.policy])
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
        deciding = policy_query(model) or policy_query(model, self.common_costs)
        return deciding or Query(model, parse_options("score", {}))

    def columns(self, model: Model) -> dict[str, Any]:
        """The columns that deciding and charging read."""
        charging = policy_query(model, self.common_costs)
        return self.query(model).columns | (charging.columns if charging else {})

    def decide(
        self, model: Model, rows: Any, probabilities: np.ndarray, weights: np.ndarray
    ) -> Decided | None:
        """A model's decisions on these probabilities; None without any costs or policies."""
        if not self.has_policies:
            return None
        none = Labels([NONE], np.zeros(len(weights), np.int64))
        scale = Scale.of(model)
        grades = (
            Labels(scale.names, scale.grade_of(probabilities)) if scale and scale.names else none
        )
        query = self.query(model)
        if (taken := RowActions.of(query, rows, probabilities)) is None:
            return Decided(none, grades)
        actions = taken.costs.actions
        shares = taken.shares(weights)
        decided = Decided(Labels(actions, taken.chosen), grades)
        if query.policy and taken.rules is not None:
            rules = [(rule.name, rule.action) for rule in query.policy.rules]
            counts = np.bincount(taken.rules + 1, minlength=len(rules) + 1)[1:]
            decided = replace(decided, rules=dict(zip(rules, counts.tolist(), strict=True)))
        if query.policy and taken.costs.is_money:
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
    drawn = rows.take(drawn_evenly(weights, len(weights)))

    def read(query: Query) -> Iterator[EncodedRows]:
        def of_block(block: pl.DataFrame, _: slice) -> EncodedRows:
            found = query.read(block)
            found.encoded.raise_first_fault()
            return found

        return by_block(drawn, of_block, "Pricing")

    return replace(model, policy=priced(scorer, policy, read))
