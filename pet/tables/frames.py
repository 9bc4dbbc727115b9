"""Turning what callers have (pandas, polars, NumPy, Arrow, lists) into polars."""

import sys
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from pet.errors import PetError, RowError, listed
from pet.tables.fork_safety import needs_polars
from pet.tables.schema import name_key
from pet.tables.values import (
    EXACT_INTEGERS,
    NOT_UNICODE,
    BadValue,
    built_in,
    category_text,
    is_unicode,
    milliseconds,
)


def refuse_duplicates(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise PetError(f"duplicate column names: {listed(repeated)}")


def is_pandas(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame | pandas.Series)


def is_records(data: Any) -> bool:
    return isinstance(data, list | tuple) and (not data or isinstance(data[0], Mapping))


def is_structured(data: Any) -> bool:
    return isinstance(data, np.ndarray) and data.dtype.names is not None


def _is_blank(value: Any) -> bool:
    return value is None or (not value.strip() if isinstance(value, str) else value != value)


def refuse_surrogates(name: str, cells: Iterable[Any]) -> None:
    """Such text cannot be written to a table, a reply or the log."""
    for row, cell in enumerate(cells):
        if isinstance(cell, str) and not is_unicode(cell):
            raise RowError(row, name, NOT_UNICODE)


def is_tag_list(cell: Any) -> bool:
    """Whether a cell is a list of texts or whole numbers."""
    is_list = isinstance(cell, list | tuple) or (isinstance(cell, np.ndarray) and cell.ndim == 1)
    return is_list and all(isinstance(item, str | Integral | None) for item in cell)


def _tag_lists(name: str, cells: Sequence[Any]) -> list[list[str | None] | None]:
    """The texts in each list of tags, and None for any other cell."""
    lists = [cell if is_tag_list(cell) else None for cell in cells]
    refuse_surrogates(name, ("".join(map(str, () if own is None else own)) for own in lists))
    return [None if own is None else list(map(category_text, own)) for own in lists]


def holds_tags(column: pl.Series) -> bool:
    """Whether it is a column of lists of texts or whole numbers."""
    if not isinstance(column.dtype, pl.List | pl.Array):
        return False
    inner = column.dtype.inner
    return inner in (pl.String, pl.Categorical, pl.Enum) or inner.is_integer()


def with_tags_joined(column: pl.Series) -> pl.Series:
    """A column of lists of tags as the texts that they stand for. Any other stays as it is."""
    if not holds_tags(column):
        return column
    tags = column.cast(pl.List(pl.String)).list.filter(pl.element().str.strip_chars() != "")
    return tags.list.join(", ").replace("", None)


def series_of_values(name: str, values: Sequence[Any]) -> pl.Series:
    """Loose values as a column of one type or, where they are of several, as the objects they are:
    as text, the number 1.234 could be read again as 1234."""
    types = set(map(type, values)) - {type(None)}
    if types == {str}:
        with suppress(UnicodeError):
            return pl.Series(name, values, pl.String)
    if types & {list, tuple, np.ndarray}:
        lists = _tag_lists(name, values)
        pairs = list(zip(values, lists, strict=True))
        if all(own is not None or _is_gap(cell) for cell, own in pairs):
            return pl.Series(name, lists, pl.List(pl.String))
        values = [cell if own is None else own for cell, own in pairs]
    if not types <= {int, float}:
        refuse_surrogates(name, values)
        values = [built_in(value) for value in values]
        for row, value in enumerate(values):
            if not (isinstance(value, str | Real | Decimal | date | None) or is_tag_list(value)):
                problem = f"a {type(value).__name__} is not text, a number, a boolean or a date"
                raise RowError(row, name, problem)
        values = [None if _is_blank(value) else value for value in values]
        types = set(map(type, values)) - {type(None)}
    longest = max((abs(v) for v in values if type(v) is int), default=0) if int in types else 0
    if types == {int, float} and longest <= EXACT_INTEGERS:
        return pl.Series(name, values, pl.Float64)
    if types == {int} and longest >= 2**63:
        return pl.Series(name, [None if value is None else str(value) for value in values])
    if types and types <= {date, datetime} and types != {date}:
        moments = [None if value is None else int(milliseconds(value)) for value in values]
        return pl.Series(name, moments, pl.Int64).cast(pl.Datetime("ms"))
    if len(types) <= 1 and types <= {str, int, float, bool, date}:
        return pl.Series(name, values)
    return pl.Series(name, values, pl.Object)


def shown(value: Any) -> str | None:
    """Any cell as text, or None if it is missing."""
    if is_tag_list(value):
        return ", ".join(filter(None, map(shown, value))) or None
    try:
        return category_text(value)
    except BadValue:
        return str(value)


def as_text(column: pl.Series) -> pl.Series:
    """A column of mixed objects as text, for showing or writing. Any other stays as it is."""
    if column.dtype != pl.Object:
        return column
    return pl.Series(column.name, [shown(value) for value in column.to_list()], pl.String)


def _by_code(categories: pl.Series, column: Any) -> pl.Series:
    codes = pl.Series(column.cat.codes.to_numpy(np.int64))
    return categories.gather(codes.set(codes < 0, None))


def _from_numpy(name: str, column: np.ndarray, nan_to_null: bool = False) -> pl.Series:
    usual = np.float64 if column.dtype.char in "eg" else column.dtype.newbyteorder("=")
    return pl.Series(name, column.astype(usual, copy=False), nan_to_null=nan_to_null)


def _is_arrow_text(dtype: Any) -> bool:
    return isinstance(dtype, sys.modules["pandas"].StringDtype) and dtype.storage != "python"


def _from_pandas(name: str, column: Any) -> pl.Series:
    pandas = sys.modules["pandas"]
    dtype = column.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        return _by_code(to_series(name, dtype.categories.to_series()), column)
    if isinstance(dtype, pandas.SparseDtype):
        return _from_pandas(name, column.sparse.to_dense())
    if isinstance(dtype, pandas.PeriodDtype):
        column = column.dt.start_time
    elif isinstance(dtype, pandas.DatetimeTZDtype):  # polars knows named zones only
        column = column.dt.tz_convert("UTC")
    elif isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return _from_numpy(name, column.to_numpy(), nan_to_null=True)
    elif dtype.kind in "Oc" and not _is_arrow_text(dtype):
        return series_of_values(name, column.tolist())
    return pl.Series(pl.from_pandas(column)).alias(name)


def to_series(name: str, column: Any) -> pl.Series:
    """Any column of values as a polars one."""
    if isinstance(column, pl.Series):
        return column.alias(name)
    if is_pandas(column):
        return _from_pandas(name, column)
    if np.ma.isMaskedArray(column):
        return series_of_values(name, column.tolist())
    if isinstance(column, np.ndarray) and column.ndim == 1:
        if column.dtype.kind == "M":
            return pl.Series(name, column.astype("datetime64[ms]"))
        if column.dtype.kind == "U":
            return series_of_values(name, column.tolist())
        if column.dtype.kind in "biuf":
            return _from_numpy(name, column)
    if isinstance(column, str) or not isinstance(column, Iterable):
        raise PetError(f"{name!r} must be a column of values; give one row as [{{...}}]")
    return series_of_values(name, list(column))


def _kept_categorical(name: str, column: Any) -> pl.Series:
    """pandas' categories can be numbers or dates, and are categories all the same."""
    if not (is_pandas(column) and column.dtype.name == "category"):
        return to_series(name, column)
    names = pl.Series(name, [shown(each) for each in column.cat.categories], pl.String)
    return _by_code(names, column)


def positional_names(count: int) -> list[str]:
    """The names of an array's columns."""
    return [f"x{place}" for place in range(count)]


def _is_gap(cell: Any) -> bool:
    return not isinstance(cell, list | tuple) and np.ndim(cell) == 0 and _is_blank(built_in(cell))


def _holds_objects(column: Any) -> bool:
    return getattr(column, "ndim", 0) == 1 and column.dtype.kind == "O"


def _members(column: Any) -> dict[str, Any] | None:
    """The columns inside a column of structs or of objects, or None for any other."""
    if isinstance(column, pl.Series) and column.dtype != pl.Object:
        return column.struct.unnest().to_dict() if column.dtype == pl.Struct else None
    if isinstance(column, list | tuple | pl.Series) or _holds_objects(column):
        cells = (c for c in column if isinstance(c, Mapping | list) or not _is_gap(c))
        if isinstance(next(cells, None), Mapping) and all(isinstance(c, Mapping) for c in cells):
            return _named_columns([cell if isinstance(cell, Mapping) else {} for cell in column])
    return None


def _unnested(columns: Mapping[str, Any]) -> dict[str, Any]:
    """Each nested value as a column of its own, such as `customer.tenure`."""
    flat = []
    for name, column in columns.items():
        if (members := _members(column)) is None:
            flat.append((name, column))
        else:
            flat += [(f"{name}.{key}", cells) for key, cells in _unnested(members).items()]
    refuse_duplicates([name for name, _ in flat])
    return dict(flat)


def _named_columns(data: Any) -> dict[str, Any]:
    if is_pandas(data) and data.ndim == 2:
        names = [str(name) for name in data.columns]
        if names == [str(place) for place in range(len(names))]:
            names = positional_names(len(names))
        columns = [column for _, column in data.items()]
    elif isinstance(data, Mapping):
        if len({tuple(c.index[:1000]) for c in data.values() if is_pandas(c)}) > 1:
            raise PetError("the columns have different pandas indexes; join them in a DataFrame")
        names = [str(name) for name in data]
        columns = list(data.values())
    elif is_structured(data):
        names = list(data.dtype.names)
        columns = [data[name] for name in data.dtype.names]
    elif is_records(data):
        names = list(dict.fromkeys(name for row in data for name in row))
        columns = [[row.get(name) for row in data] for name in names]
    else:
        array = np.asanyarray(data, dtype=object if isinstance(data, list) else None)
        array = np.asarray(array) if isinstance(array, np.matrix) else array
        if array.ndim != 2:
            raise PetError(f"expected a table of rows and columns, got shape {array.shape}")
        names = positional_names(array.shape[1])
        columns = list(array.T)
    refuse_duplicates(names)
    return _unnested(dict(zip(names, columns, strict=True)))


def to_records(data: Any) -> list[dict[str, Any]]:
    """Any table as a list of rows, without the help of polars' threads."""
    if isinstance(data, pl.DataFrame):
        data = {column.name: column.to_list() for column in data}
    columns = _named_columns(data)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def matchable(columns: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    """The columns that some spelling of these names could match, or all if there is none."""
    if all(name in names for name in columns):
        return columns
    keys = set(map(name_key, names))
    return {
        n: cells for n, cells in columns.items() if n in names or name_key(n) in keys
    } or columns


def to_frame(data: Any, only: Collection[str] | None = None) -> pl.DataFrame:
    """Any table as a polars one.

    `only` spares the conversion of columns that no spelling of these names could match.
    """
    needs_polars("fitting")
    if isinstance(data, pl.DataFrame):
        is_flat = {pl.Struct, pl.Object}.isdisjoint(map(type, data.dtypes))
        return data if is_flat else pl.DataFrame(_unnested(data.to_dict()))
    if isinstance(data, pl.LazyFrame):
        return to_frame(data.collect())
    if hasattr(data, "__arrow_c_stream__") and not is_pandas(data):
        return to_frame(pl.DataFrame(data))
    columns = _named_columns(data) if only is None else matchable(_named_columns(data), only)
    convert = _kept_categorical if only is None else to_series
    series = [convert(name, column) for name, column in columns.items()]
    if len({len(column) for column in series}) > 1:
        raise PetError("the columns have different lengths")
    return pl.DataFrame(series)
