"""What a model's decisions cost on labelled rows, beside treating every row alike."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl

from pet.decisions.costs import Amounts, CostTable
from pet.decisions.decider import Decider
from pet.decisions.policy import Policy
from pet.errors import quoted
from pet.evaluation.resampling import SampleDesign
from pet.scoring.model import Model
from pet.scoring.options import parse_options
from pet.scoring.query import Query
from pet.sources.blocks import by_block


@dataclass(frozen=True)
class Money:
    """Costs per row, in the units of `costs`; a gain is negative. As text, it is a sentence or two.

    `cost` is what the decisions came to, and `expected_cost` what the model said they would.
    `single_actions` has the cost of giving every row one action; the cheapest is `best_action`, at
    `best_action_cost`, and `saving` is that less `cost`. Intervals are at 90%, and None below 30
    rows or groups. `actions` has each action's share. A policy's prices steer, and are not charged.
    In `assumed_rows` rows, the model's probabilities stand for outcomes that could not be seen.
    """

    cost: float
    cost_interval: tuple[float, float] | None
    expected_cost: float
    best_action: str
    best_action_cost: float
    saving: float
    saving_interval: tuple[float, float] | None
    single_actions: dict[str, float]
    actions: dict[str, float]
    costs: dict[str, dict[str, Any]]
    is_stored: bool  # the costs are those of the model's own policy
    assumed_rows: int = 0

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"sentence": str(self)}

    def __str__(self) -> str:
        span = ""
        if self.saving_interval:
            ends = sorted(end if self.saving >= 0 else -end for end in self.saving_interval)
            span = f" (90% interval {amount_text(ends[0])} to {amount_text(ends[1])})"
        gain = f"{'saves' if self.saving >= 0 else 'loses'} {amount_text(abs(self.saving))}"
        said = (
            f"Under {'its stored policy' if self.is_stored else 'the given costs'}, the decisions "
            f"{_per_row(self.cost)}, where the model expected them to "
            f"{_per_row(self.expected_cost)}. The best single action, {quoted(self.best_action)}, "
            f"would {_per_row(self.best_action_cost)}, so the model {gain} a row{span}."
        )
        for action, cost in self.single_actions.items():
            if cost < self.best_action_cost:
                said += (
                    f" Giving every row {quoted(action)} would {_per_row(cost)}, "
                    "but its capacity does not allow that."
                )
        if self.assumed_rows:
            said += f" That holds if it is right about {self.assumed_rows:,} rows with no outcome."
        return said


def amount_text(value: float) -> str:
    """An amount of money in cents, or to three figures if it is below 1."""
    if abs(value) >= 1 or not value:
        return f"{value:,.2f}"
    return np.format_float_positional(value, 3, fractional=False, trim="-")


def _per_row(cost: float) -> str:
    return f"{'gain' if cost < 0 else 'cost'} {amount_text(abs(cost))} a row"


@dataclass(frozen=True)
class RowActions:
    """Each row's action, as a place in those of `costs`; -1 if it lacks an amount they need."""

    costs: CostTable
    amounts: Amounts
    chosen: np.ndarray
    rules: np.ndarray | None = None  # the place of the rule that decided each row, or -1

    @classmethod
    def by(
        cls, decider: Decider, probabilities: np.ndarray, matrix: np.ndarray, amounts: Amounts
    ) -> "RowActions":
        """A row gets no action if a request with it would be refused: if an amount is NaN, or a
        column of the rules is infinite."""
        choice = decider.apply(probabilities, matrix, amounts)
        choice.chosen[np.isnan(choice.expected).any(axis=1)] = -1
        for values in amounts.values():
            choice.chosen[np.isinf(values)] = -1
        return cls(decider.costs, amounts, choice.chosen, choice.rules)

    @classmethod
    def of(cls, query: Query | None, rows: Any, probabilities: np.ndarray) -> "RowActions | None":
        """A query's actions for rows with these probabilities; None unless it decides."""
        if not (query and (decider := query.decider)):
            return None

        def decided(block: Any, at: slice) -> "RowActions":
            read = query.read(block)
            read.encoded.raise_first_fault()
            return cls.by(decider, probabilities[at], read.encoded.matrix, read.amounts)

        return cls.joined(list(by_block(rows, decided, "Deciding")))

    @classmethod
    def joined(cls, parts: list["RowActions"]) -> "RowActions":
        """Those of consecutive blocks of rows, as one."""
        first = parts[0]
        amounts = {name: np.concatenate([p.amounts[name] for p in parts]) for name in first.amounts}
        chosen = np.concatenate([part.chosen for part in parts])
        rules = [part.rules for part in parts if part.rules is not None]
        return cls(first.costs, amounts, chosen, np.concatenate(rules) if rules else None)

    @property
    def names(self) -> pl.Series:
        return pl.Series([*self.costs.actions, None]).gather(self.chosen)

    @property
    def paid(self) -> np.ndarray:
        """(rows, classes): what each row's action costs; NaN without one."""
        costs = self.costs.of_chosen(self.chosen.clip(0), self.amounts)
        return np.where(self.chosen[:, None] < 0, np.nan, costs)

    def shares(self, weights: np.ndarray) -> dict[str, float]:
        """Each action's share of the rows that were given one; empty if none was."""
        actions = self.costs.actions
        sizes = np.bincount(self.chosen + 1, weights, len(actions) + 1)[1:]
        return (
            dict(zip(actions, (sizes / sizes.sum()).tolist(), strict=True)) if sizes.any() else {}
        )


def count_money(
    taken: RowActions,
    probabilities: np.ndarray,
    outcomes: np.ndarray,
    sample: SampleDesign,
    policy: Policy | None,
) -> Money:
    """Charge each row's action under its `outcomes`. An action that the stored `policy` caps
    cannot be given to every row, so it is never the best single one."""
    costs = taken.costs

    def always(action: str) -> np.ndarray:
        alike = costs.of_action(costs.actions.index(action), taken.amounts, len(outcomes))
        return np.vecdot(alike, outcomes)

    paid = np.vecdot(taken.paid, outcomes)
    single = {action: sample.mean(always(action)) for action in costs.actions}
    capped = policy.capacity if policy else {}
    best = min(single, key=lambda action: (action in capped, single[action]))
    saved = always(best) - paid
    return Money(
        cost=sample.mean(paid),
        cost_interval=sample.interval(paid),
        expected_cost=sample.mean(np.vecdot(taken.paid, probabilities)),
        best_action=best,
        best_action_cost=single[best],
        saving=sample.mean(saved),
        saving_interval=sample.interval(saved),
        single_actions=single,
        actions=taken.shares(sample.weights),
        costs=costs.as_applied(),
        is_stored=policy is not None,
    )


def policy_query(model: Model, costs: Any = None) -> Query | None:
    """The query that decides by `costs`, or else by the stored policy; None with neither."""
    if costs is None and Decider.of(model) is None:
        return None
    return Query(model, parse_options("decide", {} if costs is None else {"costs": costs}))
