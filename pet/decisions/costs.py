"""The cheapest action under the caller's costs."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Discriminator, Field, Tag

from pet.compiled import kernel
from pet.errors import quoted
from pet.validation import Checked, ClassName, Number, by_class

Amounts = Mapping[str, np.ndarray]
TIE = 1e-12  # relative: a tie must not hang on rounding
MAX_ACTIONS = 100
_NO_AMOUNTS = np.empty((0, 0))


class RowCost(Checked):
    """A cost that depends on the row: `times` its value in `column`, `plus` a constant."""

    column: str
    times: Number = 1.0
    plus: Number = 0.0


def _kind_of_cost(entry: Any) -> str:
    return "by row" if isinstance(entry, Mapping | RowCost) else "number"


Cost = Annotated[
    Annotated[Number, Tag("number")] | Annotated[RowCost, Tag("by row")],
    Discriminator(_kind_of_cost),
]
Costs = Annotated[
    dict[Annotated[str, Field(min_length=1, max_length=100)], dict[ClassName, Cost]],
    Field(min_length=1, max_length=MAX_ACTIONS),
]


@kernel
def _expect(
    probabilities: np.ndarray, terms: np.ndarray, amounts: np.ndarray, expected: np.ndarray
) -> None:
    for row in range(len(probabilities)):
        for action in range(len(terms)):
            total = 0.0
            for place in range(probabilities.shape[1]):
                column = terms[action, place, 0]
                cost = terms[action, place, 2]
                if column >= 0:
                    cost += amounts[int(column), row] * terms[action, place, 1]
                total += cost * probabilities[row, place]
            expected[row, action] = total


class CostTable:
    """Each action's cost for each class, checked against a model's classes."""

    is_money = True

    def __init__(self, classes: Sequence[str], costs: Costs) -> None:
        self.classes = classes
        self.actions = list(costs)
        self.entries = [
            by_class(classes, costs[action], f"the costs of {quoted(action)}") for action in costs
        ]
        by_row = (entry for row in self.entries for entry in row if isinstance(entry, RowCost))
        self.columns = list(dict.fromkeys(entry.column for entry in by_row))
        self._terms = np.array([list(map(self._term, row)) for row in self.entries], np.float64)

    @classmethod
    def uncosted(cls, classes: Sequence[str], actions: Sequence[str]) -> "CostTable":
        """The actions of a policy that only has rules, and so says nothing of money."""
        table = cls(classes, {action: dict.fromkeys(classes, 0.0) for action in actions})
        table.is_money = False
        return table

    def _term(self, entry: float | RowCost) -> tuple[float, float, float]:
        """The place of its column (-1 for none), what that is multiplied by, and what is added."""
        if isinstance(entry, RowCost):
            return self.columns.index(entry.column), entry.times, entry.plus
        return -1, 0, entry

    def as_applied(self) -> dict[str, dict[str, Any]]:
        return {
            action: {
                name: entry.model_dump() if isinstance(entry, RowCost) else entry
                for name, entry in zip(self.classes, row, strict=True)
            }
            for action, row in zip(self.actions, self.entries, strict=True)
            if self.is_money
        }

    def of_action(self, action: int, amounts: Amounts, n_rows: int) -> np.ndarray:
        """(rows, classes)"""
        costs = np.empty((n_rows, len(self.classes)))
        for place, (column, times, plus) in enumerate(self._terms[action]):
            by_row = 0 if column < 0 else amounts[self.columns[int(column)]]
            costs[:, place] = by_row * times + plus
        return costs

    def expected(self, probabilities: np.ndarray, amounts: Amounts) -> np.ndarray:
        """(rows, actions)"""
        expected = np.empty((len(probabilities), len(self.actions)))
        by_row = np.array([amounts[name] for name in self.columns]) if self.columns else _NO_AMOUNTS
        _expect(np.ascontiguousarray(probabilities), self._terms, by_row, expected)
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
        prices: np.ndarray | None,
    ) -> np.ndarray:
        """Whether no rival is cheaper for any probabilities between `low` and `high`. A rival does
        best when the spare probability goes first to the classes where it saves most.
        `prices`, (rows, actions), are added to the costs."""
        own = self.of_chosen(chosen, amounts)
        holds = np.ones(len(chosen), np.bool_)
        spare = 1 - low.sum(axis=1, keepdims=True)
        for rival in range(len(self.actions)):
            saving = own - self.of_action(rival, amounts, len(chosen))
            if prices is not None:
                saving += np.take_along_axis(prices, chosen[:, None], axis=1) - prices[:, [rival]]
            order = np.argsort(-saving, axis=1)
            width = np.take_along_axis(high - low, order, axis=1)
            added = np.clip(spare - (width.cumsum(axis=1) - width), 0, width)
            most = (saving * low + np.take_along_axis(saving, order, axis=1) * added).sum(axis=1)
            holds &= most <= TIE * np.abs(saving).max(axis=1)
        return holds


@kernel
def _choose(expected: np.ndarray, chosen: np.ndarray) -> None:
    for row in range(len(expected)):
        least = np.inf
        for action in range(expected.shape[1]):
            least = np.minimum(least, expected[row, action])
        chosen[row] = -1 if np.isnan(least) else 0
        for action in range(expected.shape[1]):
            if expected[row, action] <= least + TIE * abs(least):
                chosen[row] = action
                break


def cheapest(expected: np.ndarray) -> np.ndarray:
    """A tie goes to the action listed first, and a row with an unknown cost gets -1."""
    chosen = np.empty(len(expected), np.int64)
    _choose(np.ascontiguousarray(expected), chosen)
    return chosen
