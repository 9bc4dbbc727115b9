"""The linear term: for each feature, an amount that is added to the log-probabilities.

A number adds its weight times the normal score of its rank in training, which is interpolated
between knots and level beyond them. A category, and a gap, add their own weights. A text also adds
its terms' weights, which its `Lexicon` has already summed. Known values add 0 on average.

An unknown value adds 0. But the others may have been weighed against it, as a price is against what
was paid, and would then mislead. So their sum is shrunk to what it foretells of the whole.
"""

from dataclasses import dataclass

import numpy as np

from pet.compiled import U, allocating_kernel, inlined
from pet.tables.lexicon import SCORES
from pet.tables.schema import Schema

N_KNOTS = 12
N_FACTORS = 32
GAP, N_CATEGORIES, TEXT_SCORES, IS_COMPLETE = range(4)  # the columns of `layout`


@dataclass(frozen=True, eq=False)
class LinearTerm:
    """A linear term as it is stored."""

    knots: np.ndarray  # (features, knots), rising; the last may repeat
    scores: np.ndarray  # the normal score at each knot
    slopes: np.ndarray  # (features, lanes)
    levels: np.ndarray  # (levels, lanes): for each feature, its gap and then its categories
    loadings: np.ndarray  # (features, factors): two rows' product is their amounts' covariance

    def __post_init__(self) -> None:
        for array in vars(self).values():
            array.flags.writeable = False

    def suits(self, schema: Schema, n_lanes: int) -> bool:
        """Whether `amounts`, which checks no index, can safely use this with a model's features."""
        n_features = len(schema.features)
        n_levels = n_features + schema.n_categories.clip(0).sum()
        shapes = [*[(n_features, N_KNOTS)] * 2, (n_features, n_lanes), (n_levels, n_lanes)]
        shapes.append((n_features, min(n_features, N_FACTORS)))
        if [array.shape for array in vars(self).values()] != shapes:
            return False
        is_bounded = all(np.abs(a).max() < 1e6 for a in list(vars(self).values())[1:])
        return is_bounded and bool(np.isfinite(self.knots).all())

    def amounts(self, layout: np.ndarray, matrix: np.ndarray, apart: bool = False) -> np.ndarray:
        """What is added to each row, (1, lanes, rows); or if `apart`, (features, lanes, rows)."""
        matrix = np.ascontiguousarray(matrix)
        amounts = _amounts(self.knots, self.scores, self.slopes, self.levels, layout, matrix, apart)
        _shrink(self.loadings, layout, matrix, amounts)
        return amounts


def layout_of(schema: Schema) -> np.ndarray:
    """For each feature: its first place in `levels`, its number of categories, its text scores'
    first row, and whether training showed no gap in it."""
    layout = np.zeros((len(schema.features), 4), np.int64)
    layout[:, N_CATEGORIES] = schema.n_categories.clip(0)
    layout[1:, GAP] = np.cumsum(layout[:-1, N_CATEGORIES] + 1)
    layout[:, IS_COMPLETE] = [not feature.has_missing for feature in schema.features]
    for place, rows in schema.measure_rows.items():
        layout[place, TEXT_SCORES] = rows.start + SCORES
    return layout


@allocating_kernel
def normal_scores(knots: np.ndarray, scores: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The values' scores, and 0 for a gap. Halves keep the largest numbers from overflowing."""
    out = np.full(len(values), scores[0])
    for knot in range(N_KNOTS - 1):
        low = knots[knot] / 2
        high = knots[knot + 1] / 2
        if high - low > 1e-300:
            slope = (scores[knot + 1] - scores[knot]) / (high - low)
            for row in range(len(values)):
                value = values[U(row)] / 2
                value = value if value > low else low
                value = value if value < high else high
                out[U(row)] += (value - low) * slope
    for row in range(len(values)):
        out[U(row)] = out[U(row)] if values[U(row)] == values[U(row)] else 0.0
    return out


@allocating_kernel
def _amounts(
    knots: np.ndarray,
    scores: np.ndarray,
    slopes: np.ndarray,
    levels: np.ndarray,
    layout: np.ndarray,
    matrix: np.ndarray,
    apart: bool,
) -> np.ndarray:
    n_rows = matrix.shape[1]
    n_lanes = slopes.shape[1]
    out = np.zeros((len(layout) if apart else 1, n_lanes, n_rows))
    for feature in range(len(layout)):
        gap, n_categories, text_scores, _ = layout[feature]
        values = matrix[feature]
        ranks = values if n_categories else normal_scores(knots[feature], scores[feature], values)
        for lane in range(n_lanes):
            sums = out[feature * apart, lane]
            if not n_categories:
                if_gap = levels[gap, lane]
                slope = slopes[feature, lane]
                for row in range(n_rows):
                    is_gap = values[U(row)] != values[U(row)]
                    sums[U(row)] += if_gap if is_gap else slope * ranks[U(row)]
                continue
            for row in range(n_rows):
                value = values[U(row)]
                level = gap + 1 + np.int64(value) if value >= 0 else gap
                sums[U(row)] += 0.0 if value < 0 else levels[U(level), U(lane)]
            if text_scores:
                words = matrix[text_scores + lane]
                for row in range(n_rows):
                    sums[U(row)] += words[U(row)] if values[U(row)] >= 0 else 0.0
    return out


@inlined
def _is_unknown(value: float, is_complete: bool, has_categories: bool) -> bool:
    return (is_complete & (value != value)) | (has_categories & (value < 0))


@allocating_kernel
def _shrink(
    loadings: np.ndarray, layout: np.ndarray, matrix: np.ndarray, amounts: np.ndarray
) -> None:
    """Scale the amounts of each row with unknown values by the slope of the whole on their sum."""
    is_complete = layout[:, IS_COMPLETE] > 0
    has_categories = layout[:, N_CATEGORIES] > 0
    has_unknown = np.zeros(matrix.shape[1], np.bool_)
    for feature in range(len(layout)):
        kind = is_complete[feature], has_categories[feature]
        for row in range(len(has_unknown)):
            has_unknown[U(row)] |= _is_unknown(matrix[feature, U(row)], kind[0], kind[1])
    if not has_unknown.any():
        return
    whole = loadings.sum(axis=0)
    for at in np.flatnonzero(has_unknown):
        known = whole.copy()
        for feature in range(len(layout)):
            if _is_unknown(matrix[feature, at], is_complete[feature], has_categories[feature]):
                known -= loadings[feature]
        slope = np.sum(known * whole) / (np.sum(known * known) + 1e-12)
        amounts[:, :, at] *= min(max(slope, 0.0), 1.0)
