"""Texts that stand for a missing value."""

import re
from collections.abc import Collection

import polars as pl

# In a column of numbers or dates these mean "missing". Among categories, NA can be Namibia.
NEVER_VALUES = frozenset(
    {"?", "n/a", "n.a.", "nan", "-nan", "null", "<na>", "nat", "\\n", "(null)", "(blank)"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv", "#wert!"}
)
MARKERS = NEVER_VALUES | {"", "na", "none", "nil", "missing", ".", "-", "--", "\u2013", "\u2014"}
_REGION = re.compile("[A-Z]{2}|EMEA|APAC|LATAM")


def na_is_a_code(categories: Collection[str], least: int = 1) -> bool:
    """Whether NA would be at home among these, as Namibia or North America. If not, it is R's
    word for a missing value."""
    others = [text for text in categories if text != "NA"]
    return len(others) >= least and 2 * sum(map(bool, map(_REGION.fullmatch, others))) > len(others)


def without_markers(texts: pl.Series) -> pl.Series:
    """A column of numbers or dates, with null for each marker."""
    return texts.set(texts.str.to_lowercase().is_in(list(MARKERS)).fill_null(False), None)
