import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pet.tables import words
from pet.tables.words import HASH, KIND, PHRASE, PIECE, WORD, terms_of, word_counts


def spans(text, kind):
    [terms] = terms_of([text])
    return [terms.words_at(at) for at in np.flatnonzero(terms.found[:, KIND] == kind)]


def hashes(text):
    [terms] = terms_of([text])
    return terms.found[:, HASH].tolist()


def plain_terms(text):
    """The terms of a text of letters, spaces and commas, in the kernel's order."""
    found = []
    for phrase in text.split(","):
        before = None
        for word in phrase.split():
            found.append(("word", word))
            if before:
                found.append(("pair", before, word))
            before = word
            found += [("piece", piece) for piece in re.findall("(?=(.{5}))", f"_{word}_")]
    return found if text else []


@settings(derandomize=True, max_examples=200)
@given(st.text("ab ,", max_size=40))
def test_terms_share_a_hash_just_when_they_are_the_same(text):
    expected = [term for term in plain_terms(text) if term[0] != "piece" or term[1][::4] != "__"]
    found = hashes(text)
    assert len(found) == len(expected)
    assert len(set(zip(found, expected, strict=True))) == len(set(found)) == len(set(expected))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Didn't WORK!", ["didn", "t", "work", "!"]),
        ("Straße \uff21\uff22", ["strasse", "ab"]),
        ("请退款。ok", ["请", "退", "款", "ok"]),
        ("धन्यवाद दोस्त", ["धन्यवाद", "दोस्त"]),
        ("fine👍", ["fine", "👍"]),
        (" ... ", []),
    ],
)
def test_words_in_any_script(text, expected):
    assert spans(text, WORD) == expected


def test_a_script_without_spaces_has_runs_of_two_and_three():
    assert spans("请退款。好", PHRASE) == ["请退", "退款", "请退款"]


def test_a_piece_is_credited_to_its_word():
    assert spans("no refund", PIECE) == ["refund"] * 4


def test_the_order_and_notation_of_tags_do_not_matter():
    assert {*hashes("['late', 'new card']")} == {*hashes("new card; late")}


def test_blocks_give_what_one_text_at_a_time_does(monkeypatch):
    monkeypatch.setattr(words, "BLOCK_CHARACTERS", 10)
    texts = ["paid in full", None, "", "late", "again", "退款"]
    found = np.concatenate([terms.found[:, HASH] for terms in terms_of(texts)])
    assert found.tolist() == [each for text in texts for each in hashes(text)]
    np.testing.assert_array_equal(word_counts(texts), [3, np.nan, 0, 1, 1, 2])


def test_the_hashes_that_stored_models_hold_never_change():
    assert hashes("No refund 退款请")[-11::3] == [
        -232021060539444620,
        -2045020228435994480,
        2271921815075600120,
        4307822161338717957,
    ]
