"""Dates and times as people write them, as milliseconds since 1970. With no zone, a time is UTC.

In UTC, 9999-12-31T23:59:59-05:00 is in the year 10000, which Python cannot hold, so such a moment
travels as text with an offset.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import polars as pl

from pet.errors import quoted
from pet.tables.conventions import AMBIGUOUS, DateOrder, Spell
from pet.tables.values import (
    MARKERS,
    SPACES,
    BadValue,
    is_number,
    milliseconds,
    number_text,
    without_markers,
)

Span = tuple[float, float]
DAY = 86_400_000  # milliseconds
DECADE = 3653 * DAY
FIRST = int(milliseconds(datetime.min))
LAST = int(milliseconds(datetime.max))
SERIAL_OF_1970 = 25_569  # spreadsheets count days from the end of 1899
COMPACT = "[0-9]{4}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])"  # YYYYMMDD
_NAMES = "january february march april may june july august september october november december"
_MONTHS = _NAMES.split()
_MONTH = f"(?P<month>{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in _MONTHS)}|sept)\\.?"
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th|\.)?"
_LONG_YEAR = "(?P<year>[12][0-9]{3})"
_YEAR = "(?P<year>[12][0-9]{3}|[0-9]{2})"
_TIME = r"(?P<time>[T ,]+[0-9]{1,2}:[0-9]{2}.*)?"
_FORMS = (
    rf"(?P<first>[0-3]?[0-9])(?P<mark>[-/.])(?P<second>[0-3]?[0-9])[-/.]{_YEAR}",
    rf"{_LONG_YEAR}[-/.](?P<month>[0-9]{{1,2}})[-/.]{_DAY}",
    r"(?P<year>(?:19|20)[0-9]{2})-(?P<month>0[1-9]|1[0-2])",
    rf"{_DAY}[- /]?{_MONTH}[- /,]*{_YEAR}",
    rf"{_MONTH}[- ]{_DAY},? {_LONG_YEAR}",
    rf"{_MONTH}[- /]{_YEAR}",
)
ANY_DATE = re.sub(r"\?P<\w+>", "", f"(?i)^({'|'.join(_FORMS)}){_TIME}$")
_PARSERS = [re.compile(form + _TIME, re.IGNORECASE) for form in _FORMS]
_CLOCK = re.compile(
    r"[T ,]+([0-9]+):([0-9]{2})(?::([0-9]{2})(?:[.,]([0-9]+))?)?\s*(?:([ap])\.?m\b\.?)?\s*(.*)",
    re.IGNORECASE,
)
_OFFSET = re.compile(r"(?:UTC|GMT)?\s*([-+])([0-9]{1,2})(?::?([0-5][0-9]))?(?: \(.*\)| UTC)?")
# Hours ahead of UTC. Most other abbreviations stand for several zones: IST, CST, BST, EST.
_ZONES = {"": 0, "Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2}
_ZONES |= {"EEST": 3}

_HOUR = 3_600_000
_WIDEST_OFFSET = 24 * _HOUR - 60_000


def _zone(text: str) -> tzinfo:
    if text.upper() in _ZONES:
        return timezone(timedelta(hours=_ZONES[text.upper()]))
    if offset := _OFFSET.fullmatch(text.upper()):
        sign, hours, minutes = offset.groups("0")
        return timezone(int(f"{sign}1") * timedelta(hours=int(hours), minutes=int(minutes)))
    if re.fullmatch(r"[A-Z]\w+(/[\w-]+)+", text):
        with suppress(ZoneInfoNotFoundError, OSError):
            return ZoneInfo(text)
    raise BadValue(f"the time zone {quoted(text)} is unclear; write an offset such as +02:00")


def _at_time(day: datetime, text: str | None) -> datetime:
    if not text or not (clock := _CLOCK.fullmatch(text)):
        return day
    hour, minute, second, fraction, half, zone = clock.groups("")
    if half and int(hour) > 12:
        raise ValueError(hour)
    hours = int(hour) % 12 + 12 * (half.lower() == "p") if half else int(hour)
    within = int(minute), int(second or 0), int(fraction.ljust(6, "0")[:6])
    return datetime(day.year, day.month, day.day, hours, *within, _zone(zone))


def _order_shown(parts: re.Match[str]) -> DateOrder | None:
    day_first = int(parts["first"]) > 12
    month_first = int(parts["second"]) > 12
    return None if day_first == month_first else "dmy" if day_first else "mdy"


def _matches(texts: pl.Series, parser: re.Pattern[str]) -> Iterator[tuple[re.Match[str], int]]:
    for text, count in texts.drop_nulls().alias("text").value_counts().iter_rows():
        if parts := parser.fullmatch(text.strip(SPACES)):
            yield parts, count


def orders_shown(texts: pl.Series) -> Counter[str]:
    """How many dates such as 01/02/2024 show each order, and how many leave it open."""
    cells: Counter[str] = Counter()
    for parts, count in _matches(texts, _PARSERS[0]):
        if int(parts["first"]) != int(parts["second"]):
            cells[_order_shown(parts) or AMBIGUOUS] += count
    return cells


def century_of(texts: pl.Series, span: Span | None) -> int | None:
    """The first year of the hundred that a column's two-digit years fall in, if it has any.

    They lie around training's dates. Without those they are one run of years, cut at its widest
    gap, whose middle is at most ten years ahead.
    """
    texts = texts.filter(~texts.str.contains("^[^:]*[0-9]{4}"))
    found = {parts["year"] for parser in _PARSERS for parts, _ in _matches(texts, parser)}
    now = datetime.now(UTC).year
    years = sorted(now - (now - int(year)) % 100 for year in found if len(year) == 2)
    if not years:
        return None
    if span and span[1] - span[0] < 10 * DECADE:
        return 1970 + round(5 * sum(span) / DECADE) - 50
    gaps = np.diff([years[-1] - 100, *years])
    middle = years[gaps.argmax()] + (100 - int(gaps.max())) // 2
    return middle - 50 - (100 if middle > now + 10 else 0)


def _unit_by_size(number: float) -> str | None:
    """What a number counts, if it stands for a date of our times."""
    if 1e4 <= number < 1e5:
        return "days"
    return None if abs(number) < 1e8 else "seconds" if abs(number) < 1e11 else "milliseconds"


def _moment(number: float, unit: str) -> float:
    if unit == "days":
        return round((number - SERIAL_OF_1970) * 86_400) * 1000.0
    return float(round(number * 1000 if unit == "seconds" else number))


def unit_of_numbers(column: pl.Series) -> tuple[str | None, Span | None]:
    """What most of a column's cells count, if they are such numbers, and their span as dates."""
    if column.dtype == pl.Object:
        column = pl.Series([None if cell is None else str(cell) for cell in column])
    if column.dtype != pl.String and not column.dtype.is_numeric():
        return None, None
    texts = without_markers(column.unique().cast(pl.String).str.strip_chars(SPACES)).drop_nulls()
    numbers = texts.cast(pl.Float64, strict=False)
    numbers = numbers.filter(numbers.abs() < 1e15)
    for unit, count in Counter(map(_unit_by_size, numbers)).most_common(1):
        if unit and 2 * count > len(texts):
            own = [number for number in numbers if _unit_by_size(number) == unit]
            return unit, (_moment(min(own), unit), _moment(max(own), unit))
    return None, None


@dataclass(frozen=True)
class DateReader:
    """Reads one column's text under one order of day and month. Outside a file, `spell` is None.

    `unit` is what the column's numbers count, and `span` the range of training's dates.
    """

    order: DateOrder | None
    first_year: int | None
    unit: str | None = None
    span: Span | None = None
    spell: Spell | None = None

    def _is_plausible(self, moment: float) -> bool:
        return self.span is not None and self.span[0] - DECADE < moment < self.span[1] + DECADE

    def _from_number(self, number: float) -> float | None:
        """By the column's unit, unless training's dates bear out only another reading."""
        own = _moment(number, self.unit) if self.unit else None
        if own is not None and self._is_plausible(own):
            return own
        if re.fullmatch(COMPACT, digits := number_text(number)):
            with suppress(ValueError):
                return milliseconds(datetime.fromisoformat(digits))
        unit = _unit_by_size(number)
        if unit == "days" and self._is_plausible(number * DAY):  # they may count from 1970
            unit = None
        if unit and self._is_plausible(_moment(number, unit)):
            return _moment(number, unit)
        return own if own is not None and FIRST <= own <= LAST else None

    def read(self, text: str) -> float:
        text = text.strip(SPACES)
        if not is_number(text):
            with suppress(ValueError):
                return milliseconds(datetime.fromisoformat(text))
        elif abs(float(text)) < 1e15 and (moment := self._from_number(float(text))) is not None:
            return moment
        if text.lower() in MARKERS:
            return math.nan
        for parts in filter(None, (parser.fullmatch(text) for parser in _PARSERS)):
            try:
                day = datetime(self._year(parts), *self._month_and_day(parts))
                return milliseconds(_at_time(day, parts["time"]))
            except BadValue as error:
                raise BadValue(f"{quoted(text)}: {error}") from None
            except ValueError:
                break
        problem = f"{quoted(text)} is not a date such as 2024-01-31"
        if self.spell:
            problem += (
                f"; correct it, or read it as missing with {self.spell('missing', quoted(text))}"
            )
        raise BadValue(problem)

    def _refusal(self, problem: str, fix: str) -> BadValue:
        if self.spell is None:
            return BadValue(f"{problem}; write it as in 2024-01-31")
        return BadValue(f"{problem}; {fix} {self.spell('date_order', 'dmy')} (or mdy)")

    def _year(self, parts: re.Match[str]) -> int:
        if len(parts["year"]) == 4:
            return int(parts["year"])
        if self.first_year is None:
            problem = "the date is ambiguous, since it has no four-digit year"
            fix = "write one, or give --categorical if it is no date. If the year is last, give"
            raise self._refusal(problem, fix)
        return self.first_year + (int(parts["year"]) - self.first_year) % 100

    def _month_and_day(self, parts: re.Match[str]) -> tuple[int, int]:
        named = parts.groupdict()
        if month := named.get("month", "").lower():
            starts = (place for place, name in enumerate(_MONTHS, 1) if name.startswith(month))
            return int(month) if month.isdigit() else next(starts), int(named.get("day", 1))
        first = int(parts["first"])
        second = int(parts["second"])
        shown = _order_shown(parts)
        order = self.order or ("dmy" if parts["mark"] == "." else shown)
        if order is None and first != second and first <= 12:
            problem = "the date is ambiguous, since either the day or the month could be first"
            raise self._refusal(problem, "say which with")
        if shown not in (None, order):
            problem = f"this column's dates have the {'day' if order == 'dmy' else 'month'} first"
            raise self._refusal(problem, "correct it, or give the file's order with")
        return (second, first) if order == "dmy" else (first, second)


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
