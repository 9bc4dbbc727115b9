"""The rows with the most value that a budget buys: a 0-1 knapsack with real costs.

It starts from the best rows by value for money. Then it tries taking or dropping the rows nearest
the margin, keeping only undominated lists that could still win (Pisinger's expanding core, 1997).
"""

import numpy as np

MAX_CORE = 2_000  # these two bound the search, whose worst case is exponential
MAX_LISTS = 1_000_000
ROUNDING = 1e-12  # relative: three rows at 0.1 fit a budget of 0.3


def _improve(
    values: np.ndarray, costs: np.ndarray, slack: float, rate: float
) -> tuple[list[int], float]:
    """The best changes to a list with `slack` left, and the most that others could add. A change
    has a negative value and cost if it drops a row; `rate` is the value for money at the margin."""
    losses = np.maximum(rate * costs - values, 0)
    order = np.argsort(losses, kind="stable")
    spent = np.zeros(1)
    gained = np.zeros(1)
    steps: list[tuple[np.ndarray, np.ndarray]] = []  # each list's parent, and whether it changed
    best = 0.0
    best_at = (0, 0)
    n_lists = 0
    shortfall = 0.0
    for change in order:
        bounds = gained + rate * (slack - spent) - losses[change]
        alive = np.flatnonzero(bounds > best)
        if not len(alive):
            break
        n_lists += len(alive)
        if len(steps) == MAX_CORE or n_lists > MAX_LISTS:
            shortfall = float(bounds.max() - best)
            break
        spent = np.concatenate([spent[alive], spent[alive] + costs[change]])
        gained = np.concatenate([gained[alive], gained[alive] + values[change]])
        kept = np.argsort(spent, kind="stable")
        kept = kept[np.diff(np.maximum.accumulate(gained[kept]), prepend=-np.inf) > 0]
        spent = spent[kept]
        gained = gained[kept]
        steps.append((alive[kept % len(alive)], kept >= len(alive)))
        last = int(np.searchsorted(spent, slack, side="right")) - 1
        if last >= 0 and gained[last] > best:
            best = float(gained[last])
            best_at = (len(steps), last)
    changes = []
    depth, place = best_at
    for step in reversed(range(depth)):
        parents, changed = steps[step]
        if changed[place]:
            changes.append(order[step])
        place = parents[place]
    return changes, shortfall


def buy(values: np.ndarray, costs: np.ndarray, budget: float) -> tuple[np.ndarray, float]:
    """The rows bought, in input order, and the most that another list could add in value. That is 0
    unless the search is cut short, and then less than one row's value."""
    budget *= 1 + ROUNDING
    rows = np.flatnonzero((values > 0) & (costs <= budget))
    with np.errstate(divide="ignore", over="ignore"):
        rows = rows[np.argsort(-values[rows] / np.abs(costs[rows]), kind="stable")]
    values = values[rows]
    costs = costs[rows]
    taken = np.cumsum(costs) <= budget
    if taken.all():
        return np.sort(rows), 0.0
    margin = int(taken.sum())
    signs = np.where(taken, -1, 1)
    slack = max(budget - costs[taken].sum(), 0.0)
    rate = values[margin] / costs[margin]
    changes, shortfall = _improve(signs * values, signs * costs, slack, rate)
    taken[changes] ^= True
    return np.sort(rows[taken]), shortfall
