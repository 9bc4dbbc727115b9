"""Applying a policy: the first rule that holds decides a row, and otherwise the costs do.

A price is added to an action's expected cost when choosing, and is no part of the money reported.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pet.compiled import U, inlined, kernel
from pet.decisions.checking import rulebook_of
from pet.decisions.costs import Amounts, CostTable, cheapest
from pet.decisions.policy import Rule, once_a_model, policy_of
from pet.decisions.rules import Rulebook
from pet.decisions.scale import Scale
from pet.explanations.evidence import Evidence
from pet.model.storage import StoredModel
from pet.tables.schema import ColumnNames, Feature, Schema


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
    """Each row's action and rule, with the (rows, actions) that led to it."""

    chosen: np.ndarray  # -1 for a row that lacks an amount that its costs need
    expected: np.ndarray
    prices: np.ndarray | None
    rules: np.ndarray | None  # -1 where the costs decide


@dataclass(frozen=True)
class Decider:
    """Costs, prices and rules, ready to choose actions. Every policy is applied by one of these."""

    costs: CostTable
    prices: dict[str, float] = field(default_factory=dict)
    tie_width: float = 0.0
    rulebook: Rulebook | None = None

    @staticmethod
    @once_a_model
    def of(model: StoredModel) -> "Decider | None":
        """That of the model's stored policy, if it has actions."""
        policy = policy_of(model)
        if policy is None or not policy.actions:
            return None
        rulebook = rulebook_of(policy, model.schema, model.classes)
        return Decider(policy.cost_table(model.classes), policy.prices, policy.tie_width, rulebook)

    def holds_across(
        self,
        choice: Choice,
        given: np.ndarray,
        evidence: Evidence,
        matrix: np.ndarray,
        amounts: Amounts,
    ) -> np.ndarray:
        """Whether each row's action is the same for any probabilities in its plausible range."""
        ends = evidence.low, evidence.high
        by_costs = self.costs.holds_across(choice.chosen, *ends, amounts, choice.prices)
        if self.rulebook is None:
            return by_costs
        holds = np.ones(len(by_costs), np.bool_)
        for probabilities in self.rulebook.probes(given, *ends):
            chosen = choice.chosen.copy()
            rules = self.rulebook.overrule(chosen, probabilities, matrix, amounts)
            holds &= np.where(rules < 0, by_costs, chosen == choice.chosen)
        return holds

    def columns(self, schema: Schema) -> dict[str, Feature]:
        """The readers of the columns that `apply` takes as `amounts`."""
        costed = {name: schema.column(name, "numeric") for name in self.costs.columns}
        return costed | (self.rulebook.columns if self.rulebook else {})

    def apply(
        self,
        probabilities: np.ndarray,
        matrix: np.ndarray,
        amounts: Amounts,
        marks: np.ndarray | None = None,
    ) -> Choice:
        """`marks` are the scale's for these probabilities, if they are at hand."""
        expected = self.costs.expected(probabilities, amounts)
        added = None
        if self.prices:
            added = surcharges(self.costs.actions, self.prices, self.tie_width, matrix)
        chosen = cheapest(expected if added is None else expected + added)
        rules = None
        if self.rulebook:
            rules = self.rulebook.overrule(chosen, probabilities, matrix, amounts, marks)
        return Choice(chosen, expected, added, rules)


def deciding_columns(model: StoredModel) -> dict[str, Feature]:
    """The readers of the columns that the stored policy's costs and rules need, features apart."""
    decider = Decider.of(model)
    readers = decider.columns(model.schema) if decider else {}
    features = ColumnNames(model.schema.names)
    return {name: reader for name, reader in readers.items() if not features.candidates(name)}


def warm_decisions(model: StoredModel) -> None:
    """Run each kernel that decides, so that no request waits for one."""
    costs = CostTable(model.classes, {"wait": dict.fromkeys(model.classes, 0.0)})
    scale = Scale(model.classes[0], 0, None, {"any": 1.0})
    rulebook = Rulebook([Rule(name="all", when=[], action="wait")], model.schema, costs, scale)
    decider = Decider(costs, {"wait": 0.0}, rulebook=rulebook)
    decider.apply(np.array([model.frequencies]), np.zeros((1, 1)), {})
