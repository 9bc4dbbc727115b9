"""The tests that could split a node, ranked by gain, for a person to choose from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from pet.errors import PetError
from pet.learners.c45 import ID3
from pet.learners.factory import TreeFactory
from pet.learners.forcing import parse_condition
from pet.tables.training_set import TrainingSet
from pet.tables.values import date_text, number_text
from pet.trees.grow.workspace import LOW_RANK


class RatedTest(NamedTuple):
    """A feature's best test at a node. A categorical feature has no threshold."""

    feature: int
    threshold: float | None
    gain: float  # bits for each case
    gain_ratio: float


def follow(data: TrainingSet, weights: np.ndarray, feature: int, taken: np.ndarray) -> np.ndarray:
    """The weights down one branch. A row that lacks the value comes along in part."""
    missing = np.isnan(data.matrix[feature])
    share = weights[taken].sum() / max(weights[~missing].sum(), 1e-300)
    return np.where(missing, share, taken) * weights


def rate_tests(factory: TreeFactory, weights: np.ndarray) -> list[RatedTest]:
    """Each feature's best test on the rows with these weights, by ID3's rules."""
    grower = factory.grower
    draws = np.ones(len(weights), np.int64)
    columns = grower.columns
    scratch = grower.workspace.scratch
    scratch.gain.fill(-np.inf)
    grower.grow(ID3.growth._replace(min_cases=1.0, max_depth=1), draws, weights)
    scratch = grower.workspace.scratch
    rated = []
    for feature in np.flatnonzero(scratch.gain > -np.inf).tolist():
        threshold = None
        if not columns.categorical[feature]:
            threshold = float(columns.values_of(feature)[scratch.test[feature, LOW_RANK]])
        gain = max(float(scratch.gain[feature]), 0.0)
        rated.append(RatedTest(feature, threshold, gain, gain / scratch.split_info[feature]))
    return sorted(rated, key=lambda test: -round(test.gain, 12))


def tests_at(data: TrainingSet, path: Sequence[str]) -> pl.DataFrame:
    """The table of ranked tests at the node that the conditions in `path` lead to."""
    weights = data.row_weights
    for text in path:
        feature, sign, code = parse_condition(data.schema, text)
        compare = {"=": np.equal, "<=": np.less_equal, ">": np.greater}[sign]
        weights = follow(data, weights, feature, compare(data.matrix[feature], code))
        if not weights.any():
            raise PetError(f"no row is left after {text!r}")
    rows = []
    for test in rate_tests(TreeFactory(data, 0), weights):
        chosen = data.schema.features[test.feature]
        show = date_text if chosen.kind == "date" else number_text
        text = chosen.name if test.threshold is None else f"{chosen.name}<={show(test.threshold)}"
        rows.append((text, chosen.name, test.gain, test.gain_ratio))
    schema = {"test": str, "feature": str, "gain": float, "gain_ratio": float}
    return pl.DataFrame(rows, schema, orient="row")
