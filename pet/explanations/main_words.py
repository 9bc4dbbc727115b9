"""The words of a text that pushed its score one way."""

from itertools import pairwise

import numpy as np

from pet.statistics import largest_first
from pet.tables.lexicon import Lexicon
from pet.tables.words import FIRST, KIND, LAST, WORD, Terms, Texts, terms_of

MAX_WORDS = 5
MOST_JOINED = 10  # words, or characters of a script without spaces
LEAST_SHARE = 0.2  # of the strongest word's push


def _word_pushes(
    lexicon: Lexicon, terms: Terms, lanes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The words' places among the terms, and what each adds. A word has its pieces, and its share
    of a phrase."""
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
    return words, pushes


def _phrases(terms: Terms, words: np.ndarray, pushes: np.ndarray) -> list[str]:
    """One text's strongest words, strongest first, with any that stand side by side as one."""
    least = LEAST_SHARE * pushes.max(initial=0)
    runs: list[tuple[float, int, int]] = []
    for at in sorted(largest_first(pushes)[:MOST_JOINED].tolist()):
        if (push := pushes.item(at)) > least:
            first, last = terms.found[words[at], [FIRST, LAST]].tolist()
            if runs and not terms.folded[runs[-1][2] : first].strip(" -'"):
                before, first, _ = runs.pop()
                push = max(push, before)
            runs.append((push, first, last))
    phrases = dict.fromkeys(
        terms.folded[first:last] for _, first, last in sorted(runs, reverse=True)
    )
    return list(phrases)[:MAX_WORDS]


def main_words(lexicon: Lexicon, texts: Texts, lanes: np.ndarray) -> list[list[str]]:
    """Each text's words and phrases that add most to the lanes as `lanes` (texts, lanes) weighs
    them, strongest first. Their letter case is folded."""
    found: list[list[str]] = []
    for terms in terms_of(texts):
        words, pushes = _word_pushes(lexicon, terms, lanes[len(found) :])
        for start, stop in pairwise(words.searchsorted(terms.offsets).tolist()):
            found.append(_phrases(terms, words[start:stop], pushes[start:stop]))
    return found
