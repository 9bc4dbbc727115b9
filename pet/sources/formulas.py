"""A spreadsheet runs a CSV cell that starts like a formula, and a leading ' keeps it text.

A cell that starts with apostrophes before such a text gets one more, so the guard can be undone.
"""

import re

import polars as pl

from pet.tables.numbers import ANY_NUMBER

_FORMULA = r"(\s*[-=+@]|[\t\r])"
_OUR_COLUMNS = (
    {"decision_id", "version", "checksum", "options"},  # the decision log
    {"index", "version", "checksum", "warnings"},  # results
    {"index", "reason"},  # rejects
)


def _needs_guard(texts: pl.Series) -> pl.Series:
    is_risky = texts.str.contains(f"^'*{_FORMULA}")
    return is_risky & ~texts.str.contains(f"^'*(?:{ANY_NUMBER})$") if is_risky.any() else is_risky


def guarded(texts: pl.Series) -> pl.Series:
    is_risky = _needs_guard(texts)
    return ("'" + texts).zip_with(is_risky, texts).alias(texts.name) if is_risky.any() else texts


def unguarded(texts: pl.Series) -> pl.Series:
    is_guarded = texts.str.starts_with("'")
    if not is_guarded.any():
        return texts
    return texts.str.slice(1).zip_with(is_guarded & _needs_guard(texts), texts)


def is_our_header(line: str, separator: str) -> bool:
    """Whether we wrote the table. In anybody else's, an apostrophe is part of its cell."""
    names = {re.sub("^(record_)+", "", name.strip('"\r\n')) for name in line.split(separator)}
    return any(columns <= names for columns in _OUR_COLUMNS)
