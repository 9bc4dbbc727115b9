"""The cheapest action under the caller's costs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pet.decisions.options import Costs, RowCost
from pet.errors import quoted
from pet.validation import by_class

Amounts = Mapping[str, np.ndarray]
TIE = 1e-12  # relative: a tie must not hang on rounding


class CostTable:
    """Each action's cost for each class, checked against a model's classes."""

    def __init__(self, classes: Sequence[str], costs: Costs) -> None:
        self.classes, self.actions = classes, list(costs)
        self.entries = [
            by_class(classes, costs[action], f"the costs of {quoted(action)}") for action in costs
        ]
        by_row = (entry for row in self.entries for entry in row if isinstance(entry, RowCost))
        self.columns = list(dict.fromkeys(entry.column for entry in by_row))

    def as_applied(self) -> dict[str, dict[str, Any]]:
        return {
            action: {
                name: entry.model_dump() if isinstance(entry, RowCost) else entry
                for name, entry in zip(self.classes, row, strict=True)
            }
            for action, row in zip(self.actions, self.entries, strict=True)
        }

    def of_action(self, action: int, amounts: Amounts, n_rows: int) -> np.ndarray:
        """(rows, classes)"""
        costs = np.empty((n_rows, len(self.classes)))
        for place, entry in enumerate(self.entries[action]):
            if isinstance(entry, RowCost):
                costs[:, place] = amounts[entry.column] * entry.times + entry.plus
            else:
                costs[:, place] = entry
        return costs

    def expected(self, probabilities: np.ndarray, amounts: Amounts) -> np.ndarray:
        """(rows, actions)"""
        expected = np.empty((len(probabilities), len(self.actions)))
        for action in range(len(self.actions)):
            costs = self.of_action(action, amounts, len(probabilities))
            expected[:, action] = np.einsum("ij,ij->i", costs, probabilities)
        return expected

    def of_chosen(self, chosen: np.ndarray, amounts: Amounts) -> np.ndarray:
        """(rows, classes): the costs of each row's own action."""
        costs = np.empty((len(chosen), len(self.classes)))
        for action in np.unique(chosen):
            costs[chosen == action] = self.of_action(action, amounts, len(chosen))[chosen == action]
        return costs

    def holds_across(
        self,
        chosen: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
        amounts: Amounts,
        prices: np.ndarray | None = None,
    ) -> np.ndarray:
        """Whether no rival is cheaper for any probabilities between `low` and `high`. A rival does
        best when the spare probability goes first to the classes where it saves most.
        `prices`, (rows, actions), are added to the costs."""
        own, holds = self.of_chosen(chosen, amounts), np.ones(len(chosen), np.bool_)
        spare = 1 - low.sum(axis=1, keepdims=True)
        for rival in range(len(self.actions)):
            saving = own - self.of_action(rival, amounts, len(chosen))
            if prices is not None:
                saving += np.take_along_axis(prices, chosen[:, None], axis=1) - prices[:, [rival]]
            order = np.argsort(-saving, axis=1)
            room = np.take_along_axis(high - low, order, axis=1)
            added = np.clip(spare - (room.cumsum(axis=1) - room), 0, room)
            most = (saving * low + np.take_along_axis(saving, order, axis=1) * added).sum(axis=1)
            holds &= most <= TIE * np.abs(saving).max(axis=1)
        return holds


def cheapest(expected: np.ndarray) -> np.ndarray:
    """A tie goes to the action listed first."""
    least = expected.min(axis=1, keepdims=True)
    return np.argmax(expected <= least + TIE * np.abs(least), axis=1)
