"""Dates and times as people write them, as milliseconds since 1970. With no zone, a time is UTC."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pet.errors import quoted
from pet.tables.conventions import DateOrder, Spell
from pet.tables.markers import MARKERS
from pet.tables.numbers import MIN_VOTES
from pet.tables.values import SPACES, BadValue, milliseconds

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
)
_MONTH = f"(?P<month>{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in _MONTHS)}|sept)\\.?"
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th|\.)?"
_LONG_YEAR, _YEAR = "(?P<year>[12][0-9]{3})", "(?P<year>[12][0-9]{3}|[0-9]{2})"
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
    day_first, month_first = int(parts["first"]) > 12, int(parts["second"]) > 12
    return None if day_first == month_first else "dmy" if day_first else "mdy"


def order_votes(texts: Iterable[str]) -> Counter[str]:
    """Votes on the order of dates such as 01/02/2024: for each order, for neither ('?'), and how
    many have dots."""
    votes: Counter[str] = Counter()
    for text in texts:
        if parts := _PARSERS[0].fullmatch(text.strip(SPACES)):
            votes[_order_shown(parts) or "?"] += 1
            votes["dots"] += parts["mark"] == "."
    return votes


def elect_order(stored: DateOrder | None, votes: Counter[str]) -> DateOrder | None:
    """A file's order. Only a file that is in the other order as a whole overrules the model's."""
    usual = stored or ("dmy" if votes["dots"] else None)
    if votes["dmy"] == votes["mdy"]:
        return usual
    leader: DateOrder = "dmy" if votes["dmy"] > votes["mdy"] else "mdy"
    others = votes["dmy"] + votes["mdy"] - votes[leader]
    is_whole = votes[leader] >= max(MIN_VOTES, 3 * others, votes["?"] / 3)
    return leader if is_whole or usual is None else usual


def nearest_century() -> int:
    """The first year of the hundred around today."""
    return datetime.now(UTC).year - 50


@dataclass(frozen=True)
class DateReader:
    """Reads one column's text under one order of day and month. Outside a file, `spell` is None."""

    order: DateOrder | None
    first_year: int | None
    spell: Spell | None = None

    def read(self, text: str) -> float:
        text = text.strip(SPACES)
        with suppress(ValueError):
            return milliseconds(datetime.fromisoformat(text))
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
            raise self._refusal(problem, "write one, or read its last two digits as the year with")
        return self.first_year + (int(parts["year"]) - self.first_year) % 100

    def _month_and_day(self, parts: re.Match[str]) -> tuple[int, int]:
        named = parts.groupdict()
        if month := named.get("month", "").lower():
            starts = (place for place, name in enumerate(_MONTHS, 1) if name.startswith(month))
            return int(month) if month.isdigit() else next(starts), int(named.get("day", 1))
        first, second, shown = int(parts["first"]), int(parts["second"]), _order_shown(parts)
        order = self.order or ("dmy" if parts["mark"] == "." else shown)
        if order is None and first != second and first <= 12:
            problem = "the date is ambiguous, since either the day or the month could be first"
            raise self._refusal(problem, "say which with")
        if shown not in (None, order):
            problem = f"this column's dates have the {'day' if order == 'dmy' else 'month'} first"
            raise self._refusal(problem, "correct it, or give the file's order with")
        return (second, first) if order == "dmy" else (first, second)
