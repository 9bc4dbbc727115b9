"""Which features moved a row's probability: each split is credited with the change that it made."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from pet.compiled import allocating_kernel
from pet.predictor import Predictor
from pet.probabilities.correction import Corrector
from pet.trees.predict.averaging import Budget
from pet.trees.predict.blanks import blank_rows, with_one_blank
from pet.trees.predict.compiled_forest import CompiledForest
from pet.trees.predict.layout import FEATURE
from pet.trees.predict.traversal import ENDED, encode_rows, spread


@allocating_kernel
def _contributions(
    compiled: CompiledForest,
    parent: np.ndarray,
    values: np.ndarray,
    matrix: np.ndarray,
    mix: np.ndarray,
    left: int,
) -> tuple[np.ndarray, int]:
    out = np.zeros((matrix.shape[1], matrix.shape[0]))
    codes = np.empty(len(compiled.features), np.uint32)
    nodes = np.empty((2, compiled.most_pending), np.uint32)
    weights = np.empty((2, compiled.most_pending))
    waiting = np.zeros(compiled.most_pending)  # at a node: the weight of the ends below it so far
    for row in range(len(out)):
        encode_rows(compiled, matrix, row, 1, codes)
        for tree in range(len(compiled.roots)):
            root = compiled.roots[tree]
            n_ends, visited = spread(compiled, codes, 0, root, nodes, weights)
            for end in range(n_ends):
                node, weight = (
                    np.int64(nodes[ENDED, end]),
                    weights[ENDED, end] * compiled.tree_weight[tree],
                )
                following = np.int64(nodes[ENDED, end + 1] if end + 1 < n_ends else root)
                # Climb until the next end's path joins, so that each branch is credited once.
                while node != root:
                    while following > node:
                        following = np.int64(parent[following])
                    weight, waiting[node - root] = weight + waiting[node - root], 0.0
                    if following == node:
                        waiting[node - root] = weight
                        break
                    above = np.int64(parent[node])
                    change = 0.0
                    for c in range(values.shape[1]):
                        change += mix[row, c] * (values[node, c] - values[above, c])
                    out[row, compiled.routes[above, FEATURE]] += weight * change
                    node = above
            left -= 2 * visited
            if left < 0:
                return out, left
    return out, left


@dataclass(frozen=True)
class RowReasons:
    """The reasons for some rows: base_rate + contributions + remainder = uncalibrated."""

    place: int
    base_rate: float
    uncalibrated: np.ndarray
    features: np.ndarray  # (rows, top), largest change first
    values: np.ndarray
    contributions: np.ndarray
    remainder: np.ndarray

    def records(self, model: Predictor, part: slice) -> list[dict[str, Any]]:
        known = model.schema.features
        fields = self.uncalibrated, self.remainder, self.features, self.values, self.contributions
        return [
            {
                "class": model.classes[self.place],
                "base_rate": self.base_rate,
                "features": [
                    {"feature": known[f].name, "value": known[f].decode(x), "contribution": change}
                    for f, x, change in zip(*listed, strict=True)
                    if change
                ],
                "remainder": remainder,
                "uncalibrated": raw,
            }
            for raw, remainder, *listed in zip(*(f[part].tolist() for f in fields), strict=True)
        ]

    def columns(self, model: Predictor) -> Iterator[pl.Series]:
        """For each place, the feature, its value as text, and its contribution; null past a row's
        last reason. Then the terms that complete the sum."""
        known, names = model.schema.features, pl.Series(model.schema.names)
        places = zip(self.features.T, self.values.T, self.contributions.T, strict=True)
        for place, (features, values, changes) in enumerate(places, 1):
            texts = [known[f].text(x) for f, x in zip(features, values.tolist(), strict=True)]
            columns = names.gather(features), pl.Series(texts, dtype=pl.String), pl.Series(changes)
            for name, column in zip(("reason", "value", "contribution"), columns, strict=True):
                yield column.alias(f"{name}_{place}").scatter(np.flatnonzero(changes == 0), None)
        yield pl.Series("base_rate", np.full(len(self.remainder), self.base_rate))
        yield pl.Series("remainder", self.remainder)
        yield pl.Series("uncalibrated", self.uncalibrated)


def _credit(
    trees: Predictor | Corrector,
    values: np.ndarray,
    matrix: np.ndarray,
    mix: np.ndarray,
    budget: Budget,
) -> np.ndarray:
    """Each feature's part (rows, features) in the trees' `values`, which count for each row by its
    `mix` (rows, columns of values)."""
    mix, allowed = np.ascontiguousarray(mix), budget.nodes_for(len(mix))
    changes, left = _contributions(
        trees.compiled, trees.forest.parent, values, matrix, mix, allowed
    )
    budget.spend_down_to(left)
    return changes


def _log_mean(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(a - b) / (log a - log b), which turns a change of logarithms into one of values."""
    logs = np.log(a / b)
    return b * np.divide(np.expm1(logs), logs, out=np.ones(logs.shape), where=logs != 0)


def _changes(
    model: Predictor, matrix: np.ndarray, place: int, budget: Budget
) -> tuple[float, np.ndarray]:
    """The probability before any split, and what each feature adds to it (rows, features)."""
    forest, corrector = model.forest, model.corrector
    start = forest.tree_weight @ model.probabilities[forest.roots]
    chosen = np.tile(np.arange(len(start)) == place, (matrix.shape[1], 1)).astype(float)
    if corrector is None:
        return float(start[place]), _credit(model, model.probabilities, matrix, chosen, budget)
    shift = corrector.forest.tree_weight @ corrector.values[corrector.forest.roots]
    bag, before = model.bag_mean(matrix), corrector.corrected(start[None], shift[None])
    # The probability's change is exactly the sum of the log-scores' changes, times these.
    means = _log_mean(corrector.corrected(bag, corrector.shifts(matrix)), before)
    by_score = means[:, [place]] * (chosen - means / means.sum(axis=1, keepdims=True))
    slope, offset = corrector.blend.slope, corrector.blend.offset
    by_bag = by_score * slope / _log_mean(bag + offset, start + offset)
    by_tree, extended = by_score[:, -len(shift) :], corrector.extended(matrix)
    own = _credit(model, model.probabilities, matrix, by_bag, budget)
    added = _credit(corrector, corrector.values, extended, by_tree, budget)
    return float(before[0, place]), own + corrector.derivation.credited(added)


def find_reasons(
    model: Predictor,
    matrix: np.ndarray,
    raw: np.ndarray,
    place: int,
    top: int,
    budget: Budget | None,
    direction: Literal["up", "down"] | None = None,
) -> RowReasons:
    """The `top` features that moved each row's probability of the class at `place`; with a
    `direction`, only those that moved it that way."""
    fewer, places = with_one_blank(np.ascontiguousarray(matrix), blank_rows(matrix))
    base_rate, changes = _changes(model, fewer, place, budget or Budget())
    changes = changes[places]
    # An unknown value is no reason. What little its splits change goes to the remainder.
    unlisted = model.unknown(matrix).T
    if direction is not None:
        unlisted |= changes < 0 if direction == "up" else changes > 0
    unexplained = changes.sum(axis=1, where=unlisted)
    changes[unlisted] = 0
    order = np.argsort(-np.abs(changes), axis=1, kind="stable")
    changes = np.take_along_axis(changes, order, axis=1)
    return RowReasons(
        place=place,
        base_rate=base_rate,
        uncalibrated=raw[:, place],
        features=order[:, :top],
        values=np.take_along_axis(matrix.T, order[:, :top], axis=1),
        contributions=changes[:, :top],
        remainder=changes[:, top:].sum(axis=1) + unexplained,
    )
