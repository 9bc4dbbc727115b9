"""A labelled table, encoded for learning."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from pet.errors import LimitError, PetError, RowError, listed, quoted
from pet.limits import MAX_CATEGORIES
from pet.statistics import numbered
from pet.tables.frames import to_series
from pet.tables.kinds import KINDS, UNSEEN, Text
from pet.tables.schema import Feature, Kind, Schema, find_column
from pet.tables.values import (
    EXACT_INTEGERS,
    MARKERS,
    BadValue,
    built_in,
    category_text,
    fold,
    is_number,
    plain,
)
from pet.tables.words import word_counts

MAX_CLASSES = 1000


@dataclass(frozen=True)
class TrainingSet:
    """Labelled rows as numbers, with their schema."""

    schema: Schema
    classes: tuple[str, ...]
    matrix: np.ndarray  # (features, rows)
    labels: np.ndarray  # places in `classes`
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None  # numbered from 0
    times: np.ndarray | None = None  # if the user named a column of them
    # Whether the weights count cases. Samples, folds and hold-outs then take cases, not rows.
    are_counts: bool = False
    texts: dict[int, np.ndarray] = field(default_factory=dict)  # by their features' places

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def row_groups(self) -> np.ndarray:
        return np.arange(len(self)) if self.groups is None else self.groups

    @property
    def cases(self) -> np.ndarray:
        """The number of cases that each row of counts stands for."""
        return self.row_weights.astype(np.int64)

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def class_weights(self) -> np.ndarray:
        return np.bincount(self.labels, self.row_weights, self.n_classes)

    def take(self, rows: np.ndarray) -> "TrainingSet":
        """Some of the rows, under the same schema and classes."""
        return replace(
            self,
            matrix=self.matrix.take(rows, axis=1),
            labels=self.labels[rows],
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else numbered(self.groups[rows]),
            times=None if self.times is None else self.times[rows],
            texts={place: texts[rows] for place, texts in self.texts.items()},
        )

    def matrix_for(self, schema: Schema) -> np.ndarray:
        """The rows as a model that was fitted under this table's schema takes them."""
        return schema.with_measures(self.matrix, self.texts)


def distinct_texts(series: pl.Series) -> tuple[str, ...]:
    """A column's categories, in an order that neither letter case nor file format changes."""
    texts = set()
    for value in (series if series.dtype == pl.Object else series.unique()).to_list():
        try:
            text = category_text(value)
        except BadValue as error:
            raise RowError(series.to_list().index(value), series.name, str(error)) from None
        if text is not None:
            texts.add(plain(text))
    if all(map(is_number, texts)):
        return tuple(sorted(texts, key=lambda text: (float(text), text)))
    return tuple(sorted(texts, key=lambda text: (fold(text), text)))


def _are_long_codes(series: pl.Series) -> bool:
    """Whole numbers too long for float64, which would merge them, or that repeat as codes do."""
    if not (series.dtype.is_integer() or series.dtype == pl.Decimal):
        return False
    rounded = series.cast(pl.Float64).drop_nulls()
    if not (rounded.abs() >= EXACT_INTEGERS).any():
        return False
    distinct = series.drop_nulls().n_unique()
    return rounded.n_unique() < distinct or 2 * distinct <= len(rounded)


def _kind_of_objects(values: list[Any]) -> Kind:
    """Numbers or dates, if any text among them only marks a missing value."""
    typed = [v for v in values if not (v is None or (isinstance(v, str) and fold(v) in MARKERS))]
    if typed and all(isinstance(value, date) for value in typed):
        return "date"
    exact = (
        type(v) is float or (type(v) in (int, Decimal) and abs(v) < EXACT_INTEGERS) for v in typed
    )
    return "numeric" if typed and all(exact) else "categorical"


def kind_of(series: pl.Series) -> Kind:
    """The kind that a typed column's type stands for."""
    if series.dtype == pl.Object:
        return _kind_of_objects([built_in(value) for value in series.to_list()])
    if series.dtype.is_numeric() or series.dtype == pl.Duration:
        return "categorical" if _are_long_codes(series) else "numeric"
    return "date" if series.dtype in (pl.Date, pl.Datetime) else "categorical"


def feature_of(series: pl.Series, kind: Kind) -> Feature:
    """What reads a typed column as this kind."""
    return Feature(series.name, kind, distinct_texts(series) if KINDS[kind].has_categories else ())


def refuse_any(is_bad: np.ndarray, series: pl.Series, problem: Callable[[Any], str]) -> None:
    """Raise the `problem` of the first bad cell."""
    if is_bad.any():
        row = int(is_bad.argmax())
        raise RowError(row, series.name, problem(series[row]))


def checked_codes(feature: Feature, series: pl.Series) -> np.ndarray:
    """A column's cells as numbers. The first that is refused raises."""
    codes = feature.encode(series)
    refuse_any(np.isinf(codes), series.alias(feature.name), feature.reader.problem)
    return codes


def _learn_feature(
    series: pl.Series, kind: Kind, written: Schema, weights: np.ndarray | None
) -> tuple[Feature, np.ndarray, np.ndarray | None]:
    """The feature, its codes, and its texts if it has any."""
    feature = feature_of(series, kind)
    if len(feature.categories) > MAX_CATEGORIES:
        raise LimitError(
            f"column {series.name!r} has {len(feature.categories):,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}; drop it if it is an identifier"
        )
    codes = checked_codes(feature, series)
    conventions = written.column(series.name, kind).conventions
    feature = replace(feature, has_missing=bool(np.isnan(codes).any()), conventions=conventions)
    if not feature.is_text:
        return feature.with_distribution(codes, weights), codes, None
    texts = np.array(Text(feature).texts(series, codes), object)
    return feature.with_distribution(word_counts(texts), weights), codes, texts


def encode_labels(labels: pl.Series, classes: tuple[str, ...]) -> np.ndarray:
    """Each label's place in `classes`, or -1 for none. An unknown class is an error."""
    codes = checked_codes(Feature(labels.name, "categorical", classes), labels)
    refuse_any(
        codes == UNSEEN,
        labels,
        lambda label: f"the class {quoted(label)} is not one of {listed(classes)}",
    )
    return np.nan_to_num(codes, nan=-1).astype(np.int64)


def encode_weights(weights: pl.Series, may_lack: np.ndarray | None = None) -> np.ndarray:
    """The weights as numbers. A row that `may_lack` its weight then has the mean of the others."""
    codes = checked_codes(Feature(weights.name, "numeric"), weights)
    if may_lack is not None and not np.isnan(codes).all():
        codes = np.where(may_lack & np.isnan(codes), np.nanmean(codes), codes)
    refuse_any(
        ~((codes >= 0) & (codes < 1e100)),
        weights,
        lambda weight: f"a weight must be a number from 0 to 1e100, not {quoted(weight)}",
    )
    return np.array(codes)


def refuse_as_time(feature: Feature) -> None:
    """Refuse a column of times that holds no moments."""
    if not (feature.is_date or feature.is_numeric):
        raise PetError(f"the time column {feature.name!r} must hold dates or numbers")


def checked_times(column: pl.Series) -> np.ndarray:
    """The times as numbers. None may be missing."""
    feature = Feature(column.name, kind_of(column))
    refuse_as_time(feature)
    times = checked_codes(feature, column)
    refuse_any(np.isnan(times), column, lambda _: "the time is missing")
    return times


def number_groups(groups: pl.Series) -> np.ndarray:
    """A row with no group is a group of its own."""
    codes = feature_of(groups, "categorical").encode(groups)
    codes = np.where(np.isnan(codes), -1 - np.arange(len(codes)), codes)
    return numbered(codes)


def _as_series(role: str, column: Any) -> Any:
    return column if isinstance(column, pl.Series | None) else to_series(role, column)


def _checked_labels(
    labels: pl.Series, weights: pl.Series | None, classes: tuple[str, ...]
) -> tuple[np.ndarray, np.ndarray | None]:
    """The labels and weights as numbers, if there is something to learn from them."""
    if len(classes) > MAX_CLASSES:
        raise LimitError(
            f"the target has {len(classes):,} distinct values, and the limit is {MAX_CLASSES:,} "
            "classes; is it a quantity or an identifier?"
        )
    codes = encode_labels(labels, classes)
    refuse_any(codes < 0, labels, lambda _: "the label is missing")
    row_weights = None if weights is None else encode_weights(weights)
    if row_weights is not None and not row_weights.any():
        raise PetError("all weights are zero")
    present = np.flatnonzero(np.bincount(codes, row_weights))
    if len(present) < 2:
        raise PetError(f"there is only one class, {classes[present[0]]!r}; two are needed")
    return codes, row_weights


def training_set(
    frame: pl.DataFrame,
    labels: Any,
    weights: Any = None,
    groups: Any = None,
    categorical: Collection[str] = (),
    classes: tuple[str, ...] | None = None,
    written: Schema | None = None,
) -> TrainingSet:
    """The training set of a frame and its labels.

    `written` has the conventions of the file that the frame was read from, and says which columns
    are text.
    """
    written = written or Schema(())
    labels = _as_series("label", labels)
    weights = _as_series("weight", weights)
    groups = _as_series("group", groups)
    classes = classes or distinct_texts(labels)
    codes, row_weights = _checked_labels(labels, weights, classes)
    as_categories = {find_column(name, frame.columns) for name in categorical}
    features = []
    texts = {}
    matrix = np.empty((frame.width, frame.height))
    for place, series in enumerate(frame):
        kind = "categorical" if series.name in as_categories else kind_of(series)
        kind = "text" if written.kinds.get(series.name) == "text" else kind
        feature, matrix[place], own = _learn_feature(series, kind, written, row_weights)
        features.append(feature)
        if own is not None:
            texts[place] = own
    row_groups = None if groups is None else number_groups(groups)
    if row_weights is None or row_weights.all():
        schema = Schema(tuple(features), written.conventions)
        return TrainingSet(schema, classes, matrix, codes, row_weights, row_groups, texts=texts)
    # A row of weight 0 is not there at all: it gives the schema no category either.
    kept = row_weights > 0
    weights = weights.filter(kept)
    groups = None if groups is None else groups.filter(kept)
    return training_set(
        frame.filter(kept), labels.filter(kept), weights, groups, categorical, classes, written
    )
