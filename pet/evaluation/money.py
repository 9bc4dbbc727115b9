"""What a model's decisions cost on labelled rows, beside treating every row alike."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from pet.decisions.costs import Amounts, CostTable
from pet.errors import quoted
from pet.evaluation.resampling import MIN_UNITS, Resampling
from pet.scoring.model import Model
from pet.scoring.options import parse_options
from pet.scoring.query import Query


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
            span = f" (90% interval {ends[0]:,.4f} to {ends[1]:,.4f})"
        assumed = f" That holds if it is right about {self.assumed_rows:,} rows with no outcome."
        return (
            f"Under {'its stored policy' if self.is_stored else 'the given costs'}, the decisions "
            f"{_per_row(self.cost)}, where the model expected them to "
            f"{_per_row(self.expected_cost)}. The best single action, {quoted(self.best_action)}, "
            f"would {_per_row(self.best_action_cost)}, so the model "
            f"{'saves' if self.saving >= 0 else 'loses'} {abs(self.saving):,.4f} a row{span}."
            f"{assumed if self.assumed_rows else ''}"
        )


def _per_row(cost: float) -> str:
    return f"{'gain' if cost < 0 else 'cost'} {abs(cost):,.4f} a row"


def count_money(
    costs: CostTable,
    amounts: Amounts,
    chosen: np.ndarray,
    probabilities: np.ndarray,
    outcomes: np.ndarray,
    weights: np.ndarray,
    bootstrap: Resampling,
    is_stored: bool = False,
    capped: Collection[str] = (),
) -> Money:
    """Charge each row's `chosen` action, a place in the actions of `costs`, under its `outcomes`.
    A `capped` action cannot be given to every row, so it is never the best single one."""

    def mean(values: np.ndarray) -> float:
        return float(np.average(values, weights=weights))

    def interval(values: np.ndarray) -> tuple[float, float] | None:
        return bootstrap.interval(values) if bootstrap.n_units >= MIN_UNITS else None

    def under(costs: np.ndarray, chances: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", costs, chances)

    def always(action: str) -> np.ndarray:
        return under(costs.of_action(costs.actions.index(action), amounts, len(chosen)), outcomes)

    own = costs.of_chosen(chosen, amounts)
    paid = under(own, outcomes)
    single = {action: mean(always(action)) for action in costs.actions}
    best = min(single, key=lambda action: (action in capped, single[action]))
    saved = always(best) - paid
    return Money(
        cost=mean(paid),
        cost_interval=interval(paid),
        expected_cost=mean(under(own, probabilities)),
        best_action=best,
        best_action_cost=single[best],
        saving=mean(saved),
        saving_interval=interval(saved),
        single_actions=single,
        actions={action: mean(chosen == place) for place, action in enumerate(costs.actions)},
        costs=costs.as_applied(),
        is_stored=is_stored,
    )


def policy_query(model: Model, costs: Any = None) -> Query | None:
    """The query that decides by `costs`, or else by the stored policy; None with neither."""
    if costs is None and model.policy is None:
        return None
    return Query(model, parse_options("decide", {} if costs is None else {"costs": costs}))
