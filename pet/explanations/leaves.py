"""The leaves that rows reach, with their counts."""

from typing import Any

import numpy as np

from pet.explanations.rules import rule
from pet.predictor import Predictor
from pet.trees.predict.averaging import Budget, ends


class LeafLists:
    """The leaves that some rows reach. A row's list is made when it is asked for."""

    def __init__(self, model: Predictor, matrix: np.ndarray, rules: bool, budget: Budget | None):
        self.model, self.matrix, self.rules = model, matrix, rules
        self.ends = ends(model.compiled, matrix, budget)

    def of_row(self, row: int) -> list[dict[str, Any]]:
        model, forest = self.model, self.model.forest
        part = slice(*self.ends.offsets[row : row + 2])
        nodes = self.ends.nodes[part]
        trees = np.searchsorted(forest.tree_start, nodes, "right") - 1
        fields = trees, nodes - forest.roots[trees], self.ends.weights[part], forest.counts[nodes]
        leaves = [
            {
                "tree": tree,
                "leaf": leaf,
                "weight": weight,
                "counts": dict(zip(model.classes, counts, strict=True)),
            }
            for tree, leaf, weight, counts in zip(*(f.tolist() for f in fields), strict=True)
        ]
        if self.rules:
            for leaf, node in zip(leaves, nodes.tolist(), strict=True):
                leaf["rule"] = rule(model, node, self.matrix[:, row])
        return leaves
