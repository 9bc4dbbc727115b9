"""The leaves that rows reach, with their counts."""

from typing import Any

import numpy as np

from pet.explanations.rules import Paths, Trees
from pet.model.correction import Corrector
from pet.model.predictor import Predictor
from pet.tables.kinds import UNSEEN
from pet.trees.predict.averaging import Budget, Ends, ends


class LeafLists:
    """The leaves that some rows reach. A row's list is made when it is asked for."""

    def __init__(
        self,
        model: Predictor,
        matrix: np.ndarray,
        rules: bool,
        correction: bool,
        budget: Budget | None,
    ) -> None:
        self.model = model
        self.rules = rules
        forests: dict[Trees, np.ndarray] = {model: matrix[: len(model.schema.features)]}
        if correction and model.corrector and model.corrector.n_trees:
            forests[model.corrector] = model.corrector.extended(matrix)
        self.parts = [
            (Paths(trees), values, ends(trees.compiled, values, budget))
            for trees, values in forests.items()
        ]

    def of_row(self, row: int) -> list[dict[str, Any]]:
        return [leaf for part in self.parts for leaf in self._leaves(row, *part)]

    def _leaves(self, row: int, paths: Paths, matrix: np.ndarray, reached: Ends) -> list[Any]:
        trees = paths.model
        forest = trees.forest
        classes = self.model.classes
        part = slice(*reached.offsets[row : row + 2])
        nodes = reached.nodes[part]
        numbers = np.searchsorted(forest.tree_start, nodes, "right") - 1
        columns = (
            numbers,
            nodes - forest.roots[numbers],
            reached.weights[part],
            forest.counts[nodes],
        )
        leaves = [
            {
                "tree": tree,
                "leaf": leaf,
                "weight": weight,
                "counts": dict(zip(classes, counts, strict=True)),
            }
            for tree, leaf, weight, counts in zip(*(c.tolist() for c in columns), strict=True)
        ]
        if isinstance(trees, Corrector):
            for leaf, shifts in zip(leaves, trees.added_at(nodes).tolist(), strict=True):
                leaf["tree"] += self.model.forest.n_trees
                leaf["adds"] = dict(zip(classes, shifts, strict=True))
        if self.rules:
            # Rows without gaps or unseen categories all have the same rule for a leaf.
            values = matrix[:, row]
            if (np.isnan(values) | (values == UNSEEN) & (trees.schema.n_categories >= 0)).any():
                paths = Paths(trees, values)
            for leaf, node in zip(leaves, nodes.tolist(), strict=True):
                leaf["rule"] = paths.rule(node)
        return leaves
