"""Encoding one column of a frame, or of JSON rows, as float64 with NaN for missing.

An unknown category comes out as UNSEEN, and a cell that is not allowed as infinity.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from pet.errors import quoted
from pet.tables.schema import Feature
from pet.tables.values import BadValue, category_text, to_date, to_number

UNSEEN = -1.0
_PLAIN_NUMBERS = {int, float, type(None)}


def encode_value(feature: Feature, value: Any) -> float:
    if feature.kind == "numeric":
        return to_number(value)
    if feature.kind == "date":
        return to_date(value)
    text = category_text(value)
    if text is None:
        return math.nan
    code = feature.spellings.find(text)
    return UNSEEN if code is None else float(code)


def _lenient(feature: Feature) -> Callable[[Any], float]:
    def encode(value: Any) -> float:
        try:
            return encode_value(feature, value)
        except BadValue:
            return math.inf

    return encode


def problem_with(feature: Feature, value: Any) -> str:
    try:
        encode_value(feature, value)
    except BadValue as error:
        return str(error)
    return f"{quoted(value)} is out of range"


def encode_values(feature: Feature, values: Sequence[Any]) -> np.ndarray:
    types = set(map(type, values))
    if feature.kind == "numeric" and types <= _PLAIN_NUMBERS:
        try:
            return np.array(values, np.float64)
        except OverflowError:
            pass  # the slow road names the cell
    encode = _lenient(feature)
    # True == 1, so distinct values stand for their cells only where there is no boolean.
    if types <= {str, *_PLAIN_NUMBERS}:
        encode = {value: encode(value) for value in set(values)}.__getitem__
    return np.fromiter(map(encode, values), np.float64, len(values))


def _by_distinct_value(feature: Feature, series: pl.Series) -> np.ndarray:
    distinct = series.unique().drop_nulls()
    codes = pl.Series(encode_values(feature, distinct.to_list()))
    return series.replace_strict(distinct, codes, default=None, return_dtype=pl.Float64).to_numpy()


def encode_series(feature: Feature, series: pl.Series) -> np.ndarray:
    dtype = series.dtype
    if dtype == pl.Enum and feature.kind == "categorical" and dtype == feature.enum:
        return series.to_physical().cast(pl.Float64).to_numpy()
    if dtype in (pl.Categorical, pl.Enum, pl.Null):
        series, dtype = series.cast(pl.String), pl.String()
    if dtype.is_nested() or dtype == pl.Object or series.null_count() == len(series):
        return encode_values(feature, series.to_list())
    if feature.kind == "categorical":
        if dtype != pl.String:
            return _by_distinct_value(feature, series)
        quick = series.cast(feature.enum, strict=False).to_physical()
    elif feature.kind == "numeric" and dtype.is_numeric():
        return series.cast(pl.Float64).to_numpy()
    elif feature.kind == "numeric" and dtype == pl.String:
        quick = series.cast(pl.Float64, strict=False)
    elif feature.kind == "date" and dtype in (pl.Date, pl.Datetime):
        quick = series.dt.epoch("ms")
    else:
        return _by_distinct_value(feature, series)
    codes = quick.cast(pl.Float64).to_numpy()
    if quick.null_count() > series.null_count():
        rest = (quick.is_null() & series.is_not_null()).to_numpy()
        codes = codes.copy()
        codes[rest] = _by_distinct_value(feature, series.filter(rest))
    return codes
