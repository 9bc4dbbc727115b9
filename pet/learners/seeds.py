"""The random streams that one seed gives rise to.

Each use of chance starts a generator of its own, so that drawing more from one never moves another.
The numbers are part of what a seed means: changing one changes every model.
"""

from enum import Enum

import numpy as np


class Stream(Enum):
    """A use of chance. The first three have a stream for each tree."""

    SAMPLE = ()  # the rows that a tree learns from
    SPLITS = (1,)  # the features and cuts that it tries
    LEFT_OUT = (2,)  # which counted rows are out of its bag
    FOLDS = LEFT_OUT  # a second name: the folds are dealt with tree 0's LEFT_OUT numbers
    TUNING_ROWS = (3,)
    MADE_UP_ROWS = (4,)
    HOLD_OUT = (5,)
    BOOSTING = (6,)  # one for each run
    STAGES = (7,)  # of a large table
    MEASURED_ROWS = (8,)

    def sequence(self, seed: int, tree: int = 0) -> np.random.SeedSequence:
        return np.random.SeedSequence([seed, tree, *self.value])

    def random(self, seed: int, tree: int = 0) -> np.random.Generator:
        """A new generator at the start of the stream, as in `Stream.FOLDS.random(seed)`."""
        return np.random.default_rng(self.sequence(seed, tree))
