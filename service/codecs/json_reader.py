"""Rows encoded straight from JSON text, without a dictionary for each.

A column with anything unusual is parsed, and encoded as any other rows' would be. A list with
anything unusual is not read at all, so that every error has one source.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import orjson

from pet.errors import PetError
from pet.json_text import parse_json
from pet.scoring.query import SelfEncoding
from pet.scoring.results import dictionaries
from pet.tables.encoding import Encoded, encode
from pet.tables.kinds import Text
from pet.tables.rows import Cells, Rows, optional_column
from pet.tables.schema import Feature, Schema
from service.codecs.json_kernels import KEY, list_of, place_words, read_rows

_LEAST_CELL = len('"":0,')


@dataclass
class JsonRows(SelfEncoding):
    """A list of rows that lies in `text` from `start` to `end`, without its brackets."""

    text: bytes
    start: int
    end: int
    matrix: np.ndarray
    has_gaps: bool
    starts: np.ndarray  # of each value, row by row; negative atop a column for the parser
    n_keys: int
    left: dict[str, list[Any]]  # the columns that needed the parser

    def __len__(self) -> int:
        return self.matrix.shape[1]

    @cached_property
    def records(self) -> list[dict[str, Any]]:
        return parse_json(b"[%b]" % self.text[self.start : self.end])

    @cached_property
    def keys(self) -> dict[str, int]:
        """Each key's place in a row. A repeated one is refused."""
        last_value = abs(int(self.starts[self.n_keys - 1]))
        first = parse_json(self.text[self.start : last_value] + b"0}")
        return {name: place for place, name in enumerate(first)}

    def column(self, name: str) -> list[Any]:
        if name in self.left:
            return self.left[name]
        starts = np.abs(self.starts[self.keys[name] : len(self) * self.n_keys : self.n_keys])
        return parse_json(list_of(np.frombuffer(self.text, np.uint8), starts).tobytes())

    def _add_plain_texts(self, schema: Schema, encoded: Encoded) -> None:
        """Encode the text features that have nothing to warn of or to refuse."""
        for place in schema.text_places:
            feature = schema.features[place]
            assert isinstance(feature.reader, Text)
            texts = feature.reader.read_into(self.matrix[place], self.column(feature.name))
            if None in texts:
                encoded.may_have_gaps = True
                if not feature.has_missing or np.isinf(self.matrix[place]).any():
                    continue
            encoded.texts[place] = texts

    def _add_others(
        self, schema: Schema, encoded: Encoded, places: list[int], strict: bool
    ) -> None:
        some = Schema(tuple(schema.features[at] for at in places), schema.conventions)
        records = dictionaries(tuple(some.names), map(self.column, some.names))
        found = encode(some, Rows(records, some.names), strict)
        self.matrix[places] = found.matrix
        encoded.warnings = found.warnings
        encoded.faults = found.faults
        encoded.may_have_gaps |= found.may_have_gaps
        encoded.texts |= {places[at]: texts for at, texts in found.texts.items()}

    def read(self, schema: Schema, wanted: Collection[str], strict: bool) -> tuple[Rows, Encoded]:
        """What `Rows` and `encode` make of the parsed list."""
        encoded = Encoded(self.matrix, [], [], self.has_gaps)
        if self.left or schema.text_places:
            self._add_plain_texts(schema, encoded)
            left = (at for at, name in enumerate(schema.names) if name in self.left)
            if places := [at for at in left if at not in encoded.texts]:
                self._add_others(schema, encoded, places, strict)
            encoded.matrix = schema.with_measures(self.matrix, encoded.texts)
        return _Columns(self, wanted), encoded

    def parse_left(self) -> None:
        """Fill `left`. It raises PetError if the text is not valid JSON after all."""
        firsts = self.starts[: self.n_keys].tolist()
        if len(self) == 1:  # the whole of it is quicker to parse than its parts
            cells = zip(parse_json(self.text[self.start : self.end]).items(), firsts, strict=True)
            self.left = {name: [cell] for (name, cell), first in cells if first < 0}
        else:
            self.left = {
                name: self.column(name) for name, at in self.keys.items() if firsts[at] < 0
            }


class _Columns(Rows):
    """Rows that are already encoded. A column's cells are parsed if they are asked for."""

    def __init__(self, source: JsonRows, wanted: Collection[str]) -> None:
        self.source = source
        self.wanted = wanted
        self.count = len(source)

    def cells(self, name: str) -> Cells:
        if name in self.source.keys:
            return self.source.column(name)
        return Rows(self.source.records, self.wanted).cells(name)

    def optional_cells(self, name: str) -> Cells | None:
        key = optional_column(name, list(self.source.keys), self.wanted)
        return None if key is None else self.source.column(key)


def _words(place: int, feature: Feature) -> list[tuple[int, int, bytes]]:
    """A feature's name, and the categories that stand for themselves: owner, code and JSON."""
    words = [(KEY, place, feature.name)]
    if feature.is_categorical:
        codes = feature.encode(feature.categories).tolist()
        words += [(place, at, c) for at, c in enumerate(feature.categories) if codes[at] == at]
    return [(owner, code, orjson.dumps(text)) for owner, code, text in words]


class JsonReader:
    """Reads lists of rows for one schema."""

    def __init__(self, schema: Schema) -> None:
        features = schema.features
        words = [word for place, each in enumerate(features) for word in _words(place, each)]
        owners, codes, texts = zip(*words, strict=True)
        sizes = np.array([len(text) for text in texts])
        self.letters = np.frombuffer(b"".join(texts), np.uint8)
        self.words = np.zeros((4 << len(words).bit_length(), 4), np.int32)
        listed = np.column_stack([owners, codes, sizes.cumsum() - sizes, sizes])
        place_words(self.words, self.letters, listed)
        self.rules = np.array(
            [
                (exact is None and not markers, has_missing, low, high)
                for _, exact, has_missing, low, high, markers in schema.lookups
            ]
        )
        self.least_row = sum(len(text) + len(":0,") for owner, _, text in words if owner == KEY)

    def read(self, text: bytes, start: int) -> JsonRows | None:
        """The rows from the `{` at `start`, in a text under 2 GB. None leaves them to a parser."""
        matrix = np.empty((len(self.rules), len(text) // self.least_row))
        starts = np.empty(len(text) // _LEAST_CELL, np.int32)
        end, n_rows, n_keys, is_any_left, has_gaps = read_rows(
            np.frombuffer(text, np.uint8),
            start,
            self.words,
            self.letters,
            self.rules,
            matrix,
            starts,
        )
        if not end:
            return None
        matrix = np.ascontiguousarray(matrix[:, :n_rows])
        rows = JsonRows(text, start, end, matrix, has_gaps, starts, n_keys, {})
        if is_any_left or n_keys > len(matrix):
            try:
                rows.parse_left()
            except PetError:
                return None
        return rows


def warm_reader() -> None:
    """Run the reader's kernels once, so that no request waits for them."""
    JsonReader(Schema((Feature("a", "numeric"),))).read(b'[{"a":1e0},{"a":1}]', 1)
