"""Columns that are no features: identifiers, row numbers and free text.

The values decide. A name counts only where identifiers and quantities can look alike."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from pet.errors import listed
from pet.limits import MAX_CATEGORIES

_FEW = 20  # so few values show no pattern
_FEW_ROWS_EACH = 12  # with more rows to a code, a tree can learn from it

# These match a name's words, in lower case and joined by single spaces.
_TAG = "id|uuid|guid|key|no|nr|nbr|num|number|ref"
_ID_NAME = re.compile(rf"\b({_TAG})$|^(id|unnamed)\b|^(index|idx|row ?(names?|num|id)?)$")
_PERSON = (
    "applicant|borrower|client|cust|customer|employee|member|patient|person|student|subject"
    "|subscriber|user"
)
_HOLDING = "account|acct|card|contract|device|household|loan|policy|session"
_SUBJECT_NAME = re.compile(rf"^(id|(id )?({_PERSON})|({_PERSON}|{_HOLDING}) ?({_TAG}))$")
_PERIOD_NAME = re.compile(r"\b(hour|day|week|month|quarter|year)\b")  # as in week_no
_QUANTITY_NAME = re.compile(
    r"\b(age|amount|amt|area|balance|cent|cost|count|date|day|debt|distance|duration|height|hour"
    r"|income|length|limit|mileage|minute|month|number of|pay|payment|population|price|revenue"
    r"|salary|sale|score|second|size|spend|tenure|time|timestamp|total|turnover|value|volume|wage"
    r"|week|weight|year)s?\b"
)
# Seven digits, a padded number after letters, or a hash or UUID.
_SERIAL = r"[0-9]{7}|^[A-Za-z]+[-_]?(0[0-9]{4}|[0-9]{6})|^[0-9A-Fa-f-]{12,}$|^[\w+/=-]{20,}$"
_UNIX_SECONDS = (946_684_800, 2_208_988_800)  # the years 2000 to 2039


def _whole_numbers(values: pl.Series) -> pl.Series | None:
    """The numbers in a column such as 17, 18 or C17, C18, if none is negative."""
    if values.dtype == pl.String:
        if values.str.replace("[0-9]+$", "").n_unique() > 1:
            return None
        values = values.str.extract("([0-9]+)$")
    elif not values.dtype.is_integer():
        floats = values.cast(pl.Float64)
        if not ((floats % 1 == 0) & (floats < 2**53)).all():
            return None
    numbers = values.cast(pl.UInt64, strict=False)
    return None if numbers.has_nulls() else numbers


@dataclass
class _Column:
    """The filled cells of a column of texts or numbers, and their rows' classes."""

    values: pl.Series
    labels: np.ndarray

    @cached_property
    def words(self) -> str:
        words = re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*", self.values.name)
        return " ".join(words).lower()

    @cached_property
    def has_id_name(self) -> bool:
        is_tagged = _ID_NAME.search(self.words) and not _PERIOD_NAME.search(self.words)
        return bool(is_tagged or _SUBJECT_NAME.search(self.words))

    @cached_property
    def has_quantity_name(self) -> bool:
        return not self.has_id_name and bool(_QUANTITY_NAME.search(self.words))

    @cached_property
    def n_distinct(self) -> int:
        return self.values.n_unique()

    @property
    def rows_each(self) -> float:
        return len(self.values) / self.n_distinct

    @property
    def repeats(self) -> bool:
        return self.n_distinct < 0.9 * len(self.values)

    @cached_property
    def numbers(self) -> np.ndarray | None:
        numbers = _whole_numbers(self.values)
        return None if numbers is None else numbers.to_numpy()

    def is_in_runs(self) -> bool:
        return len(self.values.rle()) <= 1.1 * self.n_distinct

    def share_matching(self, pattern: str) -> float:
        sample = self.values.gather_every(1 + len(self.values) // 10_000)
        return float(sample.str.contains(pattern).to_numpy().mean())


def _are_times(distinct: np.ndarray) -> bool:
    """Unix times, in seconds or finer, or dates such as 20240131 with or without a time."""
    low, high = int(distinct[0]), int(distinct[-1])
    first, last = _UNIX_SECONDS
    if any(first * 1000**power <= low and high < last * 1000**power for power in range(4)):
        return high - low > 10 * len(distinct)  # any denser, and it is a counter
    digits = len(str(high))
    if digits not in (8, 10, 12, 14):
        return False
    days = pl.Series(distinct // 10 ** (digits - 8)).cast(pl.String)
    years = days.str.to_date("%Y%m%d", strict=False).dt.year()
    return bool(years.is_between(1900, 2100).fill_null(False).all())


def _are_counted(distinct: np.ndarray, rows: int) -> bool:
    """Measurements that crowd together also coincide, and sparse ones are spaced at random.
    Numbers from a counter, in any order and with any gaps, do neither."""
    gaps = np.diff(distinct).astype(float)
    filled = np.sum(gaps == gaps.min()) / (len(distinct) + 1)
    ties, ties_by_chance = rows - len(distinct), len(distinct) * (-np.log1p(-filled) / filled - 1)
    if ties_by_chance >= 8 + 2 * ties and (len(distinct) >= 50 or not ties):
        return True
    return not ties and len(gaps) >= 50 and bool(gaps.std() < 0.65 * gaps.mean())


def _are_drawn(distinct: np.ndarray) -> bool:
    """Long, with no round ones, and either of one length or spread evenly, as few amounts are."""
    if np.median(distinct) < 1e5 or np.mean(distinct % 10 == 0) > 0.5:
        return False
    if len(str(distinct[0])) == len(str(distinct[-1])) >= 9:
        return True
    places = (distinct - distinct[0]) / (distinct[-1] - distinct[0])
    unevenness = np.abs(places - np.linspace(0, 1, len(places))).max()
    return len(distinct) >= 50 and bool(unevenness < 1.95 / np.sqrt(len(distinct)))


def _size_tells_class(numbers: np.ndarray, labels: np.ndarray) -> bool:
    """The size of a number drawn at random cannot. In a sorted column, the row's place can."""
    from scipy.stats import chi2_contingency

    if (numbers[1:] >= numbers[:-1]).all() or (numbers[1:] <= numbers[:-1]).all():
        return False
    first = np.unique(numbers, return_index=True)[1]
    classes = np.unique(labels[first], return_inverse=True)[1]
    table = np.zeros((4, classes.max() + 1))
    np.add.at(table, (4 * np.arange(len(first)) // len(first), classes), 1)
    return bool(chi2_contingency(table).pvalue < 1e-3)


def _holds_issued_numbers(column: _Column, numbers: np.ndarray) -> bool:
    distinct = np.unique(numbers)
    is_unbroken = int(distinct[-1] - distinct[0]) == len(distinct) - 1
    if is_unbroken and distinct[0] <= 1 and len(distinct) == len(numbers):
        return True
    if column.has_quantity_name or len(distinct) <= _FEW or _are_times(distinct):
        return False
    if _are_counted(distinct, len(numbers)):
        return True
    if is_unbroken and (distinct[0] >= 1e6 or (len(distinct) >= 100 and column.is_in_runs())):
        return True
    if column.repeats and np.median(distinct) < 1e6:  # postcodes have up to six digits
        return False
    return _are_drawn(distinct) and not _size_tells_class(numbers, column.labels)


def _is_identifier(column: _Column) -> bool:
    """It may repeat, as a customer's number does."""
    is_text = column.values.dtype == pl.String
    if column.n_distinct <= _FEW and column.rows_each > 1:
        return False
    if column.share_matching(r"\s") > 0.5 if is_text else column.numbers is None:
        return False
    if not column.repeats:
        if column.has_id_name or (is_text and column.n_distinct > _FEW):
            return True
    elif _SUBJECT_NAME.search(column.words) and (column.n_distinct > 50 or column.is_in_runs()):
        return not is_text or column.share_matching("[0-9@]") > 0.5
    elif column.rows_each > _FEW_ROWS_EACH:
        return False
    elif column.has_id_name and column.is_in_runs():
        return True
    if column.n_distinct <= _FEW:
        return False
    if is_text and min(column.share_matching(_SERIAL), column.share_matching("[0-9]")) > 0.9:
        return True
    return column.numbers is not None and _holds_issued_numbers(column, column.numbers)


def _why_no_feature(cells: pl.Series, labels: np.ndarray, is_alone: bool) -> tuple[str, bool]:
    """The reason, or '' for a feature, and whether the column is an identifier that repeats."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Time, pl.Duration):
        return f"its type, {cells.dtype.base_type()}, is not supported", False
    if cells.dtype in (pl.Categorical, pl.Enum):
        cells = cells.cast(pl.String)
    filled = (cells.fill_nan(None) if cells.dtype.is_float() else cells).is_not_null()
    if not filled.any():
        return "it has no values", False
    is_text = cells.dtype == pl.String
    column = _Column(cells.filter(filled), labels[filled.to_numpy()])
    # A table's only column was meant as a feature, unless its name says otherwise.
    is_suspect = is_text or (cells.dtype.is_numeric() and (not is_alone or column.has_id_name))
    if is_suspect and _is_identifier(column):
        return "it is an identifier", column.repeats
    if is_text and column.n_distinct > _FEW:
        words = column.values.head(10_000).str.count_matches(r"\s+").to_numpy().mean() + 1
        if words >= 4 and column.rows_each < 1 / 0.3:
            return "it is free text", False
        if not column.repeats:
            return "nearly all its values differ", False
        if column.n_distinct > MAX_CATEGORIES:
            return f"it has more than {MAX_CATEGORIES:,} categories", False
    return "", False


def screen_columns(
    frame: pl.DataFrame, labels: np.ndarray, typed_by_user: Collection[str], has_group: bool
) -> tuple[list[str], list[str]]:
    """The names of the columns to learn from, and remarks on the others. `labels` are codes."""
    kept, remarks, repeating = [], [], []
    for column in frame:
        reason, repeats = _why_no_feature(column, labels, frame.width == 1)
        if repeats:
            repeating.append(column.name)
        if not reason or column.name in typed_by_user:
            kept.append(column.name)
        else:
            fix = "" if column.dtype.is_nested() else " --categorical or --numeric would keep it."
            remarks.append(f"Left out {column.name!r}: {reason}.{fix}")
    if repeating and not has_group:
        remarks.append(
            f"The identifier {listed(repeating)} repeats. Rows of one customer on both sides of a "
            f"hold-out flatter the metrics and the calibration: give --group {repeating[0]}."
        )
    return kept, remarks
