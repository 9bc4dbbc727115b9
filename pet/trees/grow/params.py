"""The options by which methods differ. The defaults are C4.5's."""

from typing import NamedTuple

import numpy as np

ANY = -1
BEST = -2  # a forced feature, with its threshold left to the grower


class GrowerParams(NamedTuple):
    """The rules by which a tree chooses its splits and stops."""

    min_cases: float = 2.0  # C4.5's m: the weight that two branches must have
    gain_ratio: bool = True  # or else plain information gain
    cut_penalty: float = 1.0  # times log2(candidate thresholds) bits
    set_penalty: float = 0.0  # bits for each category past two, in a split on sets
    needs_gain: bool = True  # a test must gain more than its penalty
    c45_sizes: bool = True  # C4.5's larger minimum on each side of a threshold
    category_sets: bool = False  # two sets of categories, or else a branch for each
    fractional: bool = True  # or else learn a direction for missing values
    midway: bool = False  # thresholds lie between training values, or else on the lower
    feature_share: float = 1.0  # the part of the features tried at each node
    random_cuts: bool = False
    max_depth: int = 2**31


# Tests forced on the top levels, one row each: depth, the branch just taken (or ANY), feature,
# and the threshold's rank (or BEST). The last row that matches wins.
NO_FORCED_TESTS = np.empty((0, 4), np.int64)
