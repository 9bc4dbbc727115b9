"""How much data stands behind a probability, and a plausible range around it.

The range is Wilson's 90% interval for an effective number of rows, which falls as leaves get
smaller and as trees disagree, as the model's `Uncertainty` says. It is not a confidence interval:
docs/quality.md has its measured coverage. For a row with unknown values it also spans the answers
that knowing them might give.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pet.compiled import allocating_kernel
from pet.model.predictor import Predictor
from pet.model.uncertainty import Uncertainty
from pet.trees.predict.averaging import Budget, average_batch, shared_rows
from pet.trees.predict.blanks import blank_rows, with_one_blank
from pet.trees.predict.compiled_forest import CompiledForest
from pet.trees.predict.traversal import ENDED, encode_rows, spread

Z = 1.6448536269514722
# For a model that has no `Uncertainty` of its own:
SPREAD_KEPT = 0.42  # the part of the trees' standard deviation that averaging does not remove
LEAF_NOISE_KEPT = 0.55  # the same for the variance of a leaf's rate


@allocating_kernel
def _moments(
    compiled: CompiledForest, size: np.ndarray, values: np.ndarray, matrix: np.ndarray, left: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Over the leaves that each row reaches: the mean size, the mean squared probabilities, and
    the mean over trees of each tree's squared answer."""
    sizes = np.zeros(matrix.shape[1])
    squares = np.zeros((matrix.shape[1], values.shape[1]))
    tree_squares = np.zeros(squares.shape)
    answer = np.empty(values.shape[1])
    codes = np.empty(len(compiled.features), np.uint32)
    nodes = np.empty((2, compiled.most_pending), np.uint32)
    weights = np.empty((2, compiled.most_pending))
    for row in range(len(sizes)):
        encode_rows(compiled, matrix, row, 1, codes)
        for tree in range(len(compiled.roots)):
            n_ends, visited = spread(compiled, codes, 0, compiled.roots[tree], nodes, weights)
            answer[:] = 0
            for end in range(n_ends):
                node = nodes[ENDED, end]
                weight = weights[ENDED, end] * compiled.tree_weight[tree]
                sizes[row] += weight * size[node]
                for c in range(values.shape[1]):
                    squares[row, c] += weight * values[node, c] ** 2
                    answer[c] += weights[ENDED, end] * values[node, c]
            for c in range(values.shape[1]):
                tree_squares[row, c] += compiled.tree_weight[tree] * answer[c] ** 2
            left -= visited
            if left < 0:
                return sizes, squares, tree_squares, left
    return sizes, squares, tree_squares, left


@dataclass
class Evidence:
    """Each row's support, and the ends of its plausible range for each class."""

    support: np.ndarray  # the mean count in the leaves reached
    low: np.ndarray
    high: np.ndarray
    stable: np.ndarray | None = None  # whether the action is the cheapest across the ranges

    def records(self, classes: Sequence[str], part: slice) -> list[dict[str, Any]]:
        ranges = np.stack([self.low[part], self.high[part]], axis=2).tolist()
        records = [
            {"support": support, "plausible_range": dict(zip(classes, pairs, strict=True))}
            for support, pairs in zip(self.support[part].tolist(), ranges, strict=True)
        ]
        for place, stable in enumerate(() if self.stable is None else self.stable[part].tolist()):
            records[place]["action_is_stable"] = stable
        return records

    def columns(self, classes: Sequence[str]) -> dict[str, Any]:
        columns = {"support": self.support, "action_is_stable": self.stable}
        for name, low, high in zip(classes, self.low.T, self.high.T, strict=True):
            columns |= {f"low_{name}": low, f"high_{name}": high}
        return columns


def _wilson(p: np.ndarray, per_row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`per_row` is 1 / the number of rows."""
    centre = p + Z * Z * per_row / 2
    half = Z * np.sqrt(p * (1 - p) * per_row + (Z * per_row / 2) ** 2)
    return (centre - half) / (1 + Z * Z * per_row), (centre + half) / (1 + Z * Z * per_row)


def _all_moments(model: Predictor, matrix: np.ndarray, budget: Budget) -> list[np.ndarray]:
    """`_moments`. A row that ends at one leaf in each tree needs only means, which in a batch the
    faster scorer gives to the same bits."""
    forest = model.forest
    matrix = np.ascontiguousarray(matrix)
    walks = shared_rows(model.compiled, matrix)
    n_rows = matrix.shape[1]
    # The table of values costs about as much as walking this many rows.
    walks |= n_rows < forest.n_nodes / forest.n_trees
    moments = [np.empty(n_rows), *np.empty((2, n_rows, len(model.classes)))]
    if not walks.all():
        values = np.column_stack([forest.weight, model.probabilities**2])
        values.flags.writeable = False
        plain = matrix.compress(~walks, axis=1)
        means = average_batch(model.program, model.compiled, values, plain, budget)
        moments[0][~walks] = means[:, 0]
        moments[1][~walks] = moments[2][~walks] = means[:, 1:]
    walked = matrix.compress(walks, axis=1)
    allowed = budget.nodes_for(walked.shape[1])
    *found, left = _moments(model.compiled, forest.weight, model.probabilities, walked, allowed)
    budget.spend_down_to(left)
    for moment, part in zip(moments, found, strict=True):
        moment[walks] = part
    return moments


def _usual_uncertainty(model: Predictor) -> Uncertainty:
    alone = float(model.forest.tree_weight @ model.forest.tree_weight)  # 1 for a single tree
    leaf_noise = LEAF_NOISE_KEPT + (1 - LEAF_NOISE_KEPT) * alone
    return Uncertainty(SPREAD_KEPT**2, leaf_noise, 0.0, (0.0,) * len(model.schema.lexicons))


def weigh_evidence(
    model: Predictor, matrix: np.ndarray, raw: np.ndarray, final: np.ndarray, budget: Budget | None
) -> Evidence:
    """The evidence for encoded rows, given their uncalibrated and final probabilities."""
    calibrator = model.calibrator
    uncertainty = model.uncertainty or _usual_uncertainty(model)
    budget = budget or Budget()
    matrix = matrix[: len(model.schema.features)]
    fewer, places = with_one_blank(matrix, blank_rows(matrix))
    support, squares, tree_squares = (m[places] for m in _all_moments(model, fewer, budget))
    slope, offset = (calibrator.slope, calibrator.offset) if calibrator else (1.0, 1e-12)
    bag = model.bag_mean(fewer, budget)[places] if model.correction else raw
    if model.uncertainty is None:  # the range is the bag's, moved to the corrected answer
        raw = bag
    elif model.correction:
        offset = model.correction.blend.offset

    # The evidence is about the training population; priors then shift the range's odds.
    p = np.clip(model.calibrated(raw, model.frequencies), 1e-15, 1 - 1e-15)
    to_log_odds = slope * (1 + 2 * offset) / ((bag + offset) * (np.abs(1 - bag) + offset))
    variance = np.maximum(squares - bag**2 - 1e-14, 0)
    # More trees do not average away what unknown values hide, so that part counts in full.
    unknown = model.unknown(matrix)
    has_unknown = np.asarray(unknown.any(axis=0))
    leaf_variance = np.maximum(squares - tree_squares, 0) * has_unknown[:, None]
    variance += leaf_variance * (1 / uncertainty.disagreement - 1)
    per_row = uncertainty.disagreement * (variance * to_log_odds**2 * p * (1 - p))
    per_row += uncertainty.leaf_noise / np.maximum(support, 1e-9)[:, None] + uncertainty.floor
    for place, hidden in zip(model.schema.text_places, uncertainty.text_variances, strict=True):
        per_row += unknown[place, :, None] * hidden * p * (1 - p)
    low, high = _wilson(p, per_row)

    shown = np.clip(final, 1e-15, 1 - 1e-15)
    odds = shown / (1 - shown) * (1 - p) / p
    low, high = (odds * x / (odds * x + 1 - x) for x in (np.clip(low, 0, 1), np.clip(high, 0, 1)))
    return Evidence(support, np.minimum(low, final), np.maximum(high, final))
