"""Trees as flat arrays.

Invariants, which `pet.trees.checks` tests on loading:
- A tree's nodes are `tree_start[t]:tree_start[t + 1]`, and the first is its root.
- Siblings are adjacent and come after their parent. Every node but a root has one parent.
- Every node has weight: empty branches are not stored.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

# Kinds of node.
LEAF = 0
THRESHOLD = 1  # first child: value <= threshold
CATEGORY = 2  # one child for each category seen at the node, in rising order of code
SET = 3  # second child: the categories whose bit is set

FRACTIONAL = -1  # a missing value takes every branch, by its share of the node's weight

NODE_TYPES: dict[str, type] = {
    "kind": np.uint8,
    "feature": np.int32,
    "threshold": np.float64,
    "missing": np.int8,
    "first_child": np.int32,
    "n_children": np.int32,
    "category": np.int32,
    "set_start": np.int32,
}
ARRAY_TYPES: dict[str, type] = NODE_TYPES | {
    "counts": np.float64,
    "set_bits": np.uint8,
    "tree_start": np.int32,
    "tree_weight": np.float64,
}


@dataclass(frozen=True, eq=False)
class Forest:
    """One or more trees, read-only. The arrays down to `counts` have an entry for each node."""

    kind: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing: np.ndarray  # FRACTIONAL, or the child (0 or 1) that takes a missing value
    first_child: np.ndarray
    n_children: np.ndarray
    category: np.ndarray  # under a CATEGORY parent: the code that leads here
    set_start: np.ndarray  # a SET node's first byte in `set_bits`
    counts: np.ndarray  # (nodes, classes)
    set_bits: np.ndarray
    tree_start: np.ndarray
    tree_weight: np.ndarray

    def __post_init__(self) -> None:
        for array in self.arrays().values():
            array.flags.writeable = False

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, ...]]:
        """Copies leave the derived arrays behind, and are read-only too."""
        return Forest, tuple(self.arrays().values())

    @property
    def n_trees(self) -> int:
        return len(self.tree_weight)

    @property
    def n_nodes(self) -> int:
        return len(self.kind)

    @property
    def n_leaves(self) -> int:
        return int(np.count_nonzero(self.kind == LEAF))

    @property
    def roots(self) -> np.ndarray:
        return self.tree_start[:-1]

    @cached_property
    def weight(self) -> np.ndarray:
        """Each node's class counts, summed."""
        return np.einsum("ij->i", self.counts)

    @cached_property
    def parent(self) -> np.ndarray:
        """Each node's parent; -1 for a root."""
        owner = np.repeat(np.arange(self.n_nodes, dtype=np.int32), self.n_children)
        before = np.cumsum(self.n_children) - self.n_children
        parent = np.full(self.n_nodes, -1, np.int32)
        parent[(self.first_child - before)[owner] + np.arange(len(owner))] = owner
        return parent

    @cached_property
    def tree_of(self) -> np.ndarray:
        """The number of each node's tree."""
        return np.repeat(np.arange(self.n_trees, dtype=np.int32), np.diff(self.tree_start))

    def sum_over_children(self, values: np.ndarray) -> np.ndarray:
        """For each node, the sum of its children's `values`."""
        return np.bincount(self.parent + 1, values, self.n_nodes + 1)[1:]

    def top_levels(self, n_levels: int) -> np.ndarray:
        """For each node, whether its depth is below `n_levels`."""
        within = np.zeros(self.n_nodes, np.bool_)
        for _ in range(n_levels):
            within = within[self.parent] | (self.parent < 0)
        return within

    def children(self, node: int) -> range:
        first = int(self.first_child[node])
        return range(first, first + int(self.n_children[node]))

    def second_set(self, node: int, n_categories: int) -> np.ndarray:
        """For each category, whether a SET node sends it to its second child."""
        bits = self.set_bits[self.set_start[node] :]
        return np.unpackbits(bits, count=n_categories, bitorder="little").astype(bool)

    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays that are stored, by name."""
        return {name: getattr(self, name) for name in ARRAY_TYPES}

    def weighted(self, weights: np.ndarray) -> "Forest":
        """The same trees, with these weights scaled to add up to 1."""
        return replace(self, tree_weight=weights / weights.sum())


def one_tree(nodes: dict[str, np.ndarray], counts: np.ndarray, set_bits: np.ndarray) -> Forest:
    """A forest of one tree, from copies of the given arrays."""
    return Forest(
        **{name: nodes[name].astype(dtype) for name, dtype in NODE_TYPES.items()},
        counts=counts.copy(),
        set_bits=set_bits.copy(),
        tree_start=np.array([0, len(counts)], np.int32),
        tree_weight=np.ones(1),
    )


def join(parts: Sequence[Forest]) -> Forest:
    """All the parts' trees in one forest, with equal weights."""
    sizes = [part.n_nodes for part in parts]
    node_base = np.cumsum([0, *sizes])
    bits_base = np.cumsum([0, *(len(part.set_bits) for part in parts)])
    arrays = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in (*NODE_TYPES, "counts", "set_bits")
    }
    arrays["first_child"] += np.repeat(node_base[:-1], sizes) * (arrays["kind"] != LEAF)
    arrays["set_start"] += np.repeat(bits_base[:-1], sizes) * (arrays["kind"] == SET)
    starts = [part.roots + base for part, base in zip(parts, node_base, strict=False)]
    tree_start = np.concatenate([*starts, node_base[-1:]]).astype(np.int32)
    n_trees = len(tree_start) - 1
    return Forest(**arrays, tree_start=tree_start, tree_weight=np.full(n_trees, 1 / n_trees))


def midpoints(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The threshold midway between each pair of values, without needless digits. A hair's change
    in either value then changes no answer."""
    with np.errstate(all="ignore"):
        middle = low / 2 + high / 2
        digits = np.ceil(-np.log10((high - low) / 2)) + 2
        scale = 10.0 ** np.abs(digits)
        short = np.where(
            digits > 0, np.rint(middle * scale) / scale, np.rint(middle / scale) * scale
        )
    short = np.where((low < short) & (short < high), short, middle)
    return np.where((low <= short) & (short < high), short, low)
