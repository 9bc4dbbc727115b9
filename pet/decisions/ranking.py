"""Ordering rows, best first, overall or within groups."""

import numpy as np
import polars as pl

from pet.tables.encoding import CellIssue, required_faults
from pet.tables.rows import Cells
from pet.tables.schema import Feature
from pet.tables.values import NEVER_VALUES, BadValue, category_text, fold, plain


def group_numbers(feature: Feature, cells: Cells, faults: list[CellIssue]) -> np.ndarray:
    """A number for each row's group.

    Groups match by value, like categories. Letter case counts, as it can in identifiers, unless
    the column is one of the model's categorical features.
    """
    numbers: dict[str, int] = {}

    def number(value: object) -> float:
        try:
            text = category_text(value)
        except BadValue:
            return np.inf
        if text is None or feature.conventions.marks_missing(text):
            return np.nan
        known = feature.spellings.find(text)
        if known is None and fold(text) in NEVER_VALUES:
            return np.nan
        text = plain(text) if known is None else feature.categories[known]
        return numbers.setdefault(text, len(numbers))

    if isinstance(cells, pl.Series) and cells.dtype in (pl.Enum, pl.Categorical):
        cells = cells.cast(pl.String)
    if isinstance(cells, pl.Series) and (cells.dtype == pl.String or cells.dtype.is_integer()):
        distinct = cells.drop_nulls().unique()
        found = pl.Series([float(number(value)) for value in distinct], dtype=pl.Float64)
        coded = cells.replace_strict(distinct, found, default=None, return_dtype=pl.Float64)
        groups = coded.to_numpy()
    else:
        groups = np.fromiter(map(number, cells), np.float64, len(cells))
    faults += required_faults(feature, cells, groups)
    return groups


def ranked(
    key: np.ndarray, tie_break: np.ndarray, groups: np.ndarray | None, top: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that make the list, best first, and their ranks. Last ties keep input order."""
    rows = np.arange(len(key))
    if groups is None and top is not None and top < len(key):
        rows = np.flatnonzero(key >= np.partition(key, -top)[-top])
    rows = rows[np.lexsort((-tie_break[rows], -key[rows]))]
    ranks = np.arange(1, len(rows) + 1)
    if groups is not None:
        together = np.argsort(groups[rows], kind="stable")
        ordered = groups[rows][together]
        ranks[together] = ranks - np.searchsorted(ordered, ordered)
    return (rows, ranks) if top is None else (rows[ranks <= top], ranks[ranks <= top])


def is_tied(listed: np.ndarray, key: np.ndarray, kinds: np.ndarray | None) -> bool:
    """Whether a row that was left out has the key of a listed row of its kind: its group, or under
    a budget its cost."""
    if len(listed) == len(key):
        return False
    pairs = key if kinds is None else key + 1j * kinds
    return bool(np.isin(np.delete(pairs, listed), pairs[listed]).any())
