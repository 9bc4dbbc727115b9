"""A forest as an export sees it: for each node, where each outcome of its test leads.

A threshold's outcomes are: up to it, above it, and a gap. A category's outcome is its code. A row
ends at a node that leads to itself. One that the model would share out among branches goes to
`nowhere`, the last node, whose values are gaps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pet.export.expressions import GAP, Expression
from pet.tables.schema import Schema
from pet.trees.forest import LEAF, THRESHOLD, Forest
from pet.trees.predict.compiled_forest import STOP, CompiledForest
from pet.trees.predict.layout import GAP_CODE, IS_CATEGORICAL, OFFSET

UP_TO, ABOVE, IS_GAP = range(3)


@dataclass(frozen=True, eq=False)
class Trees:
    """Trees whose values are summed. The arrays from `feature` on have an entry for each node."""

    inputs: Sequence[Expression]
    is_categorical: np.ndarray  # for each input
    roots: np.ndarray
    feature: np.ndarray  # -1 for a leaf
    threshold: np.ndarray  # infinity unless it tests a number
    targets: list[np.ndarray]  # by outcome
    values: np.ndarray  # (nodes, lanes), with the tree's weight in them

    @property
    def nowhere(self) -> int:
        return len(self.targets) - 1

    @cached_property
    def depth(self) -> int:
        """The most steps that a row can take."""
        depths = np.zeros(len(self.targets), np.int64)
        for node in np.flatnonzero(self.feature >= 0):  # children come after their parents
            targets = self.targets[node]
            depths[targets] = np.maximum(depths[targets], depths[node] + 1)
        return int(depths.max())

    def for_known_values(self, schema: Schema) -> "Trees":
        """The same trees for rows with no unknown value, which in SQL take fewer tests."""
        targets = list(self.targets)
        for node in np.flatnonzero(self.feature >= 0):
            feature = schema.features[self.feature[node]]
            n_unknown = feature.is_categorical + (not feature.has_missing)  # the last outcomes
            known = targets[node][: len(targets[node]) - n_unknown]
            targets[node] = np.pad(known, (0, n_unknown), "edge")
        return replace(self, targets=targets)

    def sums(self) -> list[Expression]:
        """For each lane, the sum of the values where a row ends."""
        lanes = range(self.values.shape[1])
        return [Expression("trees", data=(self, lane)).named() for lane in lanes]


def _targets(forest: Forest, compiled: CompiledForest, node: int) -> np.ndarray:
    if forest.kind[node] == LEAF:
        return np.array([node])
    gap = compiled.features[forest.feature[node], GAP_CODE]
    steps = compiled.steps[compiled.routes[node, OFFSET] :]
    if forest.kind[node] == THRESHOLD:
        steps = np.array([0, 1, steps[gap]])
        gap = IS_GAP
    else:
        steps = steps[: gap + 2].astype(np.int64)
    # A category that no training row brought to this node stops there.
    stops = np.where(np.arange(len(steps)) < gap, node, forest.n_nodes)
    return np.where(steps == STOP, stops, forest.first_child[node] + steps)


def trees_of(
    forest: Forest, compiled: CompiledForest, values: np.ndarray, inputs: Sequence[Expression]
) -> Trees:
    """The trees as the scorer walks them, with `values` (nodes, lanes) to be averaged."""
    targets = [_targets(forest, compiled, node) for node in range(forest.n_nodes)]
    weighted = values * forest.tree_weight[forest.tree_of, None]
    return Trees(
        inputs=inputs,
        is_categorical=compiled.features[:-1, IS_CATEGORICAL] > 0,
        roots=forest.roots.astype(np.int64),
        feature=np.append(np.where(forest.kind == LEAF, -1, forest.feature), -1),
        threshold=np.append(np.where(forest.kind == THRESHOLD, forest.threshold, np.inf), np.inf),
        targets=[*targets, np.array([forest.n_nodes])],
        values=np.vstack([weighted, np.full(values.shape[1], GAP)]),
    )
