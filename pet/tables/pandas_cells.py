"""Reading a pandas frame's own arrays, which spares the usual columns a trip through polars."""

import sys
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np


class Factors(NamedTuple):
    """A column as its distinct values, and each cell's place among them: -1 for a gap."""

    places: np.ndarray
    distinct: list[Any]


def column_arrays(data: Any) -> dict[str, Any] | None:
    """The arrays of a pandas frame whose columns have distinct, textual names. Else None."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(data, pandas.DataFrame):
        return None
    names = data.columns.tolist()
    if set(map(type, names)) != {str} or names[0] == "0":  # such names may stand for positions
        return None
    # `items` builds a Series for each column, which costs more than scoring a row.
    if hasattr(data, "_iter_column_arrays"):
        arrays = data._iter_column_arrays()
    else:
        arrays = (column.array for _, column in data.items())
    found = dict(zip(names, arrays, strict=True))
    return found if len(found) == len(names) else None


def first_cells(array: Any, count: int) -> list[Any]:
    """The cells of an array that has only `count`."""
    return array.tolist() if type(array) is np.ndarray else [array[row] for row in range(count)]


def as_factors(array: Any) -> Factors | None:
    """The array's factors, if all that it holds is text, or all whole numbers or booleans."""
    pandas = sys.modules["pandas"]
    dtype = array.dtype
    if isinstance(dtype, pandas.CategoricalDtype):
        if dtype.categories.inferred_type in ("string", "integer", "boolean"):
            return Factors(array.codes, dtype.categories.tolist())
    elif type(array) is np.ndarray and dtype.kind in "iub" and dtype.isnative:
        places, distinct = pandas.factorize(array)
        return Factors(places, distinct.tolist())
    elif isinstance(dtype, pandas.StringDtype | np.dtypes.ObjectDType):
        return _text_factors(array)
    return None


def _text_factors(array: Any) -> Factors | None:
    """By Arrow, since pandas' own hashing takes a text to end at a NUL character."""
    import pyarrow as pa

    with suppress(pa.ArrowException, ValueError, TypeError, OverflowError):  # mixed objects
        texts = pa.array(array, from_pandas=True)
        if texts.type in (pa.string(), pa.large_string()):
            coded = texts.dictionary_encode()
            coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
            places = coded.indices.fill_null(-1) if coded.null_count else coded.indices
            return Factors(places.to_numpy(), coded.dictionary.to_pylist())
    return None
