"""Single values: the text of a category, what two spellings of it share, and the texts that stand
for a missing value."""

import json
import math
import numbers
import re
import sys
import unicodedata
from collections.abc import Collection
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
TWO_READINGS = "[-+\u2212]?[1-9][0-9]{0,2}[.,][0-9]{3}"  # a decimal mark, or a thousands mark
SPACES = " \t\r\n\f\v\0\u00a0\u200b\u2009\u202f\u3000"
EXACT_INTEGERS = 2**53  # float64 holds every whole number up to here
LARGEST = sys.float_info.max
NOT_UNICODE = "the text has a lone surrogate, which is half of a character"
_NUMBER = re.compile(NUMBER)
_TWO_READINGS = re.compile(TWO_READINGS)
_RUN_OF_MARKS = re.compile(r"[\W\uff9e\uff9f]{64,}")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_WHOLE_WITH_ZEROS = re.compile(r"(-?(?:0|[1-9][0-9]*))[.,]0+")
_DECIMAL_COMMA = re.compile(r"-?[0-9]+,[0-9]+")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_BUILT_IN = {str, int, float, bool, type(None), date, datetime, Decimal}

# In a column of numbers or dates these mean "missing". Among categories, NA can be Namibia.
NEVER_VALUES = frozenset(
    {"?", "n/a", "n.a.", "nan", "-nan", "null", "<na>", "nat", "\\n", "(null)", "(blank)"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv", "#wert!"}
)
MARKERS = NEVER_VALUES | {"", "na", "none", "nil", "missing", ".", "-", "--", "\u2013", "\u2014"}
_REGION = re.compile("[A-Z]{2}|EMEA|APAC|LATAM")


class BadValue(ValueError):
    """A cell that its column cannot take. The caller adds the row and column."""


def built_in(value: Any) -> Any:
    """A NumPy or pandas scalar as Python's own, with None for each of their missing values.
    A span of time is its seconds."""
    if type(value) in _BUILT_IN:
        return value
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    if isinstance(value, timedelta):
        return value // timedelta(microseconds=1) / 1e6
    if isinstance(value, np.timedelta64):
        return built_in(value.astype("timedelta64[us]").item())
    if isinstance(value, np.generic):
        return value.item()
    if pandas := sys.modules.get("pandas"):
        if value is pandas.NA or value is pandas.NaT:
            return None
        if isinstance(value, pandas.Period | pandas.Timestamp):
            return getattr(value, "start_time", value).to_pydatetime(warn=False)
        if isinstance(value, pandas.Interval):
            return str(value)
    return None if value is np.ma.masked else value


def _fraction_text(value: Any) -> str | None:
    number = float(value)
    if math.isinf(number):
        raise BadValue("infinity is not a category")
    if math.isnan(number):
        return None
    if isinstance(value, Decimal):
        if value == int(value):
            return str(int(value))
        return repr(number) if Decimal(repr(number)) == value else f"{value:f}".rstrip("0")
    if abs(number) >= EXACT_INTEGERS:
        raise BadValue(f"{number!r} has lost digits as a float; send it as text, or as an integer")
    if number.is_integer():
        return str(int(number))
    is_narrow = float(np.float32(number)) == number and not (8 * number).is_integer()
    return repr(float(str(np.float32(number))) if is_narrow else number)


def category_text(value: Any) -> str | None:
    """The one spelling of a category or class, or None if missing: 3, 3.0 and "3" give "3"."""
    value = built_in(value)
    if isinstance(value, str):
        if not is_unicode(value):
            raise BadValue(NOT_UNICODE)
        return str(value) if value.strip(SPACES).strip() else None
    if value is None:
        return None
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real | Decimal):
        return _fraction_text(value)
    if isinstance(value, date):
        return date_text(milliseconds(value))
    raise BadValue(f"a {type(value).__name__} is not a category; give text, a number or a boolean")


def without_zeros(text: str) -> str:
    whole = _WHOLE_WITH_ZEROS.fullmatch(text)
    return whole[1] if whole else text


def plain(text: str) -> str:
    """Text without outer spaces or a zero fraction. '100,000' keeps its zeros."""
    text = text.strip(SPACES).strip()
    return text if _TWO_READINGS.fullmatch(text) else without_zeros(text)


def _with_sorted_marks(run: re.Match[str]) -> str:
    """Normalising sorts a letter's accents by insertion: for 100,000 that takes many seconds."""
    parts = "".join(unicodedata.normalize("NFKD", character) for character in run[0])
    groups = groupby(parts, lambda part: unicodedata.combining(part) > 0)
    return "".join(part for _, own in groups for part in sorted(own, key=unicodedata.combining))


def normalised(text: str) -> str:
    """A text without its variant forms, such as full-width letters."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFKC", _RUN_OF_MARKS.sub(_with_sorted_marks, text))


def fold(text: str) -> str:
    """What two spellings of one name or category share."""
    text = plain(normalised(text))
    is_fraction = _DECIMAL_COMMA.fullmatch(text) and not _TWO_READINGS.fullmatch(text)
    return text.replace(",", ".") if is_fraction else text.casefold()


def loose(text: str) -> str:
    """The same, and without a stray full stop, comma or semicolon at the end."""
    folded = fold(text)
    return folded.rstrip(".,;") or folded


def is_unicode(text: str) -> bool:
    return text.isascii() or not _SURROGATE.search(text)


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def milliseconds(moment: date) -> float:
    """A moment in milliseconds since 1970. A time with no zone is taken as UTC."""
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    return float(
        ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MILLISECOND
    )


def date_text(milliseconds: float) -> str:
    """Milliseconds since 1970 as ISO 8601 text."""
    text = str(np.datetime64(int(milliseconds), "ms"))
    if not text.endswith(".000"):
        return f"{text}000"
    return text.removesuffix(".000").removesuffix("T00:00:00")


def number_text(number: float) -> str:
    """The shortest text that reads back as the same float."""
    return repr(float(number)).removesuffix(".0")


def word(text: str) -> str:
    """A name or a category as a rule writes it: in quotes, unless it is one plain word."""
    bare = re.fullmatch(r"[\w.+/-]+", text) and text not in ("and", "or", "missing")
    return text if bare else json.dumps(text, ensure_ascii=False)


def na_is_a_code(categories: Collection[str], least: int = 1) -> bool:
    """Whether NA would be at home among these, as Namibia or North America. If not, it is R's
    word for a missing value."""
    others = [text for text in categories if text != "NA"]
    return len(others) >= least and 2 * sum(map(bool, map(_REGION.fullmatch, others))) > len(others)


def without_markers(texts: pl.Series) -> pl.Series:
    """A column of numbers or dates, with null for each marker."""
    return texts.set(texts.str.to_lowercase().is_in(list(MARKERS)).fill_null(False), None)
