"""Choosing the features that a correction derives, by how much of the bag's errors they explain."""

from collections.abc import Iterator, Sequence
from itertools import combinations as subsets
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np

from pet.compiled import U, allocating_kernel
from pet.learners.factory import TreeFactory, Workers
from pet.model.derived import (
    MAX_CELLS,
    MAX_COMBINATIONS,
    MAX_SOURCES,
    Derivation,
    Derived,
    Operation,
    cell_keys,
    combinations,
    derive,
    rates,
)
from pet.statistics import numbered
from pet.tables.training_set import TrainingSet
from pet.trees.boost.bins import MAX_CATEGORIES, fill_bins

SCORING_ROWS = 20_000
N_SCORING_BINS = 12
CLEARLY = 3.0  # a candidate must explain this many times what chance would
MAX_NUMBERS = 20  # columns that are tried in pairs
MAX_CATEGORICALS = 10  # and in combinations
MAX_PAIRS = 16  # that are kept
MAX_COMBINED = 12
MAX_RATED = 64
MIN_RATED_CATEGORIES = 5  # sets do as well on fewer
N_RATED_CLASSES = 5
DATE_PARTS: tuple[Operation, ...] = ("weekday", "month", "day", "hour")

Sources = tuple[int, ...]  # places of columns
Candidate = TypeVar("Candidate")


@allocating_kernel
def _explained(
    cells: np.ndarray, n_cells: int, gradients: np.ndarray, hessians: np.ndarray
) -> tuple[float, float]:
    """How far the errors within each cell agree, and how much of that chance would give.

    A cell's score is its squared sum of gradients, less each row's own square, over its hessian.
    """
    n_lanes = gradients.shape[1]
    sums = np.zeros((n_cells, n_lanes))
    squares = np.zeros((n_cells, n_lanes))
    curvature = np.zeros((n_cells, n_lanes))
    for row in range(len(cells)):
        cell = U(cells[U(row)])
        for lane in range(n_lanes):
            gradient = gradients[U(row), U(lane)]
            sums[cell, U(lane)] += gradient
            squares[cell, U(lane)] += gradient * gradient
            curvature[cell, U(lane)] += hessians[U(row), U(lane)]
    curvature += 1
    variance = 2 * np.sum(((curvature - 1) / curvature) ** 2)
    return np.sum((sums * sums - squares) / curvature), np.sqrt(variance)


class _Errors(NamedTuple):
    """Some rows, with what their probabilities get wrong."""

    data: TrainingSet
    gradients: np.ndarray  # (rows, lanes)
    hessians: np.ndarray

    @classmethod
    def of(cls, data: TrainingSet, probabilities: np.ndarray) -> "_Errors":
        lanes = slice(1 if data.n_classes == 2 else 0, None)
        hits = data.labels[:, None] == np.arange(data.n_classes)
        weights = data.row_weights[:, None]
        p = probabilities[:, lanes]
        return cls(data, weights * (hits[:, lanes] - p), weights * p * (1 - p))

    def by_number(self, values: np.ndarray) -> tuple[float, float]:
        some = np.sort(values[:: 1 + len(values) // 256])
        edges = np.full(256, np.inf)
        codes = np.empty(len(values), np.uint8)
        edges[: N_SCORING_BINS - 1] = some[
            np.arange(1, N_SCORING_BINS) * len(some) // N_SCORING_BINS
        ]
        fill_bins(values, edges, N_SCORING_BINS - 1, codes)
        return _explained(codes, N_SCORING_BINS + 1, self.gradients, self.hessians)

    def by_cell(self, sources: Sequence[int]) -> tuple[float, float]:
        keys, cells = _cells(self.data, sources)
        return _explained(cells, len(keys), self.gradients, self.hessians)


def _cells(data: TrainingSet, sources: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The keys of the cells that the rows fall in, and each row's place among them."""
    keys = cell_keys(data.schema, data.matrix, sources)
    if keys.max() > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    is_seen = np.bincount(keys) > 0
    return np.flatnonzero(is_seen), (np.cumsum(is_seen) - 1)[keys]


def _values(data: TrainingSet, features: Sequence[Derived]) -> np.ndarray:
    """The values (features, rows) of derived features that need no labels."""
    none = np.empty(0, np.int64), np.empty((0, 1))
    arrays = Derivation(tuple(features), *none).arrays(data.schema, [1.0])
    return derive(arrays, data.matrix, False)


def _best(scores: dict[Candidate, float], count: int) -> list[Candidate]:
    return sorted(scores, key=scores.__getitem__, reverse=True)[:count]


def _pairs(errors: _Errors, places: list[int], workers: Workers) -> list[Derived]:
    """The differences and ratios that explain clearly more than either of their terms."""
    data = errors.data
    scores = dict[Derived, float]()
    candidates = list[Derived]()
    known = data.schema.features
    alone = {place: max(errors.by_number(np.array(data.matrix[place]))[0], 0) for place in places}
    for a, b in subsets(places, 2):
        # Were only one of them ever missing, a gap in the other would pass for one of its gaps.
        if (known[a].kind, known[a].has_missing) == (known[b].kind, known[b].has_missing):
            operations: list[Operation] = ["days"] if known[a].is_date else ["difference", "ratio"]
            candidates += [Derived(operation, (a, b)) for operation in operations]

    def rate(start: int) -> None:
        some = candidates[start : start + 16]
        for each, values in zip(some, _values(data, some), strict=True):
            score, noise = errors.by_number(values)
            score -= 0.5 * max(alone[source] for source in each.sources)
            if score > CLEARLY * noise:
                scores[each] = score

    workers.each(rate, range(0, len(candidates), 16))
    scores = {each: scores[each] for each in candidates if each in scores}  # in a fixed order
    better = {each.sources: each for each in reversed(_best(scores, len(scores)))}
    return _best({each: scores[each] for each in better.values()}, MAX_PAIRS)


def _combinations(errors: _Errors, firsts: list[int], places: list[int]) -> list[Sources]:
    """The combinations of one of `firsts` with other categories that explain clearly more than
    their parts. The best of each length are tried with one more column."""
    widths = errors.data.schema.n_categories + 1.0
    gains = dict[Sources, float]()
    growing: list[Sources] = [(place,) for place in firsts]
    scores: dict[Sources, float] = {(p,): errors.by_cell([p])[0] for p in places if firsts}
    for size in range(2, MAX_SOURCES + 1):
        longer = {tuple(sorted({*sources, place})) for sources in growing for place in places}
        for sources in sorted(longer - scores.keys()):
            if widths[list(sources)].prod() < MAX_CELLS:
                scores[sources], noise = errors.by_cell(sources)
                parts = (scores.get(part, 0) for part in subsets(sources, size - 1))
                gain = scores[sources] - max(0, *parts)
                if gain > CLEARLY * noise:
                    gains[sources] = gain
        growing = [sources for sources in _best(gains, MAX_COMBINED) if len(sources) == size][:3]
    return _best(gains, MAX_COMBINED)


def _counted_pairs(
    data: TrainingSet, rows: np.ndarray, errors: _Errors, wide: list[int], places: list[int]
) -> list[Sources]:
    """The pairs of categories whose mere rarity explains errors."""
    scores: dict[Sources, float] = {}
    for sources in subsets(sorted(places), 2):
        if not set(wide).isdisjoint(sources):
            _, cells = _cells(data, sources)
            score, noise = errors.by_number(np.bincount(cells)[cells[rows]].astype(float))
            if score > CLEARLY * noise:
                scores[sources] = score
    return _best(scores, MAX_COMBINED)


def choose_features(
    data: TrainingSet,
    unseen: np.ndarray,
    tempered: np.ndarray,
    ranked: list[int],
    seed: int,
    workers: Workers,
) -> list[Derived]:
    """The features to derive from the columns in `ranked`, the most useful first.

    `unseen` are the bag's out-of-bag probabilities. A row's own absence from a rare category
    makes them err away from that category's other rows, which hides the category's effect. So
    wide columns are judged against `tempered`, which is nearer the base rate.
    """
    rows = TreeFactory(data, seed).sample_rows(SCORING_ROWS)
    sample = data.take(rows)
    known = data.schema.features
    widths = data.schema.n_categories
    errors = _Errors.of(sample, unseen[rows])
    coarse = _Errors.of(sample, tempered[rows])
    dates = [place for place in ranked if known[place].is_date][:MAX_CATEGORICALS]
    features = [Derived(part, (place,)) for place in dates for part in DATE_PARTS]
    numbers = [place for place in ranked if widths[place] < 0 and not known[place].is_flag]
    features += _pairs(errors, numbers[:MAX_NUMBERS], workers)

    rated: list[Sources] = [(p,) for p in ranked if widths[p] >= MIN_RATED_CATEGORIES]
    tried = [place for place in ranked if widths[place] > 1][:MAX_CATEGORICALS]
    wide = [place for place in tried if widths[place] > MAX_CATEGORIES]
    narrow = [place for place in tried if place not in wide]
    rated = rated[:MAX_RATED] + _combinations(errors, narrow, narrow)
    rated += _combinations(coarse, wide, tried)
    commonest = np.argsort(-data.class_weights, kind="stable")[:N_RATED_CLASSES].tolist()
    for sources in rated:
        features += [Derived("rate", sources, c) for c in (commonest if commonest[2:] else [1])]
        if widths[list(sources)].max() > MAX_CATEGORIES:
            features.append(Derived("count", sources))
    counted = _counted_pairs(data, rows, coarse, wide, tried)
    return features + [Derived("count", sources) for sources in counted if sources not in rated]


def training_values(
    data: TrainingSet, features: Sequence[Derived], fold: np.ndarray
) -> Iterator[np.ndarray]:
    """Each derived feature's values for the training rows.

    A row's rates come from the other folds, and its counts leave out itself and its group, so
    that both say no more than they would of a new row. More folds than a few, or other folds for
    each feature, would let the trees work a row's label out from the differences.
    """
    base_rates = data.class_weights / data.class_weights.sum()
    weights = data.row_weights
    n_folds = int(fold.max()) + 1

    def elsewhere(cells: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        own = cells * n_folds + fold
        return np.maximum(np.bincount(cells, amounts)[cells] - np.bincount(own, amounts)[own], 0)

    for sources, run in groupby(features, lambda each: each.is_by_cell and each.sources):
        if not sources:
            yield from (_values(data, [each])[0] for each in run)
            continue
        _, cells = _cells(data, sources)
        total = elsewhere(cells, weights)
        for each in run:
            if each.operation == "rate":
                hits = elsewhere(cells, weights * (data.labels == each.of_class))
                yield rates(hits, total, base_rates[each.of_class])
            else:
                own = numbered(cells * len(data) + data.row_groups)
                yield np.bincount(cells, weights)[cells] - np.bincount(own, weights)[own]


def count_cells(data: TrainingSet, features: Sequence[Derived]) -> Derivation:
    """The features, with the class counts of all their cells."""
    n_classes = data.n_classes
    keys = [np.empty(0, np.int64)]
    counts = [np.empty((0, n_classes))]
    for number, sources in enumerate(combinations(features)):
        own, cells = _cells(data, sources)
        sums = np.bincount(cells * n_classes + data.labels, data.row_weights, len(own) * n_classes)
        keys.append(own * MAX_COMBINATIONS + number)
        counts.append(sums.reshape(-1, n_classes).astype(float))
    return Derivation(tuple(features), np.concatenate(keys), np.concatenate(counts))
