"""Which of a training file's texts are categories: not markers, nor other spellings of one."""

from collections.abc import Collection

import numpy as np
import polars as pl
from scipy.special import chdtrc

from pet.errors import listed, quoted
from pet.tables.markers import NEVER_VALUES, na_is_a_code
from pet.tables.schema import TWINS, Spellings
from pet.tables.values import fold, loose

SIGNIFICANT = 1e-4
MIN_ROWS = 10  # a rarer spelling is a slip of the hand
MAX_TESTS = 1000


def without_marker_texts(
    column: pl.Series, is_typed: bool, is_target: bool, categories: Collection[str] = ()
) -> tuple[pl.Series, list[str]]:
    """The column with null for '?', 'n/a' and the like, and the texts that were so read. A typed
    format has nulls of its own, so there NA is text. So are an earlier model's `categories`."""
    texts = sorted(set(column.drop_nulls().unique()).difference(categories))
    markers = [text for text in texts if len(text) < 10 and fold(text) in NEVER_VALUES]
    if "NA" in texts and not is_typed and not na_is_a_code(texts, 3 if is_target else 1):
        markers.append("NA")
    return column.replace(markers, None) if markers else column, markers


def _chance_of_same(codes: np.ndarray, one: np.ndarray, other: np.ndarray) -> float:
    """Pearson's test of whether two sets of rows have the same mix of codes."""
    table = np.array([np.bincount(codes[rows], minlength=codes.max() + 1) for rows in (one, other)])
    table = table[:, table.sum(axis=0) >= MIN_ROWS]
    if table.shape[1] < 2 or table.sum(axis=1).min() < MIN_ROWS:
        return 1.0
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return float(chdtrc(table.shape[1] - 1, np.sum((table - expected) ** 2 / expected)))


def coarse_codes(column: pl.Series) -> np.ndarray:
    """A number for each category, or for each fifth of the values."""
    if column.dtype == pl.String:
        return column.rank("dense").fill_null(0).to_numpy().astype(np.int64)
    return column.rank("min").fill_null(0).to_numpy().astype(np.int64) * 5 // (len(column) + 1)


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
    column: pl.Series, witnesses: list[pl.Series], is_target: bool = False
) -> tuple[pl.Series, list[str]]:
    """The column with one spelling for each category, and remarks on that.

    'north', 'North' and 'north.' become the commonest of them, with a remark. They stay apart if
    the `witnesses` (other columns) show them to be different things, as 'AA' and 'Aa' can be.
    """
    if column.dtype != pl.String:
        return column, []
    texts, variants = _variants(column)
    if not variants:
        return column, []
    codes, apart = [coarse_codes(witness) for witness in witnesses[:50]], []
    # Words that each come in two spellings are two files joined, whatever else tells them apart.
    all_twice = len(set(variants.values())) == len(texts) - len(variants) > 1
    joined = is_target and all_twice and max(map(len, texts)) > 2
    for text, first in list(variants.items())[: 0 if joined else MAX_TESTS]:
        rows = [(column == each).fill_null(False).to_numpy() for each in (first, text)]
        if any(_chance_of_same(each, *rows) < SIGNIFICANT / len(codes) for each in codes):
            apart.append(text)
    # Scoring finds a merged spelling by the same search, so only what it can find is merged.
    kept = [text for text in texts if text not in variants or text in apart]
    search = Spellings(kept)
    merged = {
        t: kept[at] for t in variants if t not in apart and (at := search.find(t)) is not None
    }
    remarks = []
    if merged:
        pairs = ", ".join(f"{quoted(a)} as {quoted(b)}" for a, b in list(merged.items())[:4])
        more = f" and {len(merged) - 4:,} more" * (len(merged) > 4)
        way_out = f" --categorical {quoted(column.name)} keeps them apart." * is_target
        remarks.append(f"In {column.name!r}, read {pairs}{more}.{way_out}")
    if apart:
        remarks.append(
            f"In {column.name!r}, kept {listed(apart, 4)} apart from "
            f"{listed([variants[text] for text in apart], 4)}, since their rows differ."
        )
    return column.replace(merged) if merged else column, remarks
