"""The words of a text that pushed its score one way."""

from collections import defaultdict
from heapq import nlargest

import numpy as np

from pet.tables.lexicon import Lexicon
from pet.tables.words import FIRST, KIND, LAST, WORD, Terms, Texts, terms_of

MAX_WORDS = 5
LEAST_SHARE = 0.1  # of the strongest word's push


def _word_pushes(lexicon: Lexicon, terms: Terms, lanes: np.ndarray) -> list[dict[str, float]]:
    """Each text's words, with what they add. A word has its pieces, and its share of a phrase."""
    places, values = lexicon.look_up(terms)
    owners = terms.text_of
    amounts = values * (lexicon.weights[places] * lanes[owners]).sum(axis=1)
    words = np.flatnonzero(terms.found[:, KIND] == WORD)
    first, stop = terms.found[words, FIRST].searchsorted(terms.found[:, [FIRST, LAST]].T)
    sizes = stop - first
    pushes = np.zeros(len(words))
    for step in range(sizes.max(initial=0)):
        reaches = sizes > step
        pushes += np.bincount(first[reaches] + step, (amounts / sizes)[reaches], len(words))
    totals: list[dict[str, float]] = [defaultdict(float) for _ in terms.offsets[1:]]
    for word, push in zip(words[pushes != 0].tolist(), pushes[pushes != 0].tolist(), strict=True):
        totals[owners[word]][terms.words_at(word)] += push
    return totals


def main_words(lexicon: Lexicon, texts: Texts, lanes: np.ndarray) -> list[list[str]]:
    """Each text's words that add most to the lanes as `lanes` (texts, lanes) weighs them, strongest
    first. Their letter case is folded."""
    found: list[list[str]] = []
    for terms in terms_of(texts):
        for pushes in _word_pushes(lexicon, terms, lanes[len(found) :]):
            least = LEAST_SHARE * max([0, *pushes.values()])
            strongest = nlargest(MAX_WORDS, pushes, pushes.__getitem__)
            found.append([word for word in strongest if pushes[word] > least])
    return found
