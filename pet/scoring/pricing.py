"""Making a policy: a capacity becomes prices, so that each row can be decided alone."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pet.decisions.capacity import assign
from pet.decisions.costs import cheapest
from pet.decisions.policy import Policy, surcharges
from pet.errors import PetError, quoted
from pet.scoring.query import EncodedRows, Query

TIE_WIDTH = 1e-6  # of the mean cost: far above rounding, and far below anything worth money
TOLERANCE = 0.01  # by how much identical rows may take a share past its capacity


def make_policy(query: Query, batches: Iterable[EncodedRows] | None) -> dict[str, Any]:
    """The policy for a query's costs and capacity, as it is stored. `batches` set the prices."""
    if query.costs is None:
        raise PetError("a policy needs costs")
    actions = query.costs.actions
    capacity = query.capacity
    costs = query.costs.as_applied()
    if bool(capacity) != (batches is not None):
        raise PetError("a capacity and the rows to price it on go together: give both or neither")
    if batches is None:
        return Policy(costs=costs).to_json()
    for action, most in capacity.items():
        if most >= 1:
            raise PetError(f"a stored capacity is a share, as in 5%; {quoted(action)} has a count")
        if most == 0:
            raise PetError(f"no price can promise 0%; leave {quoted(action)} out of the costs")
    free = dict.fromkeys(capacity, 0.0)
    found = [
        (query.expected_costs(read), surcharges(actions, free, 1.0, read.encoded.matrix))
        for read in batches
    ]
    if not (n_rows := sum(len(expected) for expected, _ in found)):
        raise PetError("there are no rows to price the capacity on")
    expected, tie_breakers = map(np.concatenate, zip(*found, strict=True))
    width = TIE_WIDTH * (float(np.abs(expected).mean()) or 1.0)
    expected += width * tie_breakers
    # At its shadow price the marginal row is indifferent, so a price is a hair above it.
    prices = {
        action: price and price + width * 1e-4
        for action, price in assign(actions, expected, capacity).prices.items()
    }
    chosen = cheapest(expected + [prices.get(action, 0.0) for action in actions])
    shares = {action: float(np.mean(chosen == actions.index(action))) for action in capacity}
    for action, share in shares.items():
        if share > capacity[action] + TOLERANCE:
            raise PetError(
                f"no price holds {quoted(action)} to its capacity: too many of the rows are "
                f"identical, and it gets {share:.1%}; give the capacity with each batch instead"
            )
    return Policy(
        costs=costs,
        capacity=capacity,
        prices=prices,
        tie_width=width,
        priced_on=n_rows,
        shares=shares,
    ).to_json()
