"""The tree that a report shows: a few leaves that stand for the model, or the model itself."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pet.evaluation.assessment import Assessment
from pet.explanations.rules import outline
from pet.explanations.summary import log_odds_by_class, node_summary, shown_class
from pet.learners.distillation import GROWTH, node_counts, node_totals, soft_labels
from pet.learners.factory import TreeFactory, TreeSpec
from pet.scoring.model import Model
from pet.tables.kinds import UNSEEN
from pet.tables.lexicon import SCORES
from pet.tables.schema import Feature, Schema
from pet.tables.training_set import TrainingSet
from pet.trees.pruning import best_splits, keep_splits

N_LEAVES = 8
MAX_LEAVES = 16  # with many classes
MAX_OWN_LEAVES = 64
MAX_ROWS = 4000
MIN_SHARE = 0.01  # of the rows in a leaf


@dataclass(frozen=True)
class ShownTree:
    """A model of one tree. If it stands for another, `fidelity` is the share of the variance in
    that one's probabilities that its leaves explain."""

    model: Model
    fidelity: float | None = None

    def lines(self) -> list[dict[str, Any]]:
        """Each node in reading order, with its counts and probability. Of two classes, `hits` is
        the count of the rarer."""
        shown = shown_class(self.model)
        counts = self.model.forest.counts
        return [
            {"line": line, "hits": counts[line.node, shown or 0]}
            | node_summary(self.model, line.node, shown)
            for line in outline(self.model, 0, MAX_OWN_LEAVES)
        ]


def _columns(model: Model, matrix: np.ndarray) -> tuple[Schema, np.ndarray]:
    """The features that the tree may test, and their values. A text gives whether it is missing,
    and the log-odds that its words add to each class: lists of its names would be unreadable."""
    features = [replace(f, kind="categorical") if f.is_text else f for f in model.schema.features]
    # The grower knows no unseen category, so one counts as missing.
    own = matrix[: len(features)]
    columns = [np.where((own == UNSEEN) & (model.schema.n_categories >= 0)[:, None], np.nan, own)]
    for place, rows in model.schema.measure_rows.items():
        features[place] = replace(features[place], categories=("any text",))
        columns[0][place] *= 0
        for shown, added in log_odds_by_class(model, matrix[rows][SCORES:].T):
            features.append(Feature(f"{features[place].name}: words for {shown}", "numeric"))
            columns.append(added.round(2)[None])
    return Schema(tuple(features)), np.concatenate(columns)


def _surrogate(assessment: Assessment) -> ShownTree:
    model = assessment.model
    taught = assessment.probabilities
    weights = assessment.weights
    schema, matrix = _columns(model, assessment.matrix.whole)
    data = TrainingSet(schema, model.classes, matrix, assessment.labels, weights)
    rows, drawn = assessment.drawn(MAX_ROWS)
    lesson = replace(data.take(rows), weights=drawn * MAX_ROWS / drawn.sum())
    spec = TreeSpec(GROWTH._replace(min_cases=MIN_SHARE * MAX_ROWS))
    tree = TreeFactory(soft_labels(lesson, taught[rows]), 0).grow((0, spec))
    cases = replace(data, weights=assessment.sample.cases)
    cases = replace(cases, weights=cases.row_weights * (weights > 0))
    tree, _ = keep_splits(tree, tree.sum_over_children(node_counts(tree, cases).sum(1) == 0) == 0)
    n_leaves = int(np.clip(len(model.classes), N_LEAVES, MAX_LEAVES))
    tree, _ = keep_splits(tree, best_splits(tree, n_leaves, np.zeros(tree.n_nodes, np.bool_)))

    totals = node_totals(tree, data, taught * weights[:, None])
    sizes = totals.sum(axis=1)
    means = totals / sizes[:, None]
    explained = (sizes * (tree.n_children == 0)) @ np.sum((means - means[0]) ** 2, axis=1)
    variance = weights @ np.sum((taught - means[0]) ** 2, axis=1)
    tree = replace(tree, counts=node_counts(tree, cases))
    # A rule names the gaps of these rows, whatever training had.
    gaps = zip(schema.features, [bool(np.isnan(x).any()) for x in matrix], strict=True)
    schema = Schema(tuple(replace(feature, has_missing=has) for feature, has in gaps))
    small = Model("tree", schema, model.classes, tree, means, "measured rows", model.frequencies)
    return ShownTree(small, float(explained / variance) if variance > 1e-18 * sizes[0] else 1.0)


def tree_for(model: Model, assessment: Assessment | None) -> ShownTree | None:
    """The model if it is one small tree, or else a tree grown on its probabilities for the rows."""
    if model.n_trees == 1 and model.forest.n_leaves <= MAX_OWN_LEAVES:
        return ShownTree(model)
    return None if assessment is None else _surrogate(assessment)
