"""Turning what callers have (pandas, polars, NumPy, Arrow, lists) into polars."""

import sys
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from pet.errors import PetError, RowError, listed
from pet.tables.values import BadValue, category_text, fold


def refuse_duplicates(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise PetError(f"duplicate column names: {listed(repeated)}")


def is_pandas(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame | pandas.Series)


def is_records(data: Any) -> bool:
    return isinstance(data, list | tuple) and (not data or isinstance(data[0], Mapping))


def series_of_values(name: str, values: Sequence[Any]) -> pl.Series:
    """Loose Python values: numbers if all are, or else each one's text."""
    values = [v.item() if isinstance(v, np.generic) else v for v in values]
    types = set(map(type, values)) - {type(None)}
    if types == {int, float} and all(abs(v) < 2**53 for v in values if type(v) is int):
        return pl.Series(name, values, pl.Float64)
    if len(types) <= 1 and not types & {list, dict, tuple}:
        try:
            series = pl.Series(name, values)
            if series.dtype != pl.Object:
                return series
        except (OverflowError, TypeError):
            pass  # integers too long for a column are still good text
    texts = []
    for row, value in enumerate(values):
        try:
            texts.append(category_text(value))
        except BadValue as error:
            raise RowError(row, name, str(error)) from None
    return pl.Series(name, texts, pl.String)


def to_series(name: str, column: Any) -> pl.Series:
    if isinstance(column, pl.Series):
        return column.alias(name)
    if is_pandas(column):
        if getattr(column.dtype, "categories", column).dtype != object:
            return pl.Series(pl.from_pandas(column)).alias(name)
        column = column.astype(object).where(column.notna(), None)
    if isinstance(column, np.ndarray) and column.dtype.kind in "biufU":
        return pl.Series(name, column.astype(np.float32) if column.dtype == np.float16 else column)
    return series_of_values(name, list(column))


def positional_names(count: int) -> list[str]:
    return [f"x{place}" for place in range(count)]


def to_frame(data: Any, only: Collection[str] | None = None) -> pl.DataFrame:
    """`only` spares the conversion of columns that no spelling of these names could match."""
    if isinstance(data, pl.DataFrame):
        return data
    if isinstance(data, pl.LazyFrame):
        return data.collect()
    if is_pandas(data) and data.ndim == 2:
        names = [str(name) for name in data.columns]
        if names == [str(place) for place in range(len(names))]:
            names = positional_names(len(names))
        columns = [column for _, column in data.items()]
    elif isinstance(data, Mapping):
        names, columns = [str(name) for name in data], list(data.values())
    elif is_records(data):
        names = list(dict.fromkeys(name for row in data for name in row))
        columns = [[row.get(name) for row in data] for name in names]
    elif hasattr(data, "__arrow_c_stream__"):
        return pl.DataFrame(data)
    else:
        array = np.asarray(data, dtype=object if isinstance(data, list) else None)
        if array.ndim != 2:
            raise PetError(f"expected a table of rows and columns, got shape {array.shape}")
        names, columns = positional_names(array.shape[1]), list(array.T)
    refuse_duplicates(names)
    pairs = list(zip(names, columns, strict=True))
    if only is not None:
        wanted = {fold(name) for name in only}
        pairs = [pair for pair in pairs if fold(pair[0]) in wanted] or pairs
    series = [to_series(name, column) for name, column in pairs]
    if len({len(column) for column in series}) > 1:
        raise PetError("the columns have different lengths")
    return pl.DataFrame(series)
