"""A model's features: their names, kinds and categories, and how a caller's spellings match."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from pet.errors import PetError, listed
from pet.tables.conventions import Conventions
from pet.tables.distribution import Distribution, summarise
from pet.tables.kinds import KINDS, Cells, ColumnKind
from pet.tables.lexicon import CODE, Lexicon
from pet.tables.values import fold, loose, number_text, plain, word
from pet.tables.words import Texts

Kind = Literal["numeric", "categorical", "date", "text"]
_SEPARATORS = re.compile(r"(?<=[^\W\d_])[\s_.-]+(?=[^\W_])|(?<=[^\W_])[\s_.-]+(?=[^\W\d_])")
TWINS = {"true": "1", "false": "0", "1": "true", "0": "false"}


class Spellings:
    """Finds a text among known ones. An exact match wins. Failing that, outer spaces, letter case
    and a stray full stop are ignored, where that leaves one match; and true is 1, false is 0."""

    def __init__(self, known: Iterable[str]) -> None:
        self.known = list(known)
        self.exact = {text: place for place, text in enumerate(self.known)}

    def _by(self, key: Callable[[str], str]) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for text, place in self.exact.items():
            places.setdefault(key(text), []).append(place)
        return places

    @cached_property
    def _folded(self) -> dict[str, list[int]]:
        return self._by(fold)

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        places = self._by(loose)
        if places.keys() <= {"true", "false"} or places.keys() <= {"0", "1"}:
            places |= {TWINS[text]: found for text, found in places.items()}
        return places

    def candidates(self, text: str) -> list[int]:
        for spelling in (text, plain(text)):
            if spelling in self.exact:
                return [self.exact[spelling]]
        return self._folded.get(fold(text)) or self._loose.get(loose(text), [])

    def spelled_as(self, text: str) -> list[int]:
        """Every known text that differs from this one only by spaces and letter case."""
        return self._folded.get(fold(text), [])

    def find(self, text: str) -> int | None:
        found = self.candidates(text)
        return found[0] if len(found) == 1 else None


def name_key(name: str) -> str:
    """What 'Loan Id', 'loan_id' and 'loanId' share. 'x1.1' and 'x11' stay apart."""
    return _SEPARATORS.sub("", loose(name)) or name


class ColumnNames(Spellings):
    """Finds a column's name, ignoring also how its words are joined."""

    @cached_property
    def _joined(self) -> dict[str, list[int]]:
        return self._by(name_key)

    def candidates(self, text: str) -> list[int]:
        return super().candidates(text) or self._joined.get(name_key(text), [])

    def named(self, wanted: str, role: str = "column") -> str:
        """The column that the user means by `wanted`."""
        if (place := self.find(wanted)) is None:
            raise PetError(
                f"there is no {role} {wanted!r}; the columns are {listed(self.known, 40)}"
            )
        return self.known[place]


def find_column(wanted: str, columns: Sequence[str], role: str = "column") -> str:
    """The one of `columns` that the user means by `wanted`."""
    return ColumnNames(columns).named(wanted, role)


@dataclass(frozen=True)
class Feature:
    """One column that a model reads, with what training showed of it."""

    name: str
    kind: Kind
    categories: tuple[str, ...] = ()
    has_missing: bool = False  # in training
    conventions: Conventions = field(default_factory=Conventions)
    distribution: Distribution | None = None  # a text's is of its length. Format 1 has none

    @cached_property
    def reader(self) -> ColumnKind:
        """Its kind as an object, which reads cells under the model's conventions."""
        return KINDS[self.kind](self)

    @property
    def is_categorical(self) -> bool:
        return KINDS[self.kind].has_categories

    @property
    def is_numeric(self) -> bool:
        return KINDS[self.kind].is_numeric

    @property
    def is_date(self) -> bool:
        return KINDS[self.kind].is_date

    @property
    def is_text(self) -> bool:
        return KINDS[self.kind].is_text

    @property
    def bounds(self) -> tuple[float, float]:
        """A code beyond these gets a warning."""
        return self.reader.bounds

    @property
    def word(self) -> str:
        """The name as a rule writes it."""
        return word(self.name)

    @cached_property
    def is_flag(self) -> bool:
        """Whether it was only ever 0 or 1, so that it takes false and true as well."""
        seen = self.distribution
        return seen is not None and seen.whole and seen.low >= 0 and seen.high <= 1

    @cached_property
    def marker_codes(self) -> tuple[float, ...]:
        """The encoded values that the user's markers, such as -999, make missing."""
        markers = self.conventions.missing
        return tuple(code for text in markers for code in self.reader.marker_codes(text))

    def with_distribution(self, codes: np.ndarray, weights: np.ndarray | None) -> "Feature":
        n_categories = len(self.categories) if self.is_categorical else None
        return replace(self, distribution=summarise(codes, weights, n_categories))

    def with_markers(self, missing: Iterable[str]) -> "Feature":
        return replace(self, conventions=self.conventions.with_markers(missing))

    @cached_property
    def spellings(self) -> Spellings:
        return Spellings(self.categories)

    @cached_property
    def enum(self) -> pl.Enum:
        return pl.Enum(self.categories)

    def encode(self, cells: Cells) -> np.ndarray:
        """A column's codes, under the model's own conventions. Every road in ends up here."""
        return self.reader.encode(cells)

    def decode(self, code: float) -> Any:
        """An encoded value as a caller would write it."""
        return None if np.isnan(code) else self.reader.decode(code)

    def text(self, code: float) -> str | None:
        value = self.decode(code)
        return number_text(value) if isinstance(value, float) else value


@dataclass(frozen=True)
class Schema:
    """A model's features. `conventions` apply to its other columns: amounts, weights, labels.

    A model's matrix has a row for each feature, and then each lexicon's measures. A text's own row
    holds its category there, and its first measure the checksum that a training set's row holds.
    """

    features: tuple[Feature, ...]
    conventions: Conventions = field(default_factory=Conventions)
    lexicons: tuple[Lexicon, ...] = ()  # one for each text feature, once a model is fitted

    @cached_property
    def text_places(self) -> list[int]:
        return [place for place, feature in enumerate(self.features) if feature.is_text]

    @cached_property
    def lexicon_of(self) -> dict[int, Lexicon]:
        """The lexicons, by their features' places."""
        return dict(zip(self.text_places, self.lexicons, strict=False))

    @cached_property
    def measure_rows(self) -> dict[int, slice]:
        """Where in a matrix each text feature's `Lexicon.measure` lies."""
        rows = {}
        start = len(self.features)
        for place, lexicon in self.lexicon_of.items():
            rows[place] = slice(start, start + lexicon.n_measures)
            start += lexicon.n_measures
        return rows

    def with_measures(self, codes: np.ndarray, texts: Mapping[int, Texts]) -> np.ndarray:
        """A model's matrix, from the features' codes and the texts. A gap's measures are NaN."""
        if not self.lexicons:
            return codes
        measures = [lexicon.measure(texts[place]) for place, lexicon in self.lexicon_of.items()]
        matrix = np.concatenate([codes, *measures])
        for place, rows in self.measure_rows.items():
            matrix[place] = matrix[rows.start + CODE]
            matrix[rows.start + CODE] = codes[place]
            if np.count_nonzero(is_gap := np.isnan(codes[place])):
                matrix[place, is_gap] = matrix[rows, is_gap] = np.nan
        return matrix

    def codes_in(self, matrix: np.ndarray) -> np.ndarray:
        """The features' codes in a model's matrix: what tells rows apart, whatever the model."""
        if not self.lexicons:
            return matrix
        rows = np.arange(len(self.features))
        rows[self.text_places] = [own.start + CODE for own in self.measure_rows.values()]
        return matrix[rows]

    def with_markers(self, missing: Sequence[str]) -> "Schema":
        """The same, with further texts that mean a missing value."""
        if not missing:
            return self
        features = tuple(feature.with_markers(missing) for feature in self.features)
        return replace(self, features=features, conventions=self.conventions.with_markers(missing))

    def column(self, name: str, kind: Kind) -> Feature:
        """What reads this column as `kind`, whether or not it is a feature."""
        place = self._spellings.find(name)
        if place is not None and self.features[place].kind == kind:
            return self.features[place]
        return Feature(name, kind, conventions=self.conventions)

    @cached_property
    def _spellings(self) -> Spellings:
        return ColumnNames(self.names)

    @cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        return {feature.name: feature.kind for feature in self.features}

    @cached_property
    def lookups(self) -> list[tuple[str, dict[str, int] | None, bool, float, float, Any]]:
        """Name, exact categories (None for numbers), `has_missing`, bounds and markers' codes,
        unpacked for speed."""
        return [
            (f.name, f.reader.exact, f.has_missing, *f.reader.plain_bounds, f.marker_codes)
            for f in self.features
        ]

    @cached_property
    def n_categories(self) -> np.ndarray:
        """-1 for a feature that the trees do not see as categories."""
        sizes = [len(f.categories) or (0 if f.is_categorical else -1) for f in self.features]
        return np.array(sizes, np.int64)


class SchemaChange(NamedTuple):
    """One difference between two schemas."""

    text: str
    breaking: bool  # a caller of the old model could fail, or be misread, on the new one


def _takes_cells_of(new: Feature, old: Feature) -> bool:
    """Whether a feature of another kind still reads what the old one's callers send. Any category
    is a text. A text is a category only if it was a name: no prose, and no list of tags."""
    if old.is_text and new.is_categorical:
        return len(old.categories) > 1 and not any("," in name for name in new.categories)
    return old.is_categorical and new.is_text


def schema_changes(old: Schema, new: Schema) -> list[SchemaChange]:
    """The differences that a caller of the old schema would meet in the new."""
    changes = []
    places = ColumnNames(old.names)
    matched = set()
    for feature in new.features:
        place = places.find(feature.name)
        if place is None:
            changes.append(SchemaChange(f"new required feature {feature.name!r}", True))
            continue
        before = old.features[place]
        matched.add(before.name)
        if before.kind != feature.kind:
            text = f"{feature.name!r} changed from {before.kind} to {feature.kind}"
            changes.append(SchemaChange(text, not _takes_cells_of(feature, before)))
        if before.kind != feature.kind or feature.is_text:
            continue
        for verb, one, other in (("gained", feature, before), ("lost", before, feature)):
            extra = [name for name in one.categories if other.spellings.find(name) is None]
            if extra:
                changes.append(SchemaChange(f"{feature.name!r} {verb} {listed(extra, 5)}", False))
    gone = [name for name in old.names if name not in matched]
    return changes + [SchemaChange(f"{name!r} is no longer used", False) for name in gone]
