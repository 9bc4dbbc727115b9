"""Which columns of strings are text: prose, lists of tags, and dirty names such as job titles.
Codes, e-mail addresses and ordinary categories are not."""

import numpy as np
import polars as pl

from pet.statistics import largest_first, numbered
from pet.tables.words import HASH, KIND, WORD, Texts, terms_of
from pet.training.column_score import column_score, folds_of

FEW_ROWS_EACH = 12  # with more rows to a value, a tree can learn from it
MANY_VALUES = 100  # with fewer, failing to predict says little
FEW_VALUES = 20  # so few show no pattern
NOTE_WORDS = 4  # in the text of one row
_PROSE_WORDS = 6  # and in texts that a few rows share
_MIN_NOTES = 30  # rows; fewer have next to no word in common
_MIN_RARE = 0.15  # of the rows, for names to be dirty
_MOST_WORDS_A_NAME = 0.1  # distinct ones, where rare names only vary a few common ones
_MIN_Z = 3
_N_SAMPLED = 5000
_N_TELLING = 4  # words for each class
# About a word's worth of a script without spaces.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}]{1,2}|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{1,4}"
_QUOTED_LIST = r"""(?s)^\[\s*(['"].*['"])?\s*\]$"""


def spaced(texts: pl.Series) -> pl.Series:
    """The texts with spaces between the words, also in scripts that have none."""
    return texts.str.replace_all(_UNSPACED, " $0 ")


def personal_texts(texts: pl.Series, in_any_script: bool) -> pl.Series:
    """The texts that belong to a row or a few, if they are sentences or most of the column."""
    rare = texts.alias("text").value_counts().filter(pl.col("count") <= FEW_ROWS_EACH)
    apart = spaced(rare["text"]) if in_any_script else rare["text"]
    rare = rare.with_columns(words=apart.str.count_matches(r"\S+"))
    is_prose = rare["words"].sum() >= _PROSE_WORDS * len(rare)
    if not is_prose or len(rare) <= FEW_VALUES:
        rare = rare.filter(count=1)
    most = len(texts) / 10 if is_prose else max(FEW_VALUES, len(texts) / 2)
    if rare["count"].sum() > most:
        return rare["text"]
    single = rare.filter(count=1)
    notes = single.filter(pl.col("words") >= NOTE_WORDS)["text"]
    return notes if len(notes) > max(1, len(single) / 2) else texts.clear()


def _mean_words(texts: pl.Series) -> float:
    """What has a digit or an @ is a code or an address, and no word."""
    parts = spaced(texts.sort().gather_every(1 + len(texts) // _N_SAMPLED)).str.extract_all(r"\S+")
    is_word = pl.element().str.contains(r"^[^\d@]*\p{L}[^\d@]*$")
    return float(parts.list.eval(is_word).list.sum().to_numpy().mean())


def _are_tags(distinct: pl.Series) -> bool:
    """Whether they are lists, of far fewer items than there are lists. With commas their lengths
    must vary, unlike those of "Smith, John"."""
    if distinct.str.contains(_QUOTED_LIST).sum() > 0.9 * len(distinct):
        return True
    if len(distinct) <= FEW_VALUES:
        return False
    lists = distinct.str.extract_all(r"[^\s,;|\[\]][^,;|\[\]]*")
    sizes = lists.list.len()
    is_marked = 2 * distinct.str.contains(r"[;|]|^\[").sum() > len(distinct)
    is_varied = sizes.unique_counts().to_numpy().max() < 0.9 * len(distinct)
    n_items = lists.filter(sizes > 0).explode().n_unique()
    return (is_marked or is_varied) and 2 * n_items <= (sizes > 1).sum()


def _words_by_row(texts: Texts) -> tuple[np.ndarray, np.ndarray]:
    """For each distinct word of each text: the text's place, and a number for the word."""
    rows = []
    words = []
    start = 0
    for terms in terms_of(texts):
        is_word = terms.found[:, KIND] == WORD
        rows.append(start + terms.text_of[is_word])
        words.append(terms.found[is_word, HASH])
        start += len(terms.offsets) - 1
    pairs = np.unique(numbered(np.concatenate(words)) * start + np.concatenate(rows))
    return pairs % start, pairs // start


def _words_predict(texts: pl.Series, labels: pl.Series) -> bool:
    """Whether the words of some texts predict the labels of others, as people's names do not."""
    table = pl.DataFrame({"text": texts, "label": labels}).drop_nulls()
    table = table.filter(pl.col("text").is_first_distinct())
    if len(table) <= FEW_VALUES:
        return False
    table = table.gather_every(1 + len(table) // (4 * _N_SAMPLED))
    rows, words = _words_by_row(table["text"].to_list())
    classes = table["label"].rank("dense").to_numpy().astype(np.int64)[rows] - 1
    return column_score(words, classes, folds_of(rows), np.ones(len(rows))).z >= _MIN_Z


def is_text(column: pl.Series, labels: pl.Series, may_be_counts: bool) -> bool:
    """Whether a column of strings is better read by its words. In a table of counts, a name with
    few rows need not be rare."""
    texts = column.drop_nulls()
    counts = texts.alias("text").value_counts()
    if len(counts) < 2:
        return False
    if _are_tags(counts["text"]):
        return True
    personal = personal_texts(texts, in_any_script=True)
    n_personal = texts.is_in(personal.implode()).sum()
    if n_personal >= max(_MIN_NOTES, len(texts) / 100) and _mean_words(personal) >= NOTE_WORDS:
        return True
    rare = counts.filter(pl.col("count") <= FEW_ROWS_EACH)["count"].sum() / len(texts)
    if may_be_counts or len(counts) <= MANY_VALUES or rare < _MIN_RARE:
        return False
    if _mean_words(counts["text"]) < 1.5:
        return False
    n_words = counts["text"].str.to_lowercase().str.extract_all(r"\p{L}+").explode().n_unique()
    are_variants = n_words < _MOST_WORDS_A_NAME * len(counts)
    has_common_names = (rare < 0.75 or are_variants) and _mean_words(counts["text"]) >= 2
    return has_common_names or _words_predict(column, labels)


def telling_words(texts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A number for each text: that of its most telling word, or 0 if it has none of the few that
    say most of the labels."""
    rows, words = _words_by_row(texts)
    shares = np.bincount(labels) / len(labels)
    sizes = np.bincount(words)
    chi_square = np.zeros(len(sizes))
    for label in np.flatnonzero(shares):
        expected = sizes * shares[label]
        chi_square += (np.bincount(words, labels[rows] == label) - expected) ** 2 / expected
    best = largest_first(chi_square)[: _N_TELLING * len(shares)]
    ranks = np.zeros(len(sizes), np.int64)
    ranks[best] = np.arange(len(best), 0, -1)
    cells = np.zeros(len(texts), np.int64)
    np.maximum.at(cells, rows, ranks[words])
    return cells
