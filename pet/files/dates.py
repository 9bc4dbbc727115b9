"""Dates as people write them."""

import re
from datetime import datetime

import polars as pl
from dateutil import parser

from pet.errors import PetError, RowError, quoted
from pet.files.options import ReadOptions
from pet.tables.values import BadValue, to_date

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_TIME = r"([T ,]+[0-9]{1,2}:[0-9]{2}.*)?"
_YEAR = "([12][0-9]{3}|[0-9]{2})"
_FORMS = (
    r"[12][0-9]{3}[-/.][0-9]{1,2}[-/.][0-9]{1,2}",
    r"(19|20)[0-9]{2}-(0[1-9]|1[0-2])",
    rf"[0-3]?[0-9][-/.][0-3]?[0-9][-/.]{_YEAR}",
    rf"[0-9]{{1,2}}(st|nd|rd|th|\.)?[- /]?{_MONTH}[- /,]*{_YEAR}",
    rf"{_MONTH}[- ]([0-9]{{1,2}}(st|nd|rd|th)?,? )?[12][0-9]{{3}}",
)
ANY_DATE = f"(?i)^({'|'.join(_FORMS)}){_TIME}$"
_ANY_DATE = re.compile(ANY_DATE)
_YEAR_LAST = re.compile(r"([0-9]{1,2})([-/.])([0-9]{1,2})[-/.][0-9]{2}")
_FULL_YEAR = re.compile(r"^[^:]*[0-9]{4}")
_FIRST_OF_MONTH = datetime(2000, 1, 1)


class DateReader:
    """Learns whether a file puts the day or the month first, and remembers it."""

    def __init__(self, options: ReadOptions) -> None:
        self.options, self.order = options, options.date_order

    def read(self, columns: list[pl.Series], faults: list[RowError]) -> list[pl.Series]:
        distinct = [texts.drop_nulls().unique(maintain_order=True) for texts in columns]
        if self.order is None:
            found = [_YEAR_LAST.match(text) for texts in distinct for text in texts]
            days_first = sum(int(parts[1]) > 12 for parts in found if parts)
            months_first = sum(int(parts[3]) > 12 for parts in found if parts)
            if days_first != months_first:
                self.order = "dmy" if days_first > months_first else "mdy"
        return [self._column(*pair, faults) for pair in zip(columns, distinct, strict=True)]

    def _column(self, texts: pl.Series, distinct: pl.Series, faults: list[RowError]) -> pl.Series:
        moments: list[int | None] = []
        problems = {}
        for text in distinct:
            try:
                moments.append(int(self._milliseconds(texts.name, text)))
            except BadValue as error:
                moments.append(None)
                problems[text] = str(error)
        for row in texts.is_in(list(problems)).arg_true() if problems else ():
            faults.append(RowError(row, texts.name, problems[texts[row]]))
        new = pl.Series(moments, dtype=pl.Int64)
        found = texts.replace_strict(distinct, new, default=None, return_dtype=pl.Int64)
        return found.cast(pl.Int64).cast(pl.Datetime("ms"))

    def _milliseconds(self, name: str, text: str) -> float:
        try:
            return to_date(text)
        except BadValue as error:
            hint = self.options.spell("missing", quoted(text))
            refusal = BadValue(f"{error}; correct it, or read it as missing with {hint}")
        if not _ANY_DATE.match(text):
            raise refusal
        parts, orders = (
            _YEAR_LAST.match(text),
            self.options.spell("date_order", "dmy") + " (or mdy)",
        )
        if not _FULL_YEAR.match(text) and not self.options.date_order:
            raise PetError(
                f"column {name!r}: the date {quoted(text)} is ambiguous, since its year has two "
                f"digits; write four, or take the nearest such year by giving {orders}"
            )
        order = self.order or ("dmy" if parts and parts[2] == "." else None)
        if parts and order is None and int(parts[1]) != int(parts[3]):
            raise PetError(
                f"column {name!r}: the date {quoted(text)} is ambiguous, since either the day or "
                f"the month could be first; say which with {orders}"
            )
        day_first = bool(parts) and order == "dmy"
        try:
            moment = parser.parse(text, default=_FIRST_OF_MONTH, dayfirst=day_first)
            if parts and moment.day != int(parts[1 if day_first else 3]):
                raise ValueError  # dateutil swaps the day and the month when that fits
            return to_date(moment)
        except (ValueError, OverflowError):
            raise refusal from None
