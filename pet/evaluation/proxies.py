"""How well a model's features, each alone and all together, tell a column such as sex.

What they tell is learnt on half of a sample and measured on the other half, so a feature gains
nothing from having many values.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from pet.evaluation.resampling import SampleDesign
from pet.evaluation.segmentation import Segmentation
from pet.learners.fitting import fit
from pet.learners.methods import settings_from
from pet.metrics import auc
from pet.statistics import effective_rows, equal_bands, numbered
from pet.tables.lexicon import SCORES
from pet.tables.schema import ColumnNames, Feature, Schema
from pet.tables.training_set import TrainingSet

PROXY_ROWS = 20_000
MIN_CASES = 20  # in a segment and outside it, in each half
MIN_AUC = 0.55  # a feature that tells less is no proxy, however sure that is
N_BANDS = 20
SEED = 0x9E3779B9  # not a small one, whose draws may have made a user's test table
RISK = 0.05  # that anything is called a proxy for a column that nothing tells


@dataclass(frozen=True)
class Proxy:
    """How well a `feature`, or all of them if it is None, tells the segment that it tells most
    surely, `value`, from the others. An `auc` of 0.5 tells nothing, and `chance` is what luck
    could give. It `is_proxy` if it is above that and at least 0.55."""

    feature: str | None
    value: str
    auc: float
    chance: float
    is_proxy: bool


@dataclass(frozen=True)
class Proxies:
    """What the model's other features tell of a `column`, which may be one itself, in so many
    `rows`. `together` is None, and there are no `features`, if that could not be judged."""

    column: str
    is_feature: bool
    rows: int
    together: Proxy | None
    features: list[Proxy]


class Features(NamedTuple):
    """A sample of the measured rows: their places, how they count, and the model's matrix."""

    schema: Schema
    rows: np.ndarray
    sample: SampleDesign
    matrix: np.ndarray

    @classmethod
    def drawn(
        cls, schema: Schema, sample: SampleDesign, read: Callable[[np.ndarray], np.ndarray]
    ) -> "Features":
        """`read` gives the matrix of the rows at some ascending places."""
        random = np.random.default_rng([SEED, 0])
        cases = (sample.weights > 0).astype(int) if sample.cases is None else sample.cases
        times = random.binomial(cases, min(PROXY_ROWS / max(cases.sum(), 1), 1))
        rows = np.repeat(np.arange(len(cases)), times)
        weights = np.ones(len(rows)) if sample.are_counts else sample.weights[rows]
        groups = np.arange(len(rows)) if sample.groups is None else numbered(sample.groups[rows])
        return cls(schema, rows, SampleDesign(weights, groups), read(rows))

    def includes(self, column: str) -> bool:
        return ColumnNames(self.schema.names).find(column) is not None

    def beside(self, column: str) -> Iterator[tuple[Feature, np.ndarray]]:
        """The other features' values. A text is the log-odds that the model takes from it."""
        itself = ColumnNames(self.schema.names).find(column)
        for place, feature in enumerate(self.schema.features):
            if place == itself:
                continue
            if feature.is_text:
                for values in self.matrix[self.schema.measure_rows[place]][SCORES:]:
                    yield Feature(feature.name, "numeric"), values
            else:  # the learner knows no unseen category, so one counts as missing
                values = self.matrix[place]
                yield feature, np.where(feature.is_categorical & (values < 0), np.nan, values)


def _bins(feature: Feature, values: np.ndarray) -> np.ndarray:
    """Each row's category or band, from 1. A gap is 0."""
    known = ~np.isnan(values)
    bins = np.zeros(len(values), np.int64)
    if feature.is_categorical:
        bins[known] = 1 + numbered(values[known])
    elif known.any():
        bins[known] = 1 + equal_bands(values[known], np.ones(known.sum()), N_BANDS)
    return bins


class _Halves:
    """Rows that are each in one segment, halved with their groups whole. `errors` has the standard
    error of an AUC that tells nothing, for each segment that is large enough to test."""

    def __init__(self, values: list[str], codes: np.ndarray, sample: SampleDesign) -> None:
        self.values = values
        self.codes = codes
        self.weights = sample.weights
        self.groups = np.arange(len(codes)) if sample.groups is None else sample.groups
        self.random = np.random.default_rng([SEED, 1])
        heads = self.random.random(self.groups.max(initial=0) + 1) < 0.5
        self.is_held = heads[self.groups]
        self.errors = {}
        for code in np.unique(codes).tolist():
            sides = codes == code, codes != code
            sizes = np.array([self._size(side & self.is_held) for side in sides])
            taught = min(np.count_nonzero(side & ~self.is_held) for side in sides)
            if min(taught, *sizes) >= MIN_CASES:
                self.errors[code] = float(np.sqrt(np.sum(1 / sizes) / 12))

    def _size(self, rows: np.ndarray) -> float:
        """The evidence in some rows, if those of a group were all alike."""
        sizes = np.bincount(self.groups[rows], self.weights[rows])
        return effective_rows(sizes) if rows.any() else 0

    def _table(self, bins: np.ndarray, weights: np.ndarray) -> np.ndarray:
        shape = bins.max() + 1, len(self.values)
        return np.bincount(bins * shape[1] + self.codes, weights, np.prod(shape)).reshape(shape)

    def alone(self, bins: np.ndarray) -> dict[int, float]:
        """Each segment's AUC, when a row's score is the segment's share of the row's bin."""
        taught = self._table(bins, self.weights * ~self.is_held / self.weights.mean())
        held = self._table(bins, self.weights * self.is_held)
        usual = taught.sum(axis=0) / taught.sum()
        scores = (taught + usual) / (taught.sum(axis=1, keepdims=True) + 1)
        sizes = held.sum(axis=1)
        hits = held / np.maximum(sizes, 1e-300)[:, None]
        return {code: auc(scores[:, code], hits[:, code], sizes) for code in self.errors}

    def together(self, columns: list[tuple[Feature, np.ndarray]]) -> dict[int, float]:
        """Each segment's AUC under a model that is fitted to tell the segments."""
        matrix = np.array([values for _, values in columns])
        features = (replace(feature, name=str(at)) for at, (feature, _) in enumerate(columns))
        # Shuffled, so that the learner reads no order of time into them.
        taught = self.random.permutation(np.flatnonzero(~self.is_held))
        present, labels = np.unique(self.codes[taught], return_inverse=True)
        data = TrainingSet(
            Schema(tuple(features)),
            tuple(map(str, present)),
            matrix.take(taught, axis=1),
            labels,
            groups=numbered(self.groups[taught]),
        )
        scores = fit(data, settings_from({})).estimate(matrix.compress(self.is_held, axis=1))[1]
        codes = self.codes[self.is_held]
        return {
            code: auc(own, codes == code, self.weights[self.is_held])
            for code, own in zip(present.tolist(), scores.T, strict=True)
            if code in self.errors
        }

    def proxy(self, feature: str | None, areas: dict[int, float], n_tried: int) -> Proxy:
        critical = -ndtri(RISK / n_tried / len(areas))
        chance = {code: 0.5 + critical * self.errors[code] for code in areas}
        code = max(areas, key=lambda code: areas[code] - chance[code])
        is_proxy = bool(areas[code] > max(chance[code], MIN_AUC))
        return Proxy(feature, self.values[code], areas[code], float(chance[code]), is_proxy)


def find_proxies(column: str, segmentation: Segmentation, features: Features) -> Proxies:
    """Rows that lack the column are left out, unless it is a flag."""
    kept = ~segmentation.is_gap[features.rows] | segmentation.is_flag
    codes = segmentation.codes[features.rows][kept]
    halves = _Halves(segmentation.values, codes, features.sample.take(kept))
    columns = [(feature, values[kept]) for feature, values in features.beside(column)]
    found = Proxies(column, features.includes(column), len(codes), None, [])
    if not (halves.errors and columns):
        return found
    n_tried = len(columns) + 1
    each = [halves.proxy(f.name, halves.alone(_bins(f, values)), n_tried) for f, values in columns]
    each.sort(key=_strength, reverse=True)
    best: dict[str | None, Proxy] = {}
    for proxy in each:
        best.setdefault(proxy.feature, proxy)
    # All the features tell at least what one does, whatever the fitted model makes of them.
    fitted = halves.proxy(None, halves.together(columns), n_tried)
    together = max(fitted, replace(each[0], feature=None), key=_strength)
    return replace(found, together=together, features=list(best.values()))


def _strength(proxy: Proxy) -> tuple[bool, float]:
    return proxy.is_proxy, proxy.auc
