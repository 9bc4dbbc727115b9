"""What a column of a training file is: numbers, dates or categories. Of its texts, markers and
other spellings are no categories of their own."""

import shlex
from collections.abc import Collection

import polars as pl

from pet.errors import Caution, RowError, listed, quoted
from pet.tables.dates import ANY_DATE
from pet.tables.frames import as_text
from pet.tables.numbers import ANY_NUMBER, split_units
from pet.tables.schema import TWINS, Kind, Spellings
from pet.tables.training_set import kind_of
from pet.tables.values import NEVER_VALUES, SPACES, fold, loose, na_is_a_code, without_markers

FEW_VALUES = 12  # so few numbers may well be grades, as in 1, 2, 3+
FEW_GRADES = 100  # whole numbers with an open end, as in <1, 1 ... 20, >20
_CODE = r"^(?i)[A-Z]{1,2}[0-9][0-9.]*$"
# As a number, such a text would lose its zeros, or its last digits.
_PADDED = r"^0[0-9]+$|^-?([0-9]{17,}|9[0-9]{15})$"
_OPEN_END = r"^([<>≤≥]=?\s*[0-9]+|[0-9]+\s*\+)$"
_WITH_UNIT = rf"^{ANY_NUMBER}\s?[°\p{{L}}][\p{{L}}/²³]{{0,6}}$"
_COMPACT_DATE = r"^((?:19|20)[0-9]{6})(?:\.0)?$"
_MASKED = r"(?i)^[0-9]+x{2,}$"


def _are_strays(cells: pl.Series, values: pl.Series) -> bool:
    return len(cells) < max(2, 0.02 * len(values))


def _mixed(texts: pl.Series, values: pl.Series, is_number: pl.Series) -> Kind:
    """Some cells are numbers and some are not."""
    numbers = values.filter(is_number)
    others = values.filter(~is_number)
    if len(others) > 1 and others.str.contains(_CODE).sum() > 0.9 * len(others):
        return "categorical"
    if not numbers.str.contains("[.,]").any():
        are_grades = others.str.contains(_OPEN_END).all() and numbers.n_unique() <= FEW_GRADES
        is_code = others.str.contains(r"^[^0-9].*[0-9]$|^[0-9]+[-/ ][0-9/ -]+$")
        are_letters = others.str.contains(r"^[A-Z](?: [A-Z])*$")
        if others.filter(are_letters).n_unique() > 1 and numbers.n_unique() <= FEW_GRADES:
            is_code |= are_letters
        if are_grades or (not _are_strays(others, values) and is_code.sum() > 0.9 * len(others)):
            return "categorical"
    is_stray = len(numbers) >= len(others) and _are_strays(others, values)
    if is_stray or numbers.n_unique() > max(FEW_VALUES, others.n_unique()):
        raise RowError(
            texts.index_of(others[0]) or 0,
            texts.name,
            f"{quoted(others[0])} is not a number, but {len(numbers):,} other cells are; correct "
            f"it, read it as missing with --missing {quoted(others[0])}, or make the column "
            f"categories with --categorical {quoted(texts.name)}",
        )
    return "categorical"


def _refuse_stray_codes(texts: pl.Series, numbers: pl.Series, codes: pl.Series) -> None:
    """One 07 among ages must not turn them into categories. Postcodes are told by their common
    width, however few start with a zero, and long identifiers by their length."""
    widths = numbers.str.len_chars()
    are_long = 2 * (widths >= 10).sum() > len(widths)
    is_fixed = len(codes[0]) >= 4 and _are_strays(widths.filter(widths != len(codes[0])), widths)
    if (
        _are_strays(codes, numbers)
        and numbers.n_unique() > FEW_VALUES
        and not (are_long or is_fixed)
    ):
        name = quoted(texts.name)
        raise RowError(
            texts.index_of(codes[0]) or 0,
            texts.name,
            f"{quoted(codes[0])} looks like a code, but {len(numbers) - len(codes):,} other cells "
            f"look like numbers; correct it, or give --numeric {name} or --categorical {name}",
        )


def _refuse_units(texts: pl.Series, values: pl.Series) -> None:
    measures = values.filter(values.str.contains(_WITH_UNIT) & ~values.str.contains(_MASKED))
    units = measures.str.replace_all(r"[-+0-9.,\s]", "")
    varied = measures.n_unique() > min(FEW_VALUES, 0.7 * len(values))
    if varied and 2 * len(measures) > len(values) and units.n_unique() <= 2:
        raise RowError(
            texts.index_of(measures[0]) or 0,
            texts.name,
            f"{quoted(measures[0])} is a number with a unit; remove the units, or make the "
            f"column categories with --categorical {quoted(texts.name)}",
        )


def _are_compact_dates(values: pl.Series) -> bool:
    """Whether all are dates such as 20240131, and too many to be so by chance."""
    if not values.head(20).cast(pl.String).str.contains(_COMPACT_DATE).all():
        return False
    texts = values.unique().cast(pl.String)
    days = texts.str.extract(_COMPACT_DATE).str.to_date("%Y%m%d", strict=False)
    return len(days) > FEW_VALUES and not days.has_nulls()


def infer_kind(column: pl.Series, is_typed: bool) -> Kind:
    """The kind of a training file's column.

    In a typed format, text was meant as text, unless it is plainly a spoiled numeric column.
    """
    if column.dtype == pl.Object:
        return infer_kind(as_text(column), is_typed=False)
    if column.dtype == pl.Duration:
        return "numeric"
    if column.dtype.is_numeric() and _are_compact_dates(column.drop_nulls().drop_nans()):
        return "date"
    if column.dtype != pl.String:
        return kind_of(column)
    column = column.str.strip_chars(SPACES)
    values = without_markers(column).drop_nulls()
    if 2 * values.str.contains(ANY_DATE).sum() > len(values) or _are_compact_dates(values):
        return "date"
    is_number = values.str.contains(f"^{ANY_NUMBER}$")
    if not is_number.all() and values.filter(~is_number).head(100).str.contains("[0-9]").any():
        if values.str.contains(r"^\([0-9]+\)$").all():  # the items of a list, not debts
            return "categorical"
        bare = split_units(values)[0]
        is_number = bare.str.contains(f"^{ANY_NUMBER}$")
        is_typed = is_typed and not (is_number & (bare != values)).any()  # signs need text
    _refuse_units(column, values)
    if not is_number.any():
        return "categorical"
    numbers = values.filter(is_number)
    has_fractions = numbers.str.contains("[.,]").any()
    codes = numbers.filter(numbers.str.contains(_PADDED))
    if len(codes) and not has_fractions:
        if is_number.all() and not is_typed:
            _refuse_stray_codes(column, numbers, codes)
        return "categorical"
    if is_typed:
        is_spoiled = len(numbers) < (column != "").sum()
        are_few = numbers.n_unique() <= FEW_VALUES and not (is_spoiled and is_number.all())
        if are_few or not (has_fractions or is_spoiled):
            return "categorical"
    return "numeric" if is_number.all() else _mixed(column, values, is_number)


def without_marker_texts(
    column: pl.Series, is_typed: bool, is_target: bool, categories: Collection[str] = ()
) -> tuple[pl.Series, list[str]]:
    """The column with null for '?', 'n/a' and the like, and a remark on that. A typed format has
    nulls of its own, so there NA is text. So are an earlier model's `categories`."""
    texts = sorted(set(column.drop_nulls().unique()).difference(categories))
    markers = [text for text in texts if len(text) < 10 and fold(text) in NEVER_VALUES]
    if "NA" in texts and not is_typed and not na_is_a_code(texts, 3 if is_target else 1):
        markers.append("NA")
    if not markers:
        return column, []
    return column.replace(markers, None), [
        f"In {column.name!r}, read {listed(markers)} as missing."
    ]


def _variants(column: pl.Series) -> tuple[list[str], dict[str, str]]:
    """The texts, commonest first, and for each rarer spelling the commonest."""
    counted = column.drop_nulls().alias("text").value_counts(name="n")
    texts = counted.sort("n", "text", descending=True)["text"].to_list()
    usual: dict[str, str] = {}
    firsts = {text: usual.setdefault(loose(text), text) for text in texts}
    if usual and usual.keys() <= TWINS.keys():  # true and 1: the commonest's way of writing wins
        in_digits = loose(texts[0]).isdigit()
        for text in texts:
            if (key := loose(text)).isdigit() != in_digits:
                firsts[text] = usual.get(TWINS[key], firsts[text])
    return texts, {text: first for text, first in firsts.items() if text != first}


def one_spelling(
    column: pl.Series, categories: Collection[str] = ()
) -> tuple[pl.Series, list[str]]:
    """The column with one spelling for each category, and a remark on that.

    'north', 'North' and 'north.' become the commonest of them. Two that are both among an earlier
    model's `categories` stay apart.
    """
    texts, variants = _variants(column)
    earlier = Spellings(categories)
    apart = {text for text in categories if len(earlier.spelled_as(text)) > 1}
    kept = [text for text in texts if text not in variants or text in apart]
    # Scoring finds a merged spelling by the same search, so only what it can find is merged.
    search = Spellings(kept)
    found = {text: search.find(text) for text in variants if text not in search.exact}
    merged = {text: kept[place] for text, place in found.items() if place is not None}
    if not merged:
        return column, []
    pairs = ", ".join(f"{quoted(a)} as {quoted(b)}" for a, b in list(merged.items())[:4])
    more = f" and {len(merged) - 4:,} more" if len(merged) > 4 else ""
    way_out = f"--categorical {shlex.quote(column.name)} keeps them apart."
    return column.replace(merged), [Caution(f"In {column.name!r}, read {pairs}{more}. {way_out}")]
