"""Rows read straight from JSON text, against the same text parsed and then encoded."""

import json
import random

import numpy as np
import pytest

from pet.json_text import parse_json
from pet.tables.conventions import Conventions
from pet.tables.encoding import encode
from pet.tables.lexicon import Lexicon
from pet.tables.rows import Rows
from pet.tables.schema import Feature, Schema
from pet.tables.words import HASH, terms_of
from service.codecs.json_reader import JsonReader

PLACES = "north", "Zürich", 'a "b"', "3", "a long name of a place", "gone"
MARKED = Conventions().with_markers(["-999", "gone"])
KEYS = next(terms_of(["north, place"])).found[:, HASH].copy()
LEXICON = Lexicon(KEYS, np.ones(len(KEYS)), np.ones((len(KEYS) + 2, 1)), np.empty(0, np.int64))
SCHEMA = Schema(
    (
        Feature("x", "numeric", has_missing=True),
        Feature("größe", "numeric"),
        Feature("marked", "numeric", conventions=MARKED),
        Feature("place", "categorical", PLACES, True, MARKED),
        Feature("day", "date", has_missing=True),
        Feature("title", "text", ("(Other)",), True, MARKED),
        Feature("story", "text", ("(Other)",)),
    ),
    lexicons=(LEXICON, LEXICON),
)
ODD = r"""
    null true false NaN Infinity -0 -0.0 0.0 1e3 1E-2 -999 3 3.0 1.100000023841858 0.0625 0.1875
    123456789012345 9007199254740993 0.30000000000000004 1e999 123456789012345678901234567890
    01 1. .5 - +1 nul nulll 1x [] {} [1] "\u006eorth" "\ud800" "\x" "\\" "" "NORTH" "1,5" "},{"
""".split()  # noqa: SIM905


def some_text(draw):
    def value(name):
        if draw.random() < oddness:
            return draw.choice(ODD)
        if name == "day":
            return '"2024-01-31"'
        if name in ("place", "note", "title", "story"):
            return json.dumps(draw.choice(PLACES), ensure_ascii=draw.random() < 0.1)
        return repr(round(draw.uniform(-1, 1) * 10 ** draw.randrange(8), draw.randrange(10)))

    names = [*SCHEMA.names, *draw.choice([[], [], ["note"], ["note", "id"], ["x"], ["id", "id"]])]
    draw.shuffle(names)
    oddness, space = draw.choice([0, 0.02, 0.2]), draw.choice(["", " ", "\r\n\t"])
    rows = (
        "{" + f",{space}".join(f'"{name}":{space}{value(name)}' for name in names) + space + "}"
        for _ in range(draw.choice([1, 2, 12]))
    )
    text = bytearray(f"[{f',{space}'.join(rows)}{space}]".encode())
    if draw.random() < 0.3:
        at = draw.randrange(2, len(text))
        text[at : at + draw.choice([0, 1, 1, 999])] = draw.choices(b'",:{}[]\\ 0\xff\0', k=1)
    return bytes(text)


def told(findings):
    return [(found.kind, str(error)) for found in findings for error in found.errors()]


@pytest.mark.parametrize("strict", [False, True])
def test_what_is_read_is_what_a_parser_and_encode_give(strict):
    reader, draw, n_read = JsonReader(SCHEMA), random.Random(strict), 0
    for _ in range(2000):
        if (read := reader.read(text := some_text(draw), 1)) is None:
            continue
        records, n_read = parse_json(text[: read.end + 1]), n_read + 1
        expected = encode(SCHEMA, Rows(records, SCHEMA.kinds), strict)
        rows, encoded = read.read(SCHEMA, SCHEMA.kinds, strict)
        np.testing.assert_array_equal(encoded.matrix, expected.matrix, text.decode())
        assert encoded.texts == expected.texts
        assert told(encoded.warnings) == told(expected.warnings)
        assert told(encoded.faults) == told(expected.faults)
        assert encoded.may_have_gaps or not np.isnan(encoded.matrix).any()
        for name in records[0]:
            assert repr(rows.cells(name)) == repr([record[name] for record in records])
    assert n_read > 500


def test_plain_columns_need_no_parser():
    row = {"x": None, "größe": -1.25, "marked": 1, "place": "Zürich", "day": None, "id": "a"}
    row |= {"title": None, "story": "north"}
    read = JsonReader(SCHEMA).read(json.dumps([row] * 3, ensure_ascii=False).encode(), 1)
    assert (len(read), list(read.left)) == (3, ["marked", "story"])
