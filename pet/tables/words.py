"""The words and terms of texts, in any script. Stored models keep the terms' hashes, so neither
these rules nor the hash may ever change.

Letter case and Unicode's variant forms are folded. A word is a run of letters, digits and marks.
A symbol such as ! or an emoji is a word by itself, and so is each character of a script that has no
spaces. The terms of "Not refunded, sorry" are

    its words                   not, refunded, sorry
    neighbours in a phrase      not refunded
    five characters of a word   _refu, refun, efund, funde, unded, nded_, _sorr, sorry, orry_

and, in scripts without spaces, each three characters in a row. A comma ends a phrase, so the order
of a list of tags does not matter.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from pet.compiled import U, allocating_kernel, inlined
from pet.tables.values import normalised

Texts = Sequence[str | None] | np.ndarray

STOP, SPACE, LETTER, ALONE = range(4)  # what a character does
WORD, PHRASE, PIECE = range(3)  # the kinds of term
HASH, KIND, FIRST, LAST = range(4)  # the columns of `Terms.found`
PIECE_LENGTH = 5
SOFT_HYPHEN = "\u00ad"
BLOCK_CHARACTERS = 2**16  # whose terms are held at once
_LAST_LISTED = 0x20000  # the first of the rare ideographs, which stands for all that follow
_WITHOUT_SPACES = (
    (0x0E00, 0x109F),  # Thai, Lao, Tibetan and Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x1AAF),  # Tai
    (0x3005, 0x9FFF),  # kana and ideographs
    (0xA000, 0xA4CF),  # Yi
    (0xA980, 0xA9DF),  # Javanese
    (0xAC00, 0xD7A3),  # Korean has spaces, but its words are short and take many endings
    (0xF900, 0xFAFF),  # further ideographs
    (_LAST_LISTED, _LAST_LISTED),
)


@cache
def _roles() -> np.ndarray:
    """What each character does."""
    by_category = {"L": LETTER, "N": LETTER, "M": LETTER, "S": ALONE, "Z": SPACE, "C": SPACE}
    categories = map(unicodedata.category, map(chr, range(_LAST_LISTED + 1)))
    roles = np.array([by_category.get(category[0], STOP) for category in categories], np.uint8)
    for first, last in _WITHOUT_SPACES:
        script = roles[first : last + 1]
        script[script == LETTER] = ALONE
    for characters, role in (("-_'\u2019`\ufe0f", SPACE), ("!?%", ALONE), ("|<>", STOP)):
        roles[list(map(ord, characters))] = role
    return roles


@inlined
def _mixed(state: Any, value: Any) -> Any:
    state = (U(state) ^ U(value)) * U(0x9E3779B97F4A7C15)
    return np.int64(state ^ state >> U(29))


@inlined
def _add(found: np.ndarray, count: int, key: int, kind: int, first: int, last: int) -> int:
    found[U(count), HASH] = key
    found[U(count), KIND] = kind
    found[U(count), FIRST] = first
    found[U(count), LAST] = last
    return count + 1


@allocating_kernel
def _find_terms(
    points: np.ndarray, ends: np.ndarray, roles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    found = np.empty((3 * len(points), 4), np.int64)
    offsets = np.zeros(len(ends) + 1, np.int64)
    count = 0
    at = 0
    for text, end in enumerate(ends):
        previous = 0  # the hash of the word before, or 0 at the start of a phrase
        previous_start = 0
        n_alone = 0
        while at < end:
            start = at
            role = roles[min(points[U(at)], _LAST_LISTED)]
            at += 1
            n_alone = n_alone + 1 if role == ALONE else 0
            if role == STOP:
                previous = 0
            if role <= SPACE:
                continue
            word = _mixed(WORD + 1, points[U(start)])
            while role == LETTER and at < end and roles[min(points[U(at)], _LAST_LISTED)] == LETTER:
                word = _mixed(word, points[U(at)])
                at += 1
            count = _add(found, count, word, WORD, start, at)
            if previous:
                pair = _mixed(_mixed(previous, PHRASE), word)
                count = _add(found, count, pair, PHRASE, previous_start, at)
                if n_alone >= 3:
                    count = _add(found, count, _mixed(pair, points[at - 3]), PHRASE, at - 3, at)
            previous = word
            previous_start = start
            if at - start + 2 > PIECE_LENGTH:
                for first in range(start - 1, at + 2 - PIECE_LENGTH):
                    piece = PIECE + 1
                    for place in range(first, first + PIECE_LENGTH):
                        piece = _mixed(piece, points[U(place)] if start <= place < at else 0)
                    count = _add(found, count, piece, PIECE, start, at)
        offsets[text + 1] = count
    return found[:count], offsets


class Terms(NamedTuple):
    """The terms of some texts. Those of text i are `found[offsets[i] : offsets[i + 1]]`."""

    found: np.ndarray  # a term's hash and kind, and where its words lie in `folded`
    offsets: np.ndarray
    folded: str  # all the texts, end to end

    @property
    def text_of(self) -> np.ndarray:
        """The text that each term is in."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def words_at(self, place: int) -> str:
        """The word or phrase that a term came from."""
        return self.folded[self.found[place, FIRST] : self.found[place, LAST]]


def terms_of(texts: Texts) -> Iterator[Terms]:
    """The texts' terms, in blocks of whole texts. A missing text has none."""
    block: list[str] = []
    ends: list[int] = []
    size = 0
    for number, text in enumerate(texts, 1):
        block.append(normalised(text or "").casefold().replace(SOFT_HYPHEN, ""))
        size += len(block[-1])
        ends.append(size)
        if size >= BLOCK_CHARACTERS or number == len(texts):
            joined = "".join(block)
            points = np.frombuffer(joined.encode("utf-32-le"), np.uint32)
            yield Terms(*_find_terms(points, np.array(ends), _roles()), joined)
            block = []
            ends = []
            size = 0


def word_counts(texts: Texts) -> np.ndarray:
    """The number of words in each text, and NaN for a missing one."""
    counts = [
        np.bincount(terms.text_of, terms.found[:, KIND] == WORD, len(terms.offsets) - 1)
        for terms in terms_of(texts)
    ]
    return np.where([text is None for text in texts], np.nan, np.concatenate([[], *counts]))
