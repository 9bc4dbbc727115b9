"""How an export reads a row's cells. Where it cannot read one as the model does, it gives no
answer."""

import math
from typing import NamedTuple

import numpy as np

from pet.export.expressions import GAP, Expression, call, clip, combined, where
from pet.tables.kinds import UNSEEN, Numbers
from pet.tables.schema import TWINS, Feature

# PostgreSQL fails a whole query on an overflow or an underflow. Within these sizes, none occurs.
SMALLEST = 1e-100
LARGEST = 1e100
USUAL_MARKERS = ("", "?", "NA", "N/A")
_ROUNDER = 1.5 * 2**52  # adding it leaves no bit for a fraction


class Column(NamedTuple):
    """A column that an export reads. For categories, `codes` has the texts that it knows."""

    name: str
    codes: dict[str, int]
    unseen: int = 0  # the code of any other text; a gap's is one less


class Input(NamedTuple):
    """A feature's value, and the conditions on it that can leave a row without an answer.

    A category's value is its code. After the categories' codes come a gap's and an unseen one's.
    """

    value: Expression
    may_be_gap: Expression  # as the model reads it
    is_unknown: Expression | None
    is_refused: Expression | None


def known_texts(feature: Feature) -> dict[str, int]:
    """The code of each text that an export knows. The model knows more spellings."""
    as_floats = [f"{text}.0" for text in feature.categories if text.lstrip("-").isdigit()]
    markers = *USUAL_MARKERS, *feature.conventions.missing
    usual = [*feature.categories, *TWINS]
    cased = [case(text) for text in usual for case in (str.lower, str.upper, str.title)]
    texts = list(dict.fromkeys([*usual, *cased, *as_floats, *markers]))
    codes = np.nan_to_num(feature.encode(texts), nan=len(feature.categories))
    return {text: int(code) for text, code in zip(texts, codes, strict=True) if code != UNSEEN}


def smallest_size(feature: Feature) -> float:
    """Apart from 0, a number must be larger than this: 0.3 among percentages could mean 30%."""
    reader = feature.reader
    return max(SMALLEST, reader.share_limit if isinstance(reader, Numbers) else 0)


def _as_written(value: Expression) -> Expression:
    """`pet.tables.floats.as_written`: a float32 is read as its shortest decimal."""
    size = clip(abs(value), 1e-30, 1e30)
    first = call("max", 5 - call("log", size) // math.log(10), 0)
    scale = call("power", 10, first).named()
    restored = value
    for factor in (1000, 100, 10, 1):  # from nine digits, which always suffice, to six
        power = scale * factor
        rounded = (value * power + _ROUNDER - _ROUNDER) / power
        fits = (power < 2e22) & call("float32", rounded).equals(value)
        restored = where(fits, rounded, restored)
    is_eighths = call("floor", value * 8).equals(value * 8)
    is_narrow = call("float32", size).equals(abs(value))
    # Only a CASE keeps a database from casting a number that is past float32, and failing.
    return where(is_eighths, value, where(is_narrow, restored, value)).named()


def _category(feature: Feature) -> Input:
    gap = len(feature.categories)
    code = Expression("category", data=Column(feature.name, known_texts(feature), gap + 1)).named()
    is_unknown = code > (gap if feature.has_missing else gap - 1)
    return Input(code, code > gap - 1, is_unknown, None)


def read(feature: Feature) -> Input:
    """A feature's column, as the model's trees see it."""
    if feature.is_categorical:
        return _category(feature)
    given = Expression("date" if feature.is_date else "number", data=Column(feature.name, {}))
    given = given.named()
    is_small = abs(given) < math.nextafter(smallest_size(feature), math.inf)
    is_refused = (abs(given) > LARGEST) | (is_small & (abs(given) > 0))
    value = where(is_refused, GAP, given).named()
    if feature.is_numeric:
        value = _as_written(value)
    if markers := [value.equals(code) for code in feature.marker_codes]:
        value = where(combined("or", markers), GAP, value).named()
    return Input(value, value.is_gap(), None if feature.has_missing else value.is_gap(), is_refused)
