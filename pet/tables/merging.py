"""Which of a training file's texts are categories: not markers, nor other spellings of one."""

import shlex
from collections.abc import Collection

import polars as pl

from pet.errors import Caution, listed, quoted
from pet.tables.markers import NEVER_VALUES, na_is_a_code
from pet.tables.schema import TWINS, Spellings
from pet.tables.values import fold, loose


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
