"""The kinds of column. Each knows how to parse a table's text, encode cells and describe itself.

Cells come out as float64: NaN if missing, UNSEEN for an unknown category, infinity if refused.
"""

import math
import numbers
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from decimal import Decimal
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from pet.errors import quoted
from pet.limits import MAX_TEXT_LENGTH
from pet.tables.conventions import AMBIGUOUS, Notation, convention_shown
from pet.tables.dates import DECADE, DateReader, century_of, orders_shown, unit_of_numbers
from pet.tables.floats import as_written, restore_decimals
from pet.tables.fork_safety import needs_polars, polars_is_lost
from pet.tables.numbers import OTHER, NumberCells, NumberReader, has_one_reading
from pet.tables.pandas_cells import as_factors
from pet.tables.values import (
    LARGEST,
    MARKERS,
    NEVER_VALUES,
    NOT_UNICODE,
    BadValue,
    built_in,
    category_text,
    date_text,
    fold,
    is_number,
    is_unicode,
    milliseconds,
    na_is_a_code,
    without_zeros,
)

if TYPE_CHECKING:
    from pet.tables.schema import Feature

Cells = pl.Series | Sequence[Any]
UNSEEN = -1.0
_NO_TEXT = NEVER_VALUES | {"", "na", "[]"}
_TRUTH = {"true": 1.0, "false": 0.0}


def _by_distinct_value(series: pl.Series, encode: Callable[[Any], float]) -> np.ndarray:
    distinct = series.unique().drop_nulls()
    codes = pl.Series([encode(value) for value in distinct.to_list()], dtype=pl.Float64)
    return series.replace_strict(distinct, codes, default=None, return_dtype=pl.Float64).to_numpy()


def _texts(column: pl.Series) -> pl.Series:
    """The cells that are text. Typed cells have no say in a table's conventions."""
    if column.dtype == pl.Object:
        return pl.Series([v if isinstance(v, str) else None for v in column], dtype=pl.String)
    return column if column.dtype == pl.String else pl.Series(dtype=pl.String)


class ColumnKind:
    """What a feature's cells mean. It reads by the model's conventions, unless it has been
    settled on those of one table."""

    dtype: Any = None  # of a parsed column, or None if it stays text
    has_categories = False  # else its codes are in order
    is_numeric = False
    is_date = False
    is_text = False
    bounds = -LARGEST, LARGEST  # a code beyond these gets a warning
    warning = "value far outside the training range"

    def __init__(self, feature: "Feature") -> None:
        self.feature = feature
        self.conventions = feature.conventions
        self.shown = Counter[str]()  # by this table's cells so far
        self.used: Any = None  # the convention that earlier batches depended on

    def survey(self, column: pl.Series, notation: Notation) -> None:
        """Count what a batch shows of the table's conventions."""

    def settle(self, column: pl.Series, notation: Notation) -> None:
        """Choose the conventions for that batch, once all its columns are surveyed."""

    def code(self, value: Any) -> float:
        """One cell's code. It raises BadValue if the cell is refused."""
        raise NotImplementedError

    def decode(self, code: float) -> Any:
        """A code as a caller would write it."""
        return float(code)

    def marker_codes(self, text: str) -> list[float]:
        """The codes that a user's marker, such as -999, makes missing."""
        return []

    @property
    def exact(self) -> dict[str, int] | None:
        """The cells whose code is only looked up, or None if a number is its own code."""
        return self.feature.spellings.exact

    @property
    def plain_bounds(self) -> tuple[float, float]:
        """Within these, a code needs no look at the rest of its column."""
        return self.bounds

    def doubts(self, codes: np.ndarray, cells: Callable[[], Cells]) -> np.ndarray | None:
        """The cells that the rest of their column leaves ambiguous, if this kind has any."""
        return None

    def problem(self, value: Any) -> str:
        """Why this cell is refused."""
        try:
            self.code(value)
        except BadValue as error:
            return str(error)
        return f"{quoted(value)} is out of range"

    def encode(self, cells: Cells) -> np.ndarray:
        """A column's codes."""
        if not isinstance(cells, pl.Series):
            codes = self._values(cells)
        elif cells.dtype.is_nested() or cells.dtype == pl.Object:
            codes = self._values(cells.to_list())
        elif cells.null_count() == len(cells):
            codes = np.full(len(cells), np.nan)
        else:
            codes = self._series(cells)
        return self._finished(codes)

    def encode_array(self, array: Any, codes: np.ndarray) -> bool:
        """Fill `codes` straight from pandas' own array, and tell whether that was possible."""
        return False

    def _finished(self, codes: np.ndarray) -> np.ndarray:
        gaps = self.feature.marker_codes
        return np.where(np.isin(codes, gaps), np.nan, codes) if gaps else codes

    def _code_or_infinity(self, value: Any) -> float:
        try:
            return self.code(value)
        except BadValue:
            return math.inf

    def _values(self, values: Sequence[Any]) -> np.ndarray:
        types = set(map(type, values))
        encode: Callable[[Any], float] = self._code_or_infinity
        # True == 1, so distinct values stand for their cells only where there is no boolean.
        if types <= {str, int, type(None)} or types <= {str, float, type(None)}:
            encode = {value: encode(value) for value in set(values)}.__getitem__
        return np.fromiter(map(encode, values), np.float64, len(values))

    def _series(self, series: pl.Series) -> np.ndarray:
        if series.dtype in (pl.Categorical, pl.Enum):
            return self._series(series.cast(pl.String))
        return _by_distinct_value(series, self._code_or_infinity)


class Categories(ColumnKind):
    """One of the texts that training saw."""

    has_categories = True
    bounds = 0.0, LARGEST
    warning = "unseen category"

    @cached_property
    def _gaps(self) -> frozenset[str]:
        return frozenset() if na_is_a_code(self.feature.categories) else frozenset({"NA"})

    def code(self, value: Any) -> float:
        text = category_text(value)
        if text is None or self.conventions.marks_missing(text):
            return math.nan
        code = self.feature.spellings.find(text)
        if code is None and self.conventions.cuts_zeros:
            code = self.feature.spellings.find(without_zeros(text.strip()))
        if code is not None:
            return float(code)
        return math.nan if fold(text) in NEVER_VALUES or text.strip() in self._gaps else UNSEEN

    def decode(self, code: float) -> Any:
        return None if code < 0 else self.feature.categories[int(code)]

    def marker_codes(self, text: str) -> list[float]:
        return list(map(float, self.feature.spellings.spelled_as(text)))

    def encode_array(self, array: Any, codes: np.ndarray) -> bool:
        if (factors := as_factors(array)) is None:
            return False
        places, distinct = factors
        exact = map(self.feature.spellings.exact.get, distinct, repeat(UNSEEN))
        table = np.array([*exact, math.nan], np.float64)  # a gap's place, -1, is the last
        is_inexact = table == UNSEEN
        if is_inexact.any():
            is_used = np.zeros(len(table), np.bool_)
            is_used[places] = True
            rest = np.flatnonzero(is_inexact & is_used).tolist()
            table[rest] = self._values([distinct[place] for place in rest])
        self._finished(table).take(places, out=codes, mode="wrap")
        return True

    def _series(self, series: pl.Series) -> np.ndarray:
        if series.dtype not in (pl.String, self.feature.enum):
            return super()._series(series)
        exact = series.cast(self.feature.enum, strict=False).to_physical()
        codes = exact.cast(pl.Float64).to_numpy()
        if exact.null_count() > series.null_count():
            rest = (exact.is_null() & series.is_not_null()).to_numpy()
            codes = codes.copy()
            codes[rest] = super()._series(series.filter(rest))
        return codes


class Numbers(ColumnKind):
    """A number, which is its own code. A span of time is its seconds."""

    dtype = pl.Float64
    is_numeric = True
    exact = None

    def __init__(self, feature: "Feature") -> None:
        super().__init__(feature)
        own = self.conventions
        usual = ".," if own.thousands else own.decimal
        self.models_reader = NumberReader(own.decimal, usual, feature.distribution, own.unit)
        self.reader = self.models_reader
        self.parsed: NumberCells | None = None  # the surveyed batch, to spare parsing it twice
        self.share_limit = 0.0  # up to here, a bare number could be a percentage or a share
        if (seen := feature.distribution) is None:
            return
        low, high = seen.bounds
        if seen.shares and seen.low == seen.high:  # a float32 may round it
            low = seen.low - abs(seen.low) / 1e7
            high = seen.high + abs(seen.high) / 1e7
        if own.unit == "%":
            # As a share, more would be training's largest times ten, or twice it and over 100%.
            largest = max(abs(seen.low), abs(seen.high))
            self.share_limit = min(largest / 10, max(1, largest / 50))
            low = max(low, 1.0) if seen.low > 2 else low
        self.bounds = max(low, -LARGEST), min(high, LARGEST)

    def survey(self, column: pl.Series, notation: Notation) -> None:
        self.parsed = NumberCells.parse(_texts(column))
        shown = self.parsed.marks_shown()
        self.shown += shown
        notation.marks += shown

    def settle(self, column: pl.Series, notation: Notation) -> None:
        assert self.parsed
        own = self.feature.conventions
        if notation.is_learning:
            own = replace(own, unit=self.parsed.usual_unit() or own.unit)
        self.reader = replace(
            self._table_reader(notation),
            unit=own.unit,
            spell=notation.spell,
            is_learning=notation.is_learning,
        )
        mark = self.reader.mark
        if self.shown:
            own = replace(own, decimal=mark, thousands=self.parsed.groups_thousands(mark))
        if self.shown[AMBIGUOUS] and self.reader.usual:
            self.used = mark
        self.conventions = own

    def _table_reader(self, notation: Notation) -> NumberReader:
        model = self.models_reader
        if notation.decimal:
            return replace(model, mark=notation.decimal, certain=".,")
        if len(self.shown) == 1 and AMBIGUOUS not in self.shown:  # it decides for no other cell
            return replace(model, mark="." if self.shown["."] else ",")
        table = notation.marks.copy()
        table[","] += notation.has_semicolons  # which hint at it, as one cell would
        mark = convention_shown(self.shown, model.mark) or convention_shown(table, model.mark)
        if mark and self.used in (None, mark):
            return replace(model, mark=mark, usual=".,", certain=mark)
        if self.used and (mark or self.used != model.mark):
            return replace(model, mark=self.used, usual="")
        if not table[OTHER[model.mark]]:
            return model
        is_hinted = notation.has_semicolons and not table["."]
        return replace(model, mark="," if is_hinted else model.mark, usual="")

    def code(self, value: Any) -> float:
        value = built_in(value)
        if value is None:
            return math.nan
        is_real = isinstance(value, numbers.Real | Decimal)
        if not is_real or (isinstance(value, bool) and not self.feature.is_flag):
            raise BadValue(f"a {type(value).__name__} is not a number")
        with suppress(OverflowError):
            if not math.isinf(number := float(value)):
                return number
        raise BadValue("infinity is not a usable number")

    def marker_codes(self, text: str) -> list[float]:
        return [float(fold(text))] if is_number(fold(text)) else []

    @property
    def plain_bounds(self) -> tuple[float, float]:
        low, high = self.bounds
        return max(low, 1.001 * self.share_limit) if self.share_limit else low, high

    def doubts(self, codes: np.ndarray, cells: Callable[[], Cells]) -> np.ndarray | None:
        """A spreadsheet keeps 30% as 0.3. So where training had percent signs, small bare numbers
        are in doubt, unless others in their column are too large for shares."""
        if not self.share_limit:
            return None
        is_bare = np.isfinite(codes) & (codes != 0)
        given = cells()
        if not isinstance(given, pl.Series) or not given.dtype.is_numeric():
            is_bare &= np.array([type(cell) is not str or "%" not in cell for cell in given], bool)
        is_small = is_bare & (np.abs(codes) <= self.share_limit)
        if is_small.sum() >= 0.98 * is_bare.sum():
            return is_small
        if self.parsed:
            self.share_limit = 0.0  # which holds for the table's later batches
        return None

    def problem(self, value: Any) -> str:
        code = self.encode([value])[0] if self.share_limit else math.inf
        if abs(code) <= self.share_limit:
            return (
                f"{code:g} could be {code:g}% or {100 * code:g}%; "
                "write it as text with the sign, as in training"
            )
        if isinstance(value, str) and not polars_is_lost():
            return self.reader.problem(value) if is_unicode(value) else NOT_UNICODE
        return super().problem(value)

    def encode_array(self, array: Any, codes: np.ndarray) -> bool:
        if type(array) is not np.ndarray or array.dtype.kind not in "iuf":
            return False
        codes[:] = array
        if array.dtype.kind == "f":
            restore_decimals(codes)
        if self.feature.marker_codes:
            codes[:] = super()._finished(codes)
        return True

    def _finished(self, codes: np.ndarray) -> np.ndarray:
        return super()._finished(as_written(codes))

    def _word(self, text: str) -> float:
        if self.conventions.marks_missing(text):
            return math.nan
        return _TRUTH.get(fold(text), math.inf) if self.feature.is_flag else math.inf

    def _written(self, texts: pl.Series, parsed: NumberCells | None = None) -> np.ndarray:
        codes = self.reader.read(parsed or NumberCells.parse(texts))
        is_word = np.isinf(codes)
        if is_word.any():
            codes[is_word] = _by_distinct_value(texts.filter(is_word), self._word)
        return codes

    def _values(self, values: Sequence[Any]) -> np.ndarray:
        if set(map(type, values)) <= {int, float, type(None)}:
            with suppress(OverflowError):
                return np.array(values, np.float64)
        codes = np.empty(len(values))
        texts = {}
        for row, value in enumerate(values):
            if not isinstance(value, str) or not is_unicode(value):
                codes[row] = self._code_or_infinity(value)
            elif self.reader.mark == "." and has_one_reading(value):
                codes[row] = float(value)  # far quicker than polars for a few
            elif value.strip().lower() in MARKERS:
                codes[row] = math.nan
            else:
                texts[row] = str(value)
        if texts:
            needs_polars("reading numbers with marks or signs")
            codes[list(texts)] = self._written(pl.Series(texts.values(), dtype=pl.String))
        return codes

    def _series(self, series: pl.Series) -> np.ndarray:
        if series.dtype == pl.String:
            return self._written(series, self.parsed)
        if series.dtype == pl.Duration:
            return series.dt.total_microseconds().to_numpy() / 1e6
        if series.dtype == pl.Decimal:
            series = series.cast(pl.String)  # so that it is rounded just once
        elif not series.dtype.is_numeric():
            return super()._series(series)
        return series.cast(pl.Float64).to_numpy()


class Dates(ColumnKind):
    """A moment, whose code is its milliseconds since 1970."""

    dtype = pl.Datetime("ms")
    is_date = True

    def __init__(self, feature: "Feature") -> None:
        super().__init__(feature)
        own = self.conventions
        span = None
        if seen := feature.distribution:
            span = seen.low, seen.high
            # Time moves on, so only placeholders such as 9999-12-31 are odd.
            self.bounds = seen.low - 5 * DECADE, seen.high + 5 * DECADE
        self.reader = DateReader(own.date_order, own.first_year, own.unit, span)

    def survey(self, column: pl.Series, notation: Notation) -> None:
        shown = orders_shown(_texts(column))
        self.shown += shown
        notation.orders += shown

    def settle(self, column: pl.Series, notation: Notation) -> None:
        reader = self.reader
        usual = self.feature.conventions.date_order
        shown = convention_shown(self.shown, usual) or convention_shown(notation.orders, usual)
        order = notation.date_order or self.used or shown or usual
        if shown or self.shown[AMBIGUOUS]:
            self.used = order
        if notation.date_order and not reader.first_year:
            reader = replace(reader, first_year=century_of(_texts(column), reader.span))
        if notation.is_learning:
            unit, span = unit_of_numbers(column)
            reader = replace(reader, unit=unit or reader.unit, span=span)
        self.reader = replace(reader, order=order, spell=notation.spell)
        self.conventions = replace(
            self.conventions,
            date_order=order if self.shown else usual,
            first_year=reader.first_year,
            unit=reader.unit,
        )

    def code(self, value: Any) -> float:
        value = built_in(value)
        if isinstance(value, date):
            return milliseconds(value)
        text = category_text(value)
        if text is None or self.conventions.marks_missing(text):
            return math.nan
        return self.reader.read(text)

    def decode(self, code: float) -> Any:
        return date_text(code)

    def marker_codes(self, text: str) -> list[float]:
        with suppress(BadValue):
            return [self.reader.read(text)]
        return []

    def _series(self, series: pl.Series) -> np.ndarray:
        if series.dtype in (pl.Date, pl.Datetime):
            return series.dt.epoch("ms").cast(pl.Float64).to_numpy()
        return super()._series(series)


def _checksum(text: str | None) -> float:
    return math.nan if text is None else float(zlib.crc32(text.encode()))


class Text(ColumnKind):
    """Words: prose, a name, or a list of tags. Its code is a checksum, which only tells texts
    apart. A fitted model's `Lexicon` reads the words, and gives its trees a category."""

    is_text = True

    @property
    def exact(self) -> dict[str, int]:
        return {}

    def text(self, value: Any) -> str | None:
        """A cell as text, or None if it is missing. A list's items are joined by commas."""
        if type(value) is not str:
            if isinstance(value, dict):
                raise BadValue("an object is not text; give a string or a list of tags")
            is_list = isinstance(value, list | tuple | np.ndarray | pl.Series)
            value = ", ".join(filter(None, map(category_text, value if is_list else [value])))
        text = category_text(value.strip()) or ""
        if len(text) > MAX_TEXT_LENGTH:
            raise BadValue(
                f"the text has {len(text):,} characters, and the limit is {MAX_TEXT_LENGTH:,}"
            )
        is_marker = len(text) < 10 and fold(text) in _NO_TEXT
        is_marker |= len(text) < 1000 and self.conventions.marks_missing(text)
        return None if is_marker else text

    def read(self, value: Any) -> tuple[float, str | None]:
        """A cell's code and its text, which is None if the cell is missing or refused."""
        try:
            text = self.text(value)
        except BadValue:
            return math.inf, None
        return _checksum(text), text

    def read_into(self, codes: np.ndarray, cells: Cells) -> list[str | None]:
        """Fill `codes`, and return the cells' texts."""
        texts = []
        for row, value in enumerate(cells.to_list() if isinstance(cells, pl.Series) else cells):
            codes[row], text = self.read(value)
            texts.append(text)
        return texts

    def texts(self, cells: Cells, codes: np.ndarray) -> list[str | None]:
        """The cells that have these codes as text, and None for those missing or refused."""
        values = cells.to_list() if isinstance(cells, pl.Series) else cells
        pairs = zip(values, np.isfinite(codes).tolist(), strict=True)
        return [self.text(value) if is_read else None for value, is_read in pairs]

    def code(self, value: Any) -> float:
        return _checksum(self.text(value))

    def decode(self, code: float) -> Any:
        """A category's code, not a checksum."""
        return self.feature.categories[int(code)]

    def _series(self, series: pl.Series) -> np.ndarray:
        return self._values(series.to_list())


KINDS: dict[str, type[ColumnKind]] = {
    "numeric": Numbers,
    "categorical": Categories,
    "date": Dates,
    "text": Text,
}
