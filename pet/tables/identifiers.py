"""Columns that are no features: identifiers, row numbers and free text."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from pet.errors import listed
from pet.trees.router import MAX_CATEGORIES

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|no|nr|number|ref)$|^(unnamed|index$|id[\W_]))|[a-z]I[dD]$"
)


def _is_whole(column: pl.Series) -> bool:
    return column.dtype.is_numeric() and bool((column.cast(pl.Float64).drop_nans() % 1 == 0).all())


def looks_like_identifier(column: pl.Series) -> bool:
    """Many values, and a name to match. It may repeat, as a customer's number does."""
    many = column.n_unique() > max(20, 0.02 * len(column))
    named = bool(_ID_NAME.search(column.name))
    return many and named and (column.dtype == pl.String or _is_whole(column))


def why_no_feature(column: pl.Series, is_first: bool) -> str | None:
    """`column` is tidied."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Time, pl.Duration):
        return f"its type, {column.dtype.base_type()}, is not supported"
    values = column.drop_nulls()
    if values.is_empty() or (values.dtype.is_float() and values.is_nan().all()):
        return "it has no values"
    distinct, size = values.n_unique(), len(values)
    named = bool(_ID_NAME.search(column.name))
    if values.dtype == pl.String:
        words = values.head(10_000).str.count_matches(r"\s+").to_numpy().mean() + 1
        if words >= 4 and distinct > max(20, 0.3 * size):
            return "it is free text"
        if distinct > min(max(20, 0.9 * size), MAX_CATEGORIES):
            return "it is an identifier"
    is_counter = is_first and _is_whole(values) and size > 20 and (values.diff() == 1).all()
    if is_counter or (
        named and distinct == size and (values.dtype == pl.String or _is_whole(values))
    ):
        return "it is an identifier"
    return "it is an identifier" if looks_like_identifier(values) else None


def _repeating_identifiers(frame: pl.DataFrame) -> list[str]:
    def repeats(column: pl.Series) -> bool:
        values = column.drop_nulls()
        many = values.dtype == pl.String and values.n_unique() > max(50, 0.15 * len(values))
        return (many or looks_like_identifier(values)) and values.n_unique() < 0.9 * len(values)

    return [column.name for column in frame if not column.dtype.is_nested() and repeats(column)]


def screen_columns(
    frame: pl.DataFrame, labels: np.ndarray, typed_by_user: Collection[str], has_group: bool
) -> tuple[list[str], list[str]]:
    """The names of the columns to learn from, and remarks on the others. `labels` are codes."""
    kept, remarks = [], []
    for place, column in enumerate(frame):
        is_first = place == 0 and frame.width > 1
        reason = None if column.name in typed_by_user else why_no_feature(column, is_first)
        if reason is None:
            kept.append(column.name)
        else:
            remarks.append(
                f"Left out {column.name!r}: {reason}. --categorical or --numeric would keep it."
            )
    if not has_group and (repeating := _repeating_identifiers(frame)):
        remarks.append(
            f"The identifier {listed(repeating)} repeats. Rows of one customer on both sides of a "
            f"hold-out flatter the metrics and the calibration: give --group {repeating[0]}."
        )
    return kept, remarks
