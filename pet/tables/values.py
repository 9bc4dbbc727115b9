"""What one cell means: as a category, a number or a date. Every road in ends up here."""

import math
import numbers
import re
import unicodedata
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from pet.errors import quoted

NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
_NUMBER = re.compile(NUMBER)
_WHOLE_WITH_ZEROS = re.compile(r"(-?(?:0|[1-9][0-9]*))[.,]0+")
_DECIMAL_COMMA = re.compile(r"-?[0-9]+,[0-9]+")
_MONTH = re.compile(r"[0-9]{4}-[0-9]{2}")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


class BadValue(ValueError):
    """A cell that its column cannot take. The caller adds the row and column."""


def category_text(value: Any) -> str | None:
    """The one spelling of a category or class, or None if missing: 3, 3.0 and "3" give "3"."""
    if isinstance(value, str):
        return str(value) if value.strip() else None
    if value is None:
        return None
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real | Decimal):
        number = float(value)
        if math.isinf(number):
            raise BadValue("infinity is not a category")
        if math.isnan(number):
            return None
        return str(int(number)) if number.is_integer() else repr(number)
    if isinstance(value, date):
        return date_text(to_date(value))
    raise BadValue(f"a {type(value).__name__} is not a category; give text, a number or a boolean")


def plain(text: str) -> str:
    """A whole number written with a zero fraction is that whole number."""
    whole = _WHOLE_WITH_ZEROS.fullmatch(text)
    return whole[1] if whole else text


def fold(text: str) -> str:
    """What two spellings of one name or category share."""
    text = plain(unicodedata.normalize("NFKC", text).strip())
    return text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text.casefold()


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def to_number(value: Any) -> float:
    if isinstance(value, str):
        text = value.strip()
        if text.casefold() in ("", "nan"):
            return math.nan
        if not is_number(text):
            raise BadValue(f"{quoted(value)} is not a number")
    elif value is None:
        return math.nan
    elif isinstance(value, bool | np.bool_) or not isinstance(value, numbers.Real | Decimal):
        raise BadValue(f"a {type(value).__name__} is not a number")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if math.isinf(number):
        raise BadValue("infinity is not a usable number")
    return number


def to_date(value: Any) -> float:
    """Milliseconds since 1970. A time with no zone is taken as UTC."""
    if value is None or value != value or (isinstance(value, str) and not value.strip()):
        return math.nan
    if isinstance(value, str):
        try:
            text = value.strip()
            value = datetime.fromisoformat(f"{text}-01" if _MONTH.fullmatch(text) else text)
        except ValueError:
            raise BadValue(f"{quoted(value)} is not a date such as 2024-01-31") from None
    if not isinstance(value, date):
        raise BadValue(f"{quoted(value)} is not a date such as '2024-01-31'")
    if not isinstance(value, datetime):
        value = datetime(value.year, value.month, value.day)
    return float(((value if value.tzinfo else value.replace(tzinfo=UTC)) - _EPOCH) // _MILLISECOND)


def date_text(milliseconds: float) -> str:
    moment = (_EPOCH + milliseconds * _MILLISECOND).replace(tzinfo=None)
    return moment.isoformat().removesuffix("T00:00:00")


def number_text(number: float) -> str:
    """The shortest text that reads back as the same float."""
    return repr(float(number)).removesuffix(".0")
