"""Lifts: what a row's known values say about the branch that an unknown one would have taken.

Shares alone would count a student as married as often as anyone else. But if the married branch
goes on to split on age, its counts show how few of its rows are young. A node's lift is its share
of its parent, over the share that its values have among all rows; by Bayes' rule, a path's weight
is multiplied by the lift of each known step on it.

Trees do not store how common each value is, so that is estimated from their own splits. They also
tell only half the story, as a branch that has no need to split on age says nothing of it, so lifts
are tempered.
"""

import numpy as np

from pet.compiled import U, allocating_kernel, inlined
from pet.trees.forest import FRACTIONAL, Forest
from pet.trees.predict.compiled_forest import CompiledForest, n_codes, threshold_rank
from pet.trees.predict.layout import CHILD, FEATURE, IS_CATEGORICAL, OFFSET

LIGHTEST_SPLIT = 0.003  # of a tree's weight; below it, lifts are mostly noise
DAMPING = 1e-4  # of a tree's weight, added to both sides of a lift
TEMPER = 0.2  # the power that lifts are raised to; set on adult and bank, where 0 and 0.4 do worse
ROUNDS = 12
N_BITS = 63  # features with more categories get no lifts

# A region is the values of one feature that reach a node: a run of a number's codes, and bits for
# the categories and the gap. Codes and bits are places in one array of masses.
LOW, HIGH, FIRST_BIT, BITS = range(4)


@allocating_kernel
def _regions(
    compiled: CompiledForest, parent: np.ndarray, branches: np.ndarray, first_mass: np.ndarray
) -> np.ndarray:
    """For each branch, its region of the split's feature, and the split's own."""
    regions = np.empty((len(branches), 2, 4), np.int64)
    for place, branch in enumerate(branches):
        feature = compiled.routes[parent[branch], FEATURE]
        _, categorical, gap = compiled.features[feature]
        first = first_mass[feature]
        n_bits = gap + 1 if categorical else 1
        first_bit = first_mass[feature + 1] - n_bits
        own = regions[place, 0]
        whole = regions[place, 1]
        for region in (own, whole):
            region[LOW] = first
            region[HIGH] = first_bit
            region[FIRST_BIT] = first_bit
            region[BITS] = (U(1) << U(n_bits)) - U(1)
        node = np.int64(branch)
        while parent[node] >= 0:
            above = np.int64(parent[node])
            side = node - compiled.routes[above, CHILD]
            offset = compiled.routes[above, OFFSET]
            same_feature = compiled.routes[above, FEATURE] == feature
            for which in range((1 if node == branch else 2) * same_feature):
                region = regions[place, which]
                for bit in range(n_bits):
                    if compiled.steps[offset + gap + 1 - n_bits + bit] != side:
                        region[BITS] &= ~(1 << bit)
                if not categorical:
                    cut = first + threshold_rank(compiled, above) + 1
                    region[LOW] = max(region[LOW], cut) if side else region[LOW]
                    region[HIGH] = region[HIGH] if side else min(region[HIGH], cut)
            node = above
    return regions


@inlined
def _mass(region: np.ndarray, masses: np.ndarray, below: np.ndarray) -> float:
    mass = max(below[region[HIGH]] - below[region[LOW]], 0.0)
    bits = region[BITS]
    at = region[FIRST_BIT]
    while bits:
        mass += masses[at] * (bits & 1)
        bits = bits >> 1
        at = at + 1
    return float(mass) + 1e-9


@inlined
def _credit(region: np.ndarray, amount: float, changes: np.ndarray) -> None:
    """Add `amount` throughout the region, to the running sum of `changes`."""
    changes[region[LOW]] += amount
    changes[max(region[LOW], region[HIGH])] -= amount
    bits = region[BITS]
    at = region[FIRST_BIT]
    while bits:
        changes[at] += amount * (bits & 1)
        changes[at + 1] -= amount * (bits & 1)
        bits = bits >> 1
        at = at + 1


@allocating_kernel
def _usual_shares(regions: np.ndarray, weights: np.ndarray, n_masses: int) -> np.ndarray:
    """Each branch's share of its split, under the masses that best explain all the weights."""
    masses = np.ones(n_masses)
    below = np.zeros(n_masses + 1)
    shares = np.empty(len(regions))
    for _ in range(ROUNDS):
        below[1:] = np.cumsum(masses)
        found = np.zeros(n_masses + 1)
        expected = np.zeros(n_masses + 1)
        for place in range(len(regions)):
            own = regions[place, 0]
            whole = regions[place, 1]
            part = _mass(own, masses, below)
            total = _mass(whole, masses, below)
            shares[place] = part / total
            _credit(own, weights[place] / part, found)
            _credit(whole, weights[place] / total, expected)
        masses *= (np.maximum(np.cumsum(found)[:-1], 0) + 1e-12) / (
            np.maximum(np.cumsum(expected)[:-1], 0) + 1e-12
        )
    return shares


def with_lifts(compiled: CompiledForest, forest: Forest) -> CompiledForest:
    """The compiled forest with its lifts filled in.

    Trees that were grown by C4.5's rule for gaps keep to that rule, and get no lifts.
    """
    n_masses = n_codes(compiled)
    narrow = (compiled.features[:-1, IS_CATEGORICAL] == 0) | (n_masses <= N_BITS)
    weight = forest.weight / np.repeat(forest.weight[forest.roots], np.diff(forest.tree_start))
    telling = (weight >= LIGHTEST_SPLIT) & (forest.missing != FRACTIONAL) & narrow[forest.feature]
    branches = np.flatnonzero(telling[forest.parent] & (forest.parent >= 0))
    if not len(branches):
        return compiled
    first_mass = np.cumsum([0, *n_masses])
    own = weight[branches]
    whole = weight[forest.parent[branches]]
    regions = _regions(compiled, forest.parent, branches, first_mass)
    # The heaviest splits have the most say: their rows are the nearest to being all rows.
    usual = _usual_shares(regions, own * whole, first_mass[-1])
    lift = np.ones(forest.n_nodes, np.float32)
    lift[branches] = ((own + DAMPING) / (whole * usual + DAMPING)) ** TEMPER
    return compiled._replace(lift=lift)
