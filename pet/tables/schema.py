"""A model's features: their names, kinds and categories, and how a caller's spellings match."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from pet.errors import PetError, listed
from pet.tables.values import date_text, fold, plain

Kind = Literal["numeric", "categorical", "date"]


class Spellings:
    """Finds a text among known ones. An exact match wins; else letter case and outer spaces are
    ignored, where that leaves one match."""

    def __init__(self, known: Iterable[str]) -> None:
        self.exact = {text: place for place, text in enumerate(known)}

    @cached_property
    def _folded(self) -> dict[str, list[int]]:
        folded: dict[str, list[int]] = {}
        for text, place in self.exact.items():
            folded.setdefault(fold(text), []).append(place)
        return folded

    def candidates(self, text: str) -> list[int]:
        for spelling in (text, plain(text.strip())):
            if spelling in self.exact:
                return [self.exact[spelling]]
        return self._folded.get(fold(text), [])

    def find(self, text: str) -> int | None:
        found = self.candidates(text)
        return found[0] if len(found) == 1 else None


def find_column(wanted: str, columns: Sequence[str], role: str = "column") -> str:
    place = Spellings(columns).find(wanted)
    if place is None:
        raise PetError(f"there is no {role} {wanted!r}; the columns are {listed(columns, 40)}")
    return columns[place]


@dataclass(frozen=True)
class Feature:
    name: str
    kind: Kind
    categories: tuple[str, ...] = ()
    has_missing: bool = False  # in training

    @cached_property
    def spellings(self) -> Spellings:
        return Spellings(self.categories)

    @cached_property
    def enum(self) -> pl.Enum:
        return pl.Enum(self.categories)

    def decode(self, code: float) -> Any:
        """An encoded value as a caller would write it."""
        if np.isnan(code):
            return None
        if self.kind == "categorical":
            return self.categories[int(code)]
        return date_text(code) if self.kind == "date" else float(code)


@dataclass(frozen=True)
class Schema:
    features: tuple[Feature, ...]

    @cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        return {feature.name: feature.kind for feature in self.features}

    @cached_property
    def lookups(self) -> list[tuple[str, dict[str, int] | None, bool]]:
        """Name, exact categories (None for numbers) and `has_missing`, unpacked for speed."""
        return [
            (f.name, None if f.kind == "numeric" else f.spellings.exact, f.has_missing)
            for f in self.features
        ]

    @cached_property
    def n_categories(self) -> np.ndarray:
        """-1 for a feature that is not categorical."""
        sizes = [len(f.categories) if f.kind == "categorical" else -1 for f in self.features]
        return np.array(sizes, np.int64)


@dataclass(frozen=True)
class Change:
    text: str
    breaking: bool  # a caller of the old model could fail, or be misread, on the new one


def schema_changes(old: Schema, new: Schema) -> list[Change]:
    changes, places, matched = [], Spellings(old.names), set()
    for feature in new.features:
        place = places.find(feature.name)
        if place is None:
            changes.append(Change(f"new required feature {feature.name!r}", True))
            continue
        before = old.features[place]
        matched.add(before.name)
        if before.kind != feature.kind:
            text = f"{feature.name!r} changed from {before.kind} to {feature.kind}"
            changes.append(Change(text, True))
            continue
        for verb, one, other in (("gained", feature, before), ("lost", before, feature)):
            extra = [name for name in one.categories if other.spellings.find(name) is None]
            if extra:
                changes.append(Change(f"{feature.name!r} {verb} {listed(extra, 5)}", False))
    gone = [name for name in old.names if name not in matched]
    return changes + [Change(f"{name!r} is no longer used", False) for name in gone]
