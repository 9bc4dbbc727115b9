"""From each node's class counts to its probabilities."""

import numpy as np

from pet.compiled import U, allocating_kernel
from pet.trees.forest import Forest


def frequencies(forest: Forest) -> np.ndarray:
    """Each class's share of each node's counts."""
    return forest.counts / forest.weight[:, None]


def laplace(forest: Forest) -> np.ndarray:
    """The Laplace correction: frequencies after adding one case of each class."""
    estimates = forest.counts + 1
    estimates /= forest.weight[:, None] + forest.counts.shape[1]
    return estimates


def votes(forest: Forest) -> np.ndarray:
    """One vote for each node's commonest class; classes that tie share it."""
    top = forest.counts >= forest.counts.max(axis=1, keepdims=True) * (1 - 1e-12)
    return top / top.sum(axis=1, keepdims=True)


def trust(gains: np.ndarray, strength: float) -> np.ndarray:
    """How far to believe a split, from 0 to 1: half, when it gains `strength` nats. A split of
    pure noise gains a few nats whatever its size, so gain tells more than size does."""
    cubed = gains * gains * gains
    return cubed / (cubed + strength**3)


@allocating_kernel
def _shrink(
    parent: np.ndarray, counts: np.ndarray, weight: np.ndarray, trusted: np.ndarray
) -> np.ndarray:
    n_classes = counts.shape[1]
    out = np.empty(counts.shape)
    for node in range(len(parent)):
        n = U(node)
        above = parent[U(node)]
        if above < 0:
            for c in range(n_classes):
                out[n, U(c)] = (counts[n, U(c)] + 1 / n_classes) / (weight[n] + 1)
            continue
        step = trusted[U(above)]
        own = step / weight[n]
        for c in range(n_classes):
            out[n, U(c)] = (1 - step) * out[U(above), U(c)] + own * counts[n, U(c)]
    return out


def towards_ancestors(forest: Forest, trusted: np.ndarray) -> np.ndarray:
    """Probabilities that are smoothed towards each node's ancestors.

    A node moves from its parent's estimate towards its own frequencies, by the trust in the
    parent's split. This folds into the nodes, so scoring pays nothing for it.
    """
    return _shrink(forest.parent, forest.counts, forest.weight, trusted)
