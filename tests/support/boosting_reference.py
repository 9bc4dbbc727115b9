"""A slow, obvious booster: plain sums of floats over every candidate cut, on the values themselves.

A set of rows is a mask. A `matrix` is (features, rows), with NaN for a gap.
"""

import numpy as np
from scipy.special import softmax


def score(gradients, hessians, rows, l2):
    """For each lane, twice the nats that a Newton step on these rows would save."""
    return gradients[rows].sum(axis=0) ** 2 / (hessians[rows].sum(axis=0) + l2)


def cuts_of_a_number(column, rows):
    for value in np.unique(column[rows & ~np.isnan(column)]):
        yield rows & (column <= value), 0
        yield rows & ((column <= value) | np.isnan(column)), 0


def cuts_of_a_category(column, rows, gradients, hessians, penalties):
    """The categories, a gap among them, are put in order of their step in one lane: that in which
    they differ most, or the first if they differ in none."""
    codes, l2 = np.nan_to_num(column, nan=-1), penalties.category_l2
    parts = [rows & (codes == code) for code in np.unique(codes[rows])]
    spread = sum(score(gradients, hessians, part, l2) for part in parts)
    lane = np.maximum(spread - score(gradients, hessians, rows, l2), 0).argmax()
    parts.sort(key=lambda part: gradients[part, lane].sum() / (hessians[part, lane].sum() + l2))
    for size in range(1, len(parts)):
        yield np.any(parts[:size], axis=0), penalties.category_cost * (len(parts) - 2)


def best_split(matrix, categorical, rows, gradients, hessians, penalties):
    """The best gain, and the two children."""
    best = 0, []
    unsplit = score(gradients, hessians, rows, penalties.l2).sum()
    for column, is_category in zip(matrix, categorical, strict=True):
        cuts = (
            cuts_of_a_category(column, rows, gradients, hessians, penalties)
            if is_category
            else cuts_of_a_number(column, rows)
        )
        for first, cost in cuts:
            children = [first, rows & ~first]
            if all(hessians[child].sum() >= penalties.min_hessian for child in children):
                split = sum(score(gradients, hessians, c, penalties.l2).sum() for c in children)
                if split - unsplit - cost > best[0]:
                    best = split - unsplit - cost, children
    return best


def grow(matrix, categorical, gradients, hessians, n_leaves, penalties):
    """The rows of each leaf, after splitting the leaf with the best split again and again."""

    def examined(rows):
        return rows, *best_split(matrix, categorical, rows, gradients, hessians, penalties)

    leaves = [examined(np.ones(len(gradients), bool))]
    while len(leaves) < n_leaves and max(gain for _, gain, _ in leaves) > 0:
        _, _, children = leaves.pop(np.argmax([gain for _, gain, _ in leaves]))
        leaves += map(examined, children)
    return [rows for rows, _, _ in leaves]


def boost(matrix, categorical, labels, weights, start, params, n_trees, max_step):
    """The rows' probabilities after `n_trees` that each see all rows and all features."""
    scores, n_classes = np.log(start), start.shape[1]
    lanes = slice(1 if n_classes == 2 else 0, None)
    for _ in range(n_trees):
        p = softmax(scores, axis=1)
        gradients = (weights[:, None] * (np.eye(n_classes)[labels] - p))[:, lanes]
        hessians = (weights[:, None] * p * (1 - p))[:, lanes]
        penalties = params.penalties
        for rows in grow(matrix, categorical, gradients, hessians, params.n_leaves, penalties):
            step = gradients[rows].sum(axis=0) / (hessians[rows].sum(axis=0) + penalties.l2)
            scores[rows, lanes] += params.rate * np.clip(step, -max_step, max_step)
    return softmax(scores, axis=1)
