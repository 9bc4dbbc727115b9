"""One tree of a model, as an indented outline or as rules."""

from typing import Any

from pet.errors import PetError
from pet.explanations.rules import outline, rule
from pet.explanations.summary import correction_summary, node_summary, shown_class
from pet.scoring.model import Model


class Outline:
    """The nodes of a tree down to `depth`, or with `rules` only the last ones. A correction's
    trees are numbered after the bag's."""

    def __init__(self, model: Model, tree: int, depth: int | None, rules: bool) -> None:
        if tree >= model.n_trees:
            raise PetError(f"the trees are numbered from 0 to {model.n_trees - 1}")
        forest = model.forest
        corrects = tree >= forest.n_trees
        trees = model.corrector if corrects and model.corrector else model
        place = tree - forest.n_trees if corrects else tree
        if depth is None:
            depth = 64 if corrects or (forest.n_trees == 1 and forest.n_leaves <= 64) else 3
        summary = correction_summary if corrects else node_summary
        self.rules = rules
        self.nodes: list[dict[str, Any]] = [
            {"depth": line.depth, "condition": rule(trees, line.node) if rules else line.condition}
            | summary(model, line.node, shown_class(model))
            for line in outline(trees, place, depth, trees.forest.n_nodes)
            if line.is_last or not rules
        ]
        self.heading = f"Counts are {model.counts_are}."
        if corrects:
            which = "is one of the correction's, with what it adds to the log-odds"
            self.heading = f"Tree {tree} {which}.\n{self.heading}"
        elif forest.n_trees > 1:
            which = f"of {forest.n_trees}, with its own estimates before calibration"
            self.heading = f"Tree {tree} {which}.\n{self.heading}"

    def __str__(self) -> str:
        lines = [self.heading]
        for node in self.nodes:
            indent = "" if self.rules else "|  " * node["depth"]
            if "adds" in node:
                estimate = "log-odds({class_name}) {adds:+.4f}".format(**node)
            else:
                estimate = "P({class_name}) = {probability:.3f}".format(**node)
            lines.append(f"{indent}{node['condition']}: {estimate}  [{node['counts']}]")
        return "\n".join(lines)
