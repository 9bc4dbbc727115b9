"""Times and spans, as `--since`, `--until` and `--horizon` take them."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from pet.errors import PetError, quoted
from pet.tables.dates import DateReader
from pet.tables.values import BadValue

_SPAN = re.compile(r"([0-9]*\.?[0-9]+)\s*(min|minute|h|hour|d|day|w|week)s?")
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}  # by their first letters
MAX_DAYS = 36_500
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _span(text: str) -> timedelta | None:
    span = _SPAN.fullmatch(text.strip().lower())
    return timedelta(**{_UNITS[span[2][0]]: float(span[1])}) if span else None


def parse_span(text: str) -> timedelta:
    """A length of time such as 90d, or 0."""
    with suppress(OverflowError):
        span = timedelta() if str(text).strip() == "0" else _span(str(text))
        if span is not None and span.days <= MAX_DAYS:
            return span
    raise PetError(f"{quoted(text)} is not a span of time; write it as in 12h, 90d or 4w, or as 0")


def parse_time(text: str, now: datetime | None = None) -> datetime:
    """The moment, in UTC, of a date, a time, or a span before now such as 7d.

    A date stands for its first moment, and a time with no zone is UTC.
    """
    with suppress(BadValue, OverflowError):
        if (span := _span(text)) is not None:
            return (now or datetime.now(UTC)) - span
        if not math.isnan(moment := DateReader(None, None).read(text)):
            return _EPOCH + timedelta(milliseconds=moment)
    raise PetError(
        f"{quoted(text)} is not a time; write a date as in 2026-01-31, a time as in "
        "2026-01-31T09:30+01:00, or a span before now as in 30min, 12h, 7d or 4w"
    )


def parse_period(since: str | None, until: str | None) -> tuple[datetime | None, datetime | None]:
    """A period's first moment and the moment after its last. None leaves an end open."""
    start, end = (None if text is None else parse_time(text) for text in (since, until))
    if start and end and start >= end:
        raise PetError(
            f"the period is empty: --since {since} is not before --until {until}, "
            "and a date stands for the start of its day"
        )
    return start, end
