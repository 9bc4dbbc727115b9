"""What a column's cells mean to a feature. Every road in ends up here.

Cells come out as float64: NaN if missing, UNSEEN for an unknown category, infinity if refused.
"""

import math
import numbers
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from itertools import repeat
from typing import Any

import numpy as np
import polars as pl

from pet.errors import quoted
from pet.tables.dates import DateReader
from pet.tables.floats import as_written, restore_decimals
from pet.tables.fork_safety import needs_polars, polars_is_lost
from pet.tables.markers import MARKERS, NEVER_VALUES
from pet.tables.numbers import NumberCells, NumberReader, has_one_reading
from pet.tables.pandas_cells import Factors
from pet.tables.schema import Feature
from pet.tables.values import (
    BadValue,
    built_in,
    category_text,
    fold,
    is_number,
    milliseconds,
    without_zeros,
)

UNSEEN = -1.0
_PLAIN_NUMBERS = {int, float, type(None)}
_TRUTH = {"true": 1.0, "false": 0.0}


def _category(feature: Feature, value: Any) -> float:
    text = category_text(value)
    if text is None or feature.conventions.marks_missing(text):
        return math.nan
    code = feature.spellings.find(text)
    if code is None and feature.conventions.cuts_zeros:
        code = feature.spellings.find(without_zeros(text.strip()))
    if code is not None:
        return float(code)
    is_marker = fold(text) in NEVER_VALUES or (text.strip() == "NA" and not feature.has_codes)
    return math.nan if is_marker else UNSEEN


def _typed_number(feature: Feature, value: Any) -> float:
    if value is None:
        return math.nan
    is_real = isinstance(value, numbers.Real | Decimal)
    if not is_real or (isinstance(value, bool) and not feature.is_flag):
        raise BadValue(f"a {type(value).__name__} is not a number")
    with suppress(OverflowError):
        if not math.isinf(number := float(value)):
            return number
    raise BadValue("infinity is not a usable number")


def _date(feature: Feature, reader: DateReader, value: Any) -> float:
    if isinstance(value, date):
        return milliseconds(value)
    if (text := category_text(value)) is None or feature.conventions.marks_missing(text):
        return math.nan
    if is_number(text) and (moment := feature.from_serial(float(text))) is not None:
        return moment
    if not isinstance(value, str):
        raise BadValue(f"{quoted(value)} is not a date such as '2024-01-31'")
    return reader.read(value)


def _without_markers(feature: Feature, codes: np.ndarray) -> np.ndarray:
    gaps = feature.marker_codes
    return np.where(np.isin(codes, gaps), np.nan, codes) if gaps else codes


class ColumnReader:
    """Reads cells for one feature: under the model's conventions, unless a file has its own."""

    def __init__(
        self, feature: Feature, numbers: NumberReader | None = None, dates: DateReader | None = None
    ) -> None:
        own, self.feature = feature.conventions, feature
        self.numbers = numbers or NumberReader.usual(own, feature.distribution)
        self.dates = dates or DateReader(own.date_order, own.first_year)

    def _one(self, value: Any) -> float:
        """Any cell but a number written as text."""
        if self.feature.kind == "categorical":
            return _category(self.feature, value)
        if self.feature.kind == "date":
            return _date(self.feature, self.dates, built_in(value))
        return _typed_number(self.feature, built_in(value))

    def _one_or_infinity(self, value: Any) -> float:
        try:
            return self._one(value)
        except BadValue:
            return math.inf

    def problem(self, value: Any) -> str:
        """Why this cell is refused."""
        if self.feature.kind == "numeric" and isinstance(value, str) and not polars_is_lost():
            return self.numbers.problem(value)
        try:
            self._one(value)
        except BadValue as error:
            return str(error)
        return f"{quoted(value)} is out of range"

    def read(
        self, cells: pl.Series | Sequence[Any], parsed: NumberCells | None = None
    ) -> np.ndarray:
        """`parsed` spares parsing a column of text a second time."""
        codes = self._series(cells, parsed) if isinstance(cells, pl.Series) else self._values(cells)
        if self.feature.kind == "numeric":
            codes = as_written(codes)
        return _without_markers(self.feature, codes)

    def _written_numbers(self, texts: pl.Series, parsed: NumberCells | None = None) -> np.ndarray:
        codes, feature = self.numbers.read(parsed or NumberCells.parse(texts)), self.feature
        if (feature.conventions.missing or feature.is_flag) and (odd := np.isinf(codes)).any():

            def rescued(text: str) -> float:
                if feature.conventions.marks_missing(text):
                    return math.nan
                return _TRUTH.get(fold(text), math.inf) if feature.is_flag else math.inf

            codes[odd] = _by_distinct_value(texts.filter(odd), rescued)
        return codes

    def _values(self, values: Sequence[Any]) -> np.ndarray:
        types = set(map(type, values))
        encode: Callable[[Any], float] = self._one_or_infinity
        if self.feature.kind != "numeric":
            # True == 1, so distinct values stand for their cells only where there is no boolean.
            if types <= {str, int, type(None)} or types <= {str, float, type(None)}:
                encode = {value: encode(value) for value in set(values)}.__getitem__
            return np.fromiter(map(encode, values), np.float64, len(values))
        if types <= _PLAIN_NUMBERS:
            with suppress(OverflowError):
                return np.array(values, np.float64)
        codes, texts = np.empty(len(values)), {}
        for row, value in enumerate(values):
            if not isinstance(value, str):
                codes[row] = encode(value)
            elif self.numbers.mark == "." and has_one_reading(value):
                codes[row] = float(value)  # far quicker than polars for a few
            elif value.strip().lower() in MARKERS:
                codes[row] = math.nan
            else:
                texts[row] = str(value)
        if texts:
            needs_polars("reading numbers with marks or signs")
            codes[list(texts)] = self._written_numbers(pl.Series(texts.values(), dtype=pl.String))
        return codes

    def _series(self, series: pl.Series, parsed: NumberCells | None) -> np.ndarray:
        feature, dtype = self.feature, series.dtype
        if dtype == pl.Enum and feature.kind == "categorical" and dtype == feature.enum:
            return series.to_physical().cast(pl.Float64).to_numpy()
        if dtype in (pl.Categorical, pl.Enum, pl.Null):
            series, dtype = series.cast(pl.String), pl.String()
        if dtype.is_nested() or dtype == pl.Object:
            return self._values(series.to_list())
        if series.null_count() == len(series):
            return np.full(len(series), np.nan)
        if feature.kind == "numeric" and dtype == pl.String:
            return self._written_numbers(series, parsed)
        if feature.kind == "numeric" and dtype.is_numeric():
            exact = series.cast(pl.String) if dtype == pl.Decimal else series  # rounds just once
            return exact.cast(pl.Float64).to_numpy()
        if feature.kind == "date" and dtype in (pl.Date, pl.Datetime):
            return series.dt.epoch("ms").cast(pl.Float64).to_numpy()
        if feature.kind != "categorical" or dtype != pl.String:
            return _by_distinct_value(series, self._one_or_infinity)
        exact = series.cast(feature.enum, strict=False).to_physical()
        codes = exact.cast(pl.Float64).to_numpy()
        if exact.null_count() > series.null_count():
            rest, codes = (exact.is_null() & series.is_not_null()).to_numpy(), codes.copy()
            codes[rest] = _by_distinct_value(series.filter(rest), self._one_or_infinity)
        return codes


def _by_distinct_value(series: pl.Series, encode: Callable[[Any], float]) -> np.ndarray:
    distinct = series.unique().drop_nulls()
    codes = pl.Series([encode(value) for value in distinct.to_list()], dtype=pl.Float64)
    return series.replace_strict(distinct, codes, default=None, return_dtype=pl.Float64).to_numpy()


def encode_cells(feature: Feature, cells: pl.Series | Sequence[Any]) -> np.ndarray:
    """A column's cells as numbers, under the model's own conventions."""
    return ColumnReader(feature).read(cells)


def encode_numbers(feature: Feature, numbers: np.ndarray, codes: np.ndarray) -> None:
    """`encode_cells` for a numeric feature and an array of numbers, into `codes`."""
    codes[:] = numbers
    if numbers.dtype.kind == "f":
        restore_decimals(codes)
    if feature.marker_codes:
        codes[:] = _without_markers(feature, codes)


def encode_factors(feature: Feature, factors: Factors, codes: np.ndarray) -> None:
    """`encode_cells` for a categorical feature, into `codes`, reading each value only once."""
    places, distinct = factors
    exact = map(feature.spellings.exact.get, distinct, repeat(UNSEEN))
    table = np.array([*exact, math.nan], np.float64)  # a gap's place, -1, is the last
    if (is_inexact := table == UNSEEN).any():
        is_used = np.zeros(len(table), np.bool_)
        is_used[places] = True
        rest = np.flatnonzero(is_inexact & is_used).tolist()
        table[rest] = encode_cells(feature, [distinct[place] for place in rest])
    _without_markers(feature, table).take(places, out=codes, mode="wrap")


def problem_with(feature: Feature, value: Any) -> str:
    """Why a feature refuses this cell."""
    return ColumnReader(feature).problem(value)


def encode_value(feature: Feature, value: Any) -> float:
    """One cell, which raises BadValue if it is refused."""
    if math.isinf(code := float(encode_cells(feature, [value])[0])):
        raise BadValue(problem_with(feature, value))
    return code
