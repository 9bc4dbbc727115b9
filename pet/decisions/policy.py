"""A stored policy: the costs that a version decides by, and the prices that hold it to a capacity.

A price is added to an action's expected cost when choosing, and is no part of the money reported.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from pet.compiled import U, inlined, kernel
from pet.decisions.costs import Amounts, Costs, CostTable, RowCost, cheapest
from pet.errors import PetError, quoted
from pet.model.storage import StoredModel
from pet.validation import Amount, Checked, validated

Share = Annotated[float, Field(ge=0, le=1)]


class Policy(Checked):
    """What `Model.policy` holds."""

    costs: Costs
    capacity: dict[str, Share] = Field(default={})
    """The most that each action may get."""
    prices: dict[str, Amount] = Field(default={})
    """What is added to each capped action's cost when choosing."""
    tie_width: Amount = 0.0
    """The most that a row's tie-breaker adds to a price."""
    priced_on: NonNegativeInt = 0
    """How many rows set the prices."""
    shares: dict[str, Share] = Field(default={})
    """What each action got of those rows."""

    @model_validator(mode="after")
    def _prices_fit(self) -> Self:
        capped = self.capacity.keys()
        if not (capped == self.prices.keys() == self.shares.keys() and capped <= self.costs.keys()):
            raise ValueError("each capped action needs costs, a price and a share")
        if capped and not self.priced_on:
            raise ValueError("prices need the number of rows that set them")
        return self

    def to_json(self) -> dict[str, Any]:
        stored = self.model_dump(exclude_defaults=True)
        # A tie goes to the first action, and a checksum does not see the order of keys.
        return stored | {"actions": list(self.costs)}


def policy_of(model: StoredModel) -> Policy | None:
    """The model's stored policy, checked."""
    if model.policy is None:
        return None
    stored = dict(model.policy)
    try:
        order = stored.pop("actions", None)
        policy = validated(Policy, stored)
        if order is not None:
            if sorted(order) != sorted(policy.costs):
                raise PetError("its actions are not those of its costs")
            policy = policy.model_copy(update={"costs": {a: policy.costs[a] for a in order}})
        CostTable(model.classes, policy.costs)
    except PetError as error:
        raise PetError(f"the stored policy is not valid: {error}") from None
    return policy


@inlined
def _mixed(bits: np.uint64) -> np.uint64:
    """SplitMix64's finaliser. Stored prices depend on it, so it must never change."""
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)


@kernel
def _add_prices(
    matrix: np.ndarray, prices: np.ndarray, tie_width: float, added: np.ndarray
) -> None:
    """An action without a price has NaN."""
    for row in range(matrix.shape[1]):
        hashed = U(0)
        for feature in range(len(matrix)):
            value = matrix[feature, row]
            bits = np.float64(np.inf if np.isnan(value) else value + 0.0).view(np.uint64)
            hashed = _mixed(hashed + bits + U(1))
        for place, price in enumerate(prices):
            tie_breaker = _mixed(hashed + U(place + 1)) / 2.0**64
            added[row, place] = 0.0 if np.isnan(price) else price + tie_width * tie_breaker


def surcharges(
    actions: Sequence[str], prices: Mapping[str, float], tie_width: float, matrix: np.ndarray
) -> np.ndarray:
    """(rows, actions): each price, with the row's tie-breaker. A price alone would move all the
    rows of one probability together. The tie-breaker is a hash of the features, so a row always
    draws the same."""
    added = np.empty((matrix.shape[1], len(actions)))
    in_order = np.array([prices.get(action, np.nan) for action in actions], np.float64)
    _add_prices(np.ascontiguousarray(matrix, np.float64), in_order, float(tie_width), added)
    return added


class Choice(NamedTuple):
    """Each row's action, with the (rows, actions) that led to it."""

    chosen: np.ndarray  # -1 for a row that lacks an amount that its costs need
    expected: np.ndarray
    prices: np.ndarray | None


@dataclass(frozen=True)
class Decider:
    """Costs and prices, ready to choose actions. Every policy is applied by one of these."""

    costs: CostTable
    prices: dict[str, float] = field(default_factory=dict)
    tie_width: float = 0.0

    @classmethod
    def of(cls, model: StoredModel) -> "Decider | None":
        """That of the model's stored policy, if it has one."""
        policy = policy_of(model)
        if policy is None:
            return None
        return cls(CostTable(model.classes, policy.costs), policy.prices, policy.tie_width)

    def apply(self, probabilities: np.ndarray, matrix: np.ndarray, amounts: Amounts) -> Choice:
        expected = self.costs.expected(probabilities, amounts)
        if not self.prices:
            return Choice(cheapest(expected), expected, None)
        added = surcharges(self.costs.actions, self.prices, self.tie_width, matrix)
        return Choice(cheapest(expected + added), expected, added)


def warm_decisions(model: StoredModel) -> None:
    """Run each kernel that decides, so that no request waits for one."""
    costs = CostTable(model.classes, {"wait": dict.fromkeys(model.classes, 0.0)})
    Decider(costs, {"wait": 0.0}).apply(np.array([model.frequencies]), np.zeros((1, 1)), {})


def _cost_in_words(cost: float | RowCost) -> str:
    if not isinstance(cost, RowCost):
        return f"{cost:,.10g}"
    plus = f" {'plus' if cost.plus > 0 else 'minus'} {abs(cost.plus):,.10g}" if cost.plus else ""
    return f"{cost.times:,.10g} times {quoted(cost.column)}{plus}"


def describe_policy(model: StoredModel) -> list[str]:
    """The stored policy in sentences; none if there is no policy."""
    if (policy := policy_of(model)) is None:
        return []
    sentences = [
        f"The action {quoted(action)} costs "
        + ", ".join(f"{_cost_in_words(cost)} for {quoted(name)}" for name, cost in costs.items())
        + "."
        for action, costs in policy.costs.items()
    ]
    for action, most in policy.capacity.items():
        share = policy.shares[action]
        price = policy.prices[action]
        rows = policy.priced_on
        how = f"a price of {price:,.6g}, which is not counted as money" if price else "no price"
        margin = 196 * (share * (1 - share) / rows) ** 0.5
        sentences.append(
            f"The action {quoted(action)} is held to {100 * most:.6g}% of rows with {how}. It got "
            f"{share:.1%} of the {rows:,} rows that it was set on; expect that on rows like them, "
            f"give or take {margin:.1f} points."
        )
    return sentences
