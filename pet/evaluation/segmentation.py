"""Dividing rows into segments: by one column's values or bands, or by several columns crossed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl

from pet.errors import RowError
from pet.statistics import equal_bands, largest_first
from pet.tables.inference import infer_kind
from pet.tables.kinds import KINDS
from pet.tables.rows import match_column
from pet.tables.schema import Feature, Kind
from pet.tables.training_set import checked_codes, distinct_texts
from pet.tables.values import date_text, fold, number_text

MAX_VALUES = 12  # more numbers or dates than this go in bands
N_BANDS = 5
MAX_SEGMENTS = 50
MISSING = "(missing)"
OTHERS = "(others)"


class Segmentation(NamedTuple):
    """The segments' names, and each row's place among them."""

    values: list[str]
    codes: np.ndarray

    @property
    def is_gap(self) -> np.ndarray:
        """The rows that lack the value of a single column, whose last segment they are."""
        return self.codes == len(self.values) - 1

    @property
    def is_flag(self) -> bool:
        """Whether the gaps stand beside one value at most, and so mean "no"."""
        return bool(np.count_nonzero(np.bincount(self.codes[~self.is_gap])) < 2)

    def parts(self, weights: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Each segment's name and rows. One with no weight is left out."""
        for code in np.flatnonzero(np.bincount(self.codes, weights)):
            yield self.values[code], np.flatnonzero(self.codes == code)


def possible_columns(by: Iterable[str], known: Sequence[str] = ()) -> dict[str, str]:
    """Every column that names such as 'sex+age' could ask for, with one spelling for each: that
    of a `known` column, or else the first."""
    spelled: dict[str, str] = {}
    for name in by:
        pieces = name.split("+")
        for start, end in combinations(range(len(pieces) + 1), 2):
            column = "+".join(pieces[start:end]).strip()
            spelled[column] = match_column(column, [*{*known, *spelled.values()}], ()) or column
    return spelled


def crossed_columns(name: str, is_column: Callable[[str], bool]) -> list[str]:
    """The columns that a name asks for. A plus parts two of them, unless it is in a column's own
    name. A piece that is no column stays, for the caller to refuse."""
    if "+" not in name:
        return [name]
    pieces = name.split("+")
    found = []
    while pieces:
        starts = ["+".join(pieces[:end]).strip() for end in range(len(pieces), 0, -1)]
        longest = next(filter(is_column, starts), starts[-1])
        found.append(longest)
        pieces = pieces[longest.count("+") + 1 :]
    return list(dict.fromkeys(found))


def segment_kind(column: pl.Series) -> Kind:
    """Whether a column has enough numbers or dates to go in bands; if not, it is categorical."""
    if column.dtype != pl.Object and column.drop_nulls().n_unique() <= MAX_VALUES:
        return "categorical"
    with suppress(RowError):
        kind = infer_kind(column, is_typed=False)
        if not KINDS[kind].has_categories:
            return kind
    # A few odd cells, such as the infinity of a ratio to zero, leave the rest numbers.
    values = Feature(column.name, "numeric").encode(column)
    n_odd = np.isinf(values).sum()
    numbers = values[np.isfinite(values)]
    return (
        "numeric"
        if 0 < 10 * n_odd < len(numbers) and len(np.unique(numbers)) > MAX_VALUES
        else "categorical"
    )


def _bands(values: np.ndarray, kind: Kind, weights: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Bands of about equal weight, each named by its least and greatest value. Cells that are no
    number or date come after them."""
    known = np.isfinite(values)
    bands = equal_bands(values[known], weights[known], N_BANDS)
    text = date_text if KINDS[kind].is_date else number_text
    parts = (values[known][bands == band] for band in np.unique(bands))
    names = [" to ".join(dict.fromkeys([text(own.min()), text(own.max())])) for own in parts]
    codes = np.where(np.isnan(values), np.nan, len(names))
    codes[known] = bands
    return [*names, OTHERS], codes


def _categories(column: pl.Series, weights: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The heaviest categories in their natural order, and the rest as one."""
    texts = tuple({fold(text): text for text in distinct_texts(column)}.values())  # one spelling
    codes = np.array(checked_codes(Feature(column.name, "categorical", texts), column))
    known = ~np.isnan(codes)
    places = codes[known].astype(np.int64)
    sizes = np.bincount(places, weights[known], len(texts))
    kept = np.sort(largest_first(sizes)[:MAX_SEGMENTS])
    numbers = pl.Series([texts[place] for place in kept], dtype=pl.String)
    kept = kept[np.argsort(numbers.cast(pl.Float64, strict=False).to_numpy(), kind="stable")]
    renumbered = np.full(len(texts), len(kept))
    renumbered[kept] = np.arange(len(kept))
    codes[known] = renumbered[places]
    return [*(texts[place] for place in kept), OTHERS], codes


def split(column: pl.Series, weights: np.ndarray) -> Segmentation:
    """A column's segments. Gaps come last."""
    kind = segment_kind(column)
    if KINDS[kind].has_categories:
        names, codes = _categories(column, weights)
    else:
        names, codes = _bands(Feature(column.name, kind).encode(column), kind, weights)
    places = np.nan_to_num(codes, nan=len(names)).astype(np.int64)
    return Segmentation([*names, MISSING], places)


def cross(parts: Iterable[Segmentation], weights: np.ndarray) -> Segmentation:
    """The heaviest combinations of some columns' segments, and the rest as one."""
    first, *others = parts
    if not others:
        return first
    names, codes = first
    for other in others:
        width = len(other.values)
        pairs, codes = np.unique(codes * width + other.codes, return_inverse=True)
        names = [f"{names[pair // width]} + {other.values[pair % width]}" for pair in pairs]
    kept = np.sort(largest_first(np.bincount(codes, weights))[:MAX_SEGMENTS])
    places = np.full(len(names), len(kept))
    places[kept] = np.arange(len(kept))
    return Segmentation([*(names[code] for code in kept), OTHERS], places[codes])
