"""Moments at the calendar's ends. In UTC, 9999-12-31T23:59:59-05:00 is in the year 10000, which
Python cannot hold, so it travels as text with an offset."""

from datetime import datetime, timedelta, timezone

import numpy as np
import polars as pl

from pet.tables.dates import FIRST, LAST

_HOUR = 3_600_000
_WIDEST_OFFSET = 24 * _HOUR - 60_000


def _text(moment: int) -> str:
    offset = 0
    if moment > LAST:
        offset = max((LAST - moment) // _HOUR * _HOUR, -_WIDEST_OFFSET)
    elif moment < FIRST:
        offset = min(-((moment - FIRST) // _HOUR) * _HOUR, _WIDEST_OFFSET)
    local = datetime.min + timedelta(milliseconds=moment + offset - FIRST)
    zone = timezone(timedelta(milliseconds=offset)) if offset else None
    return local.replace(tzinfo=zone).isoformat()


def moment_texts(column: pl.Series) -> pl.Series:
    """A column of moments as ISO 8601 text, to the millisecond."""
    texts = [None if each is None else _text(each) for each in column.dt.epoch("ms")]
    return pl.Series(column.name, texts, pl.String)


def is_held(column: pl.Series, margin: int = 0) -> np.ndarray:
    """Whether each date is within `margin` milliseconds of those that Python holds, or missing."""
    moments = column.dt.epoch("ms").to_numpy()
    return ~((moments < FIRST - margin) | (moments > LAST + margin))


def within_calendar(column: pl.Series) -> pl.Series:
    """The column as text if some moment needs an offset, and an offset is enough. Else as it is."""
    if column.dtype != pl.Datetime or is_held(column).all():
        return column
    return moment_texts(column) if is_held(column, _WIDEST_OFFSET).all() else column
