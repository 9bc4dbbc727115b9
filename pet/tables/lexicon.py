"""The terms that a model knows of one text feature, and what they add to the log-probabilities.

A text is the set of its known terms. Each counts by its rarity, and long sets are scaled down, as
in TF-IDF. The scale lies between the set's own length and the usual one, or a lone word would
speak as loudly as a page. Terms are kept as hashes.

A text's name is the set of its known words, so "AMZN Mktp 8Z41" and "amzn mktp 77QX" have one.
Where names repeat, as merchants' and job titles do, the trees see them as categories.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pet.compiled import U, allocating_kernel
from pet.hash_table import hash_table, slot_of
from pet.tables.distribution import Distribution
from pet.tables.words import HASH, KIND, WORD, Terms, Texts, terms_of

MIN_ROWS = 5  # that must have a term, or it could point to a person
OTHER = "(Other)"  # the first category, for any name that has none
CODE, LENGTH, KNOWN, SCORES = range(4)  # the rows of `Lexicon.measure`


@allocating_kernel
def _look_up(
    found: np.ndarray,
    offsets: np.ndarray,
    slots: np.ndarray,
    keys: np.ndarray,
    rarity: np.ndarray,
    usual_length: float,
) -> tuple[np.ndarray, np.ndarray]:
    places = np.empty(len(found), np.int32)
    values = np.zeros(len(found))
    is_counted = np.zeros(len(keys), np.bool_)
    for text in range(len(offsets) - 1):
        squares = 0.0
        for term in range(offsets[text], offsets[text + 1]):
            place = slots[slot_of(slots, keys, found[U(term), HASH])]
            places[U(term)] = place
            if place >= 0 and not is_counted[U(place)]:
                is_counted[U(place)] = True
                values[U(term)] = rarity[U(place)]
                squares += values[U(term)] ** 2
        for term in range(offsets[text], offsets[text + 1]):
            if values[U(term)]:
                is_counted[U(places[U(term)])] = False
                values[U(term)] /= np.sqrt((squares + usual_length**2) / 2)
    return places, values


@allocating_kernel
def _measure(
    found: np.ndarray,
    offsets: np.ndarray,
    places: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    n_lanes = weights.shape[1]
    out = np.zeros((SCORES + n_lanes, len(offsets) - 1))
    for text in range(len(offsets) - 1):
        is_read = False
        for term in range(offsets[text], offsets[text + 1]):
            is_word = found[U(term), KIND] == WORD
            out[LENGTH, text] += is_word
            out[KNOWN, text] += is_word and places[U(term)] >= 0
            if values[U(term)]:
                is_read = True
                for lane in range(n_lanes):
                    out[SCORES + lane, text] += values[U(term)] * weights[U(places[U(term)]), lane]
        out[KNOWN, text] /= max(out[LENGTH, text], 1)
        for lane in range(n_lanes):
            out[SCORES + lane, text] += weights[len(weights) - 1 - is_read, lane]
    return out


@allocating_kernel
def _names(found: np.ndarray, offsets: np.ndarray, places: np.ndarray) -> np.ndarray:
    names = np.zeros(len(offsets) - 1, np.int64)
    for text in range(len(names)):
        for term in range(offsets[text], offsets[text + 1]):
            if found[U(term), KIND] == WORD and places[U(term)] >= 0:
                names[text] += found[U(term), HASH]
    return names


@dataclass(frozen=True, eq=False)
class Lexicon:
    """One text feature's terms and names. If the terms did not help, their weights are 0."""

    keys: np.ndarray  # the terms' hashes
    rarity: np.ndarray  # their inverse document frequencies
    weights: np.ndarray  # (terms + 2, lanes); then of having any known term, and of having none
    names: np.ndarray  # the rising hashes of the categories after the first
    words: tuple[str, ...] = ()  # the weightiest, which alone are kept as text
    known: Distribution | None = None  # the share of a new text's words that it should know

    def __post_init__(self) -> None:
        for array in (self.keys, self.rarity, self.weights, self.names):
            array.flags.writeable = False

    @cached_property
    def _slots(self) -> np.ndarray:
        return hash_table(self.keys)

    @cached_property
    def usual_length(self) -> float:
        """That of a training text's terms, before they are scaled."""
        shares = np.exp(1 - self.rarity)
        return max(float(np.sqrt(np.sum(shares * self.rarity**2))), 1.0)

    @property
    def n_measures(self) -> int:
        return SCORES + self.weights.shape[1]

    def look_up(self, terms: Terms) -> tuple[np.ndarray, np.ndarray]:
        """Each term's place in `keys`, or -1, and its value, which is 0 for a repeat."""
        return _look_up(
            terms.found, terms.offsets, self._slots, self.keys, self.rarity, self.usual_length
        )

    def names_of(self, terms: Terms, places: np.ndarray) -> np.ndarray:
        """The hash of each text's name, or 0 if it has no known word."""
        return _names(terms.found, terms.offsets, places)

    def _measures(self, terms: Terms) -> np.ndarray:
        places, values = self.look_up(terms)
        measures = _measure(terms.found, terms.offsets, places, values, self.weights)
        if len(self.names):
            names = self.names_of(terms, places)
            after = self.names.searchsorted(names, "right")
            measures[CODE] = after * (self.names[after - 1] == names)
        return measures

    def measure(self, texts: Texts) -> np.ndarray:
        """For each text, (measures, texts): its category, its number of words, the share of them
        that are known, and what it adds in each lane. A missing text counts as empty."""
        if len(texts) == 1:
            [terms] = terms_of(texts)
            return self._measures(terms)
        distinct: dict[str | None, int] = {}  # names repeat, and are measured once
        places = [distinct.setdefault(text, len(distinct)) for text in texts]
        blocks = map(self._measures, terms_of(list(distinct)))
        return np.concatenate([np.empty((self.n_measures, 0)), *blocks], axis=1).take(places, 1)

    def weights_of(self, words: Texts) -> np.ndarray:
        """What each word adds (words, lanes), with its pieces, before the text is scaled."""
        sums = [np.empty((0, self.weights.shape[1]))]
        for terms in terms_of(words):
            places, values = self.look_up(terms)
            known = places[values > 0]
            amounts = self.rarity[known, None] * self.weights[known]
            sums.append(np.zeros((len(terms.offsets) - 1, amounts.shape[1])))
            np.add.at(sums[-1], terms.text_of[values > 0], amounts)
        return np.concatenate(sums)

    def suits(self, n_categories: int, n_lanes: int) -> bool:
        """Whether the kernels, which check no index, can safely use it."""
        size = len(self.keys)
        shapes = self.keys.shape, self.rarity.shape, self.weights.shape, self.names.shape
        if shapes != ((size,), (size,), (size + 2, n_lanes), (n_categories - 1,)):
            return False
        is_rarity = (self.rarity >= 1) & (self.rarity < 100)
        return bool(is_rarity.all() and np.abs(self.weights).max() < 1e6)
