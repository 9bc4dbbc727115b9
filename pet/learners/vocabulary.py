"""What a model keeps of a text feature: the terms that enough rows have, and the names that those
words make up."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, vstack

from pet.limits import MAX_CATEGORIES
from pet.model.correction import n_lanes
from pet.statistics import largest_first, seven_digits
from pet.tables.distribution import summarise
from pet.tables.lexicon import KNOWN, MIN_ROWS, OTHER, Lexicon
from pet.tables.training_set import TrainingSet
from pet.tables.words import HASH, KIND, WORD, Terms, Texts, terms_of

MAX_TERMS = 100_000  # the commonest
MAX_CELLS = 2_000_000  # terms times lanes
MAX_NAME_WORDS = 5  # a longer name could be a sentence, so it is not spelled out
N_WORDS = 100  # the weightiest, which are spelled out
N_SAMPLED = 5000  # texts, for those words and for the share that is known


def _term_counts(texts: np.ndarray, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Every term, and the number of texts that have it. A group's texts count as one."""
    units: Texts = texts
    if groups is not None:
        order = np.argsort(groups, kind="stable")
        starts = np.flatnonzero(np.diff(groups[order], prepend=-1, append=-1))
        units = [",".join(filter(None, texts[order[a:b]])) for a, b in pairwise(starts)]
    distinct = [np.empty(0, np.int64)]
    for terms in terms_of(units):
        hashes = terms.found[:, HASH]
        firsts = np.unique(hashes + terms.text_of, return_index=True)[1]
        distinct.append(hashes[firsts])
    return np.unique(np.concatenate(distinct), return_counts=True)


def _known_words(lexicon: Lexicon, terms: Terms) -> np.ndarray:
    """The places among the terms of the words that are known."""
    return np.flatnonzero((lexicon.look_up(terms)[0] >= 0) & (terms.found[:, KIND] == WORD))


def _unweighted(keys: np.ndarray, rarity: np.ndarray, lanes: int) -> Lexicon:
    return Lexicon(keys, rarity, np.zeros((len(keys) + 2, lanes)), np.empty(0, np.int64))


def _sample(texts: np.ndarray) -> list[str]:
    return [text for text in texts[:: 1 + len(texts) // N_SAMPLED] if text]


def _lexicon(texts: np.ndarray, groups: np.ndarray | None, lanes: int) -> Lexicon:
    keys, counts = _term_counts(texts, groups)
    kept = largest_first(counts)[: min(MAX_TERMS, MAX_CELLS // lanes)]
    kept = kept[counts[kept] >= MIN_ROWS]
    rarity = seven_digits(1 + np.log(len(texts) / counts[kept]))
    # A new text has not helped its own words over the limit, as a training text has.
    is_common = counts[kept] > MIN_ROWS
    without_own = _unweighted(keys[kept][is_common], rarity[is_common], 1)
    known = without_own.measure(_sample(texts))[KNOWN]
    lexicon = _unweighted(keys[kept], rarity, lanes)
    return replace(lexicon, known=summarise(known, None, None) if len(known) else None)


def _spelled(lexicon: Lexicon, text: str) -> str | None:
    [terms] = terms_of([text])
    words = list(map(terms.words_at, _known_words(lexicon, terms)))
    return " ".join(words) if len(words) <= MAX_NAME_WORDS else None


def _with_names(
    lexicon: Lexicon, texts: np.ndarray, groups: np.ndarray
) -> tuple[Lexicon, tuple[str, ...]]:
    """The lexicon with the column's names, and the categories that they become. A column in which
    most rows share their name with few others is free text, and has none."""
    names = np.concatenate([lexicon.names_of(t, lexicon.look_up(t)[0]) for t in terms_of(texts)])
    firsts = np.unique(names + groups, return_index=True)[1]
    firsts = firsts[names[firsts] != 0]
    keys, places, sizes = np.unique(names[firsts], return_index=True, return_counts=True)
    if 2 * sizes[sizes >= MIN_ROWS].sum() <= len(firsts):
        return lexicon, (OTHER,)
    kept = np.sort(largest_first(sizes)[: MAX_CATEGORIES - 1])
    examples = texts[firsts[places]]
    spelled = (sizes[at] >= MIN_ROWS and _spelled(lexicon, examples[at]) for at in kept)
    categories = (text or f"(Name {number})" for number, text in enumerate(spelled, 1))
    return replace(lexicon, names=keys[kept]), (OTHER, *categories)


def with_lexicons(data: TrainingSet) -> TrainingSet:
    """The table as learners see it. Each text feature has a lexicon, whose weights are 0, and
    categories in place of its checksums."""
    if not data.texts:
        return data
    features = list(data.schema.features)
    lexicons = []
    for place, texts in data.texts.items():
        lexicon = _lexicon(texts, data.groups, n_lanes(data.n_classes))
        lexicon, categories = _with_names(lexicon, texts, data.row_groups)
        lexicons.append(lexicon)
        features[place] = replace(features[place], categories=categories)
    schema = replace(data.schema, features=tuple(features), lexicons=tuple(lexicons))
    return replace(data, schema=schema, matrix=data.matrix_for(schema)[: len(features)])


def term_values(lexicon: Lexicon, texts: np.ndarray) -> csr_array:
    """The texts' values of the terms, (texts, terms)."""
    blocks = []
    for terms in terms_of(texts):
        places, values = lexicon.look_up(terms)
        kept = np.flatnonzero(values)
        parts = values[kept], places[kept], np.searchsorted(kept, terms.offsets)
        blocks.append(csr_array(parts, (len(terms.offsets) - 1, len(lexicon.keys)), np.float32))
    return vstack(blocks, "csr")


def weighted(lexicon: Lexicon, weights: np.ndarray, texts: np.ndarray) -> Lexicon:
    """The lexicon with its weights, and with the words that weigh most over all the rows."""
    lexicon = replace(lexicon, weights=weights)
    found: dict[int, str] = {}
    for terms in terms_of(_sample(texts)):
        known = _known_words(lexicon, terms)
        places, firsts = np.unique(lexicon.look_up(terms)[0][known], return_index=True)
        found.update(zip(places.tolist(), map(terms.words_at, known[firsts]), strict=True))
    words = list(found.values())
    root_of_share = np.exp(-lexicon.rarity[list(found)] / 2)
    sizes = np.abs(lexicon.weights_of(words)).max(axis=1) * root_of_share
    return replace(lexicon, words=tuple(words[at] for at in largest_first(sizes)[:N_WORDS]))
