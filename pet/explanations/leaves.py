"""The leaves that rows reach, with their counts."""

from typing import Any

import numpy as np

from pet.explanations.rules import Paths, Trees
from pet.model.correction import Corrector
from pet.model.predictor import Predictor
from pet.tables.kinds import UNSEEN
from pet.trees.predict.averaging import Budget, ends


class _Reached:
    """Where some rows end in a forest, whose trees are numbered from `first_tree`."""

    def __init__(self, trees: Trees, matrix: np.ndarray, first_tree: int, budget: Budget | None):
        self.trees = trees
        self.matrix = matrix
        self.first_tree = first_tree
        self.ends = ends(trees.compiled, matrix, budget)
        self._whole_rows = Paths(trees)

    def _paths(self, row: int) -> Paths:
        """Rows without gaps or unseen categories all have the same rule for a leaf."""
        values = self.matrix[:, row]
        is_unknown = np.isnan(values) | (values == UNSEEN) & (self.trees.schema.n_categories >= 0)
        return Paths(self.trees, values) if is_unknown.any() else self._whole_rows

    def of_row(self, row: int, classes: tuple[str, ...], rules: bool) -> list[dict[str, Any]]:
        forest = self.trees.forest
        part = slice(*self.ends.offsets[row : row + 2])
        nodes = self.ends.nodes[part]
        trees = np.searchsorted(forest.tree_start, nodes, "right") - 1
        numbers = trees + self.first_tree, nodes - forest.roots[trees]
        fields = *numbers, self.ends.weights[part], forest.counts[nodes]
        leaves = [
            {
                "tree": tree,
                "leaf": leaf,
                "weight": weight,
                "counts": dict(zip(classes, counts, strict=True)),
            }
            for tree, leaf, weight, counts in zip(*(f.tolist() for f in fields), strict=True)
        ]
        if isinstance(self.trees, Corrector):
            for leaf, shifts in zip(leaves, self.trees.added_at(nodes).tolist(), strict=True):
                leaf["adds"] = dict(zip(classes, shifts, strict=True))
        if rules:
            paths = self._paths(row)
            for leaf, node in zip(leaves, nodes.tolist(), strict=True):
                leaf["rule"] = paths.rule(node)
        return leaves


class LeafLists:
    """The leaves that some rows reach. A row's list is made when it is asked for."""

    def __init__(
        self,
        model: Predictor,
        matrix: np.ndarray,
        rules: bool,
        with_correction: bool,
        budget: Budget | None,
    ) -> None:
        self.classes = model.classes
        self.rules = rules
        self.parts = [_Reached(model, matrix, 0, budget)]
        if with_correction and (corrector := model.corrector):
            extended = corrector.extended(matrix)
            self.parts.append(_Reached(corrector, extended, model.forest.n_trees, budget))

    def of_row(self, row: int) -> list[dict[str, Any]]:
        return [leaf for part in self.parts for leaf in part.of_row(row, self.classes, self.rules)]
