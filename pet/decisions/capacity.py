"""The cheapest assignment of rows to actions when some actions have a capacity.

It is a transportation problem with few destinations, solved exactly by successive shortest paths
between actions, with a heap of rows for each pair (Tokuyama and Nakano, 1995).
"""

import heapq
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from pet.compiled import allocating_kernel
from pet.decisions.costs import cheapest
from pet.errors import PetError, quoted


class Assignment(NamedTuple):
    """Each row's action, and for each capped action its rows allowed and its shadow price."""

    chosen: np.ndarray
    limits: dict[str, int]
    prices: dict[str, float]


@allocating_kernel
def _move_excess(costs: np.ndarray, limits: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Move rows out of overfull actions, in `chosen`, and return the prices. Throughout, each row
    has its cheapest action at those prices, and only a full action has a price."""
    n_rows, n = costs.shape
    counts = np.zeros(n, np.int64)
    prices = np.zeros(n)
    # For each pair of actions, what moving each row would cost. Of equals, the last row moves.
    heaps = [[(0.0, 0) for _ in range(0)] for _ in range(n * n)]
    for row in range(n_rows):
        own = chosen[row]
        counts[own] += 1
        for other in range(n):
            if other != own and limits[own] < n_rows:
                heapq.heappush(heaps[own * n + other], (costs[row, other] - costs[row, own], -row))
    distance = np.empty(n)
    moved = np.empty(n, np.int64)
    settled = np.empty(n, np.bool_)
    for start in range(n):
        while counts[start] > limits[start]:
            distance[:] = np.inf
            settled[:] = False
            distance[start] = 0.0
            at = start
            while counts[at] >= limits[at]:
                settled[at] = True
                nearest = -1
                for other in range(n):
                    if settled[other]:
                        continue
                    heap = heaps[at * n + other]
                    while len(heap) and chosen[-heap[0][1]] != at:
                        heapq.heappop(heap)
                    if len(heap):
                        far = distance[at] + max(heap[0][0] + prices[other] - prices[at], 0.0)
                        if far < distance[other]:
                            distance[other] = far
                            moved[other] = -heap[0][1]
                    if nearest < 0 or distance[other] < distance[nearest]:
                        nearest = other
                at = nearest
            for action in range(n):
                if settled[action]:
                    prices[action] += distance[at] - distance[action]
            counts[at] += 1
            counts[start] -= 1
            while at != start:
                row = moved[at]
                before = chosen[row]
                chosen[row] = at
                for other in range(n):
                    if other != at and limits[at] < n_rows:
                        step = costs[row, other] - costs[row, at]
                        heapq.heappush(heaps[at * n + other], (step, -row))
                at = before
    return prices


def assign(
    actions: Sequence[str], expected: np.ndarray, capacity: Mapping[str, float]
) -> Assignment:
    """The cheapest assignment that fits. `expected` is (rows, actions). A capacity is a count, or
    below 1 a share, which is rounded down. A row with an infinite cost has been decided by a
    rule: it keeps its action, and takes a place there."""
    n_rows = len(expected)
    allowed = {
        action: int(Decimal(repr(most)) * n_rows if most < 1 else most)
        for action, most in capacity.items()
    }
    limits = np.array([min(allowed.get(action, n_rows), n_rows) for action in actions], np.int64)
    if limits.sum() < n_rows:
        raise PetError(
            f"the capacities have room for {limits.sum():,} of the {n_rows:,} rows; "
            "raise one, or leave an action without a capacity"
        )
    if not (np.abs(expected) < 1e300).any(axis=1).all():
        raise PetError("the expected costs are too large to compare")
    chosen = cheapest(expected)
    is_ruled = np.isinf(expected).any(axis=1)
    n_ruled = np.bincount(chosen[is_ruled], minlength=len(actions))
    for action, count, limit in zip(actions, n_ruled, limits, strict=True):
        if count > limit:
            raise PetError(
                f"the rules alone give {quoted(action)} to {count:,} of the {n_rows:,} rows, "
                f"and its capacity is {limit:,}"
            )
    free = np.flatnonzero(~is_ruled) if is_ruled.any() else slice(None)
    moved = chosen[free]
    prices = _move_excess(np.ascontiguousarray(expected[free]), limits - n_ruled, moved)
    chosen[free] = moved
    return Assignment(chosen, allowed, {a: float(prices[actions.index(a)]) for a in capacity})
