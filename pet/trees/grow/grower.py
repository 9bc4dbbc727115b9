"""The one grower: every method's trees come from here."""

import threading

import numpy as np

from pet.errors import LimitError
from pet.trees.forest import NODE_TYPES, Forest, one_tree
from pet.trees.grow.depth_first import grow
from pet.trees.grow.params import NO_FORCED_TESTS, GrowerParams
from pet.trees.grow.ranked_columns import Columns
from pet.trees.grow.workspace import NEEDS_CASES, Workspace

MAX_FRACTIONAL_BYTES = 4 * 2**30
_NO_DRAWS = np.empty(0, np.int64)


class Grower:
    """Grows trees on one table. Threads may share it: each gets its own workspace."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self._local = threading.local()

    @property
    def workspace(self) -> Workspace:
        """The calling thread's workspace."""
        if not hasattr(self._local, "workspace"):
            self._local.workspace = Workspace(self.columns)
        return self._local.workspace

    def grow(
        self,
        growth: GrowerParams,
        draws: np.ndarray,
        weights: np.ndarray | None = None,
        seed: int = 0,
        forced: np.ndarray = NO_FORCED_TESTS,
    ) -> Forest:
        """Grow a tree on each row taken `draws` times, with the user's `weights` if any."""
        columns = self.columns
        space = self.workspace
        # C4.5 leaves categories with very many values out of the average gain.
        averaged = ~columns.categorical | (columns.n_values < 0.3 * draws.sum())
        if growth.category_sets or not averaged.any():
            averaged[:] = True
        row_weights = draws.astype(np.float64) if weights is None else draws * weights
        counted = _NO_DRAWS if weights is None else draws
        while True:
            space.scratch.random[0] = seed
            memory = space.nodes, space.cases, space.scratch
            size, n_bytes = grow(columns, growth, forced, averaged, row_weights, counted, *memory)
            if size > 0:
                break
            held = sum(array.nbytes for array in space.cases)
            if size == NEEDS_CASES and 3 * held > MAX_FRACTIONAL_BYTES:
                raise LimitError(
                    "sharing rows with missing values among all branches would need over 4 GB; "
                    "use the method 'auto', or drop the wide categories that are often missing"
                )
            space.enlarge(size)
        nodes = {name: getattr(space.nodes, name)[:size] for name in NODE_TYPES}
        return one_tree(nodes, space.nodes.counts[:size], space.nodes.set_bits[:n_bytes])
