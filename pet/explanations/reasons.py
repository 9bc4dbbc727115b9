"""The features that moved a row's probability most, by their Shapley values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import polars as pl

from pet.explanations.contributions import ROUNDING, against_rest, base_rate, contributions
from pet.explanations.main_words import main_words
from pet.model.predictor import Predictor
from pet.trees.predict.averaging import Budget
from pet.trees.predict.blanks import blank_rows, with_one_blank

MAX_SHOWN = 100  # characters of a text, or of a word


class Scored(NamedTuple):
    """Rows as `Encoded` has them, with their uncalibrated and final probabilities."""

    matrix: np.ndarray
    texts: dict[int, list[str | None]]
    raw: np.ndarray
    final: np.ndarray

    def take(self, rows: np.ndarray) -> "Scored":
        texts = {place: [cells[row] for row in rows] for place, cells in self.texts.items()}
        return Scored(self.matrix[:, rows], texts, self.raw[rows], self.final[rows])


class Quote(NamedTuple):
    """What a reason shows of a text."""

    value: str | None
    words: list[str]


class Coded(Protocol):
    """A reason code's words, and the features that it stands for."""

    @property
    def text(self) -> str: ...

    @property
    def features(self) -> list[str]: ...


@dataclass(frozen=True)
class RowReasons:
    """The reasons for some rows: base_rate + contributions + remainder = uncalibrated, and
    uncalibrated + adjustment = the probability that was given."""

    place: int
    base_rate: float
    uncalibrated: np.ndarray
    adjustment: np.ndarray
    features: np.ndarray  # (rows, top), largest change first
    values: np.ndarray
    contributions: np.ndarray
    remainder: np.ndarray
    quotes: dict[tuple[int, int], Quote]  # by row and feature, for the texts that are listed
    codes: dict[str, list[str | None]]  # each feature's `code` and `text`, if a policy has codes

    def _listed(self, model: Predictor, row: int) -> Iterator[dict[str, Any]]:
        fields = self.features, self.values, self.contributions
        for at, code, change in zip(*(field[row].tolist() for field in fields), strict=True):
            if change:
                feature = model.schema.features[at]
                shown = {"feature": feature.name, "value": feature.decode(code)}
                quote = self.quotes[row, at]._asdict() if feature.is_text else {}
                coded = {key: by_feature[at] for key, by_feature in self.codes.items()}
                yield shown | {"contribution": change} | quote | coded

    def records(self, model: Predictor, part: slice) -> list[dict[str, Any]]:
        return [
            {
                "class": model.classes[self.place],
                "base_rate": self.base_rate,
                "features": list(self._listed(model, row)),
                "remainder": self.remainder.item(row),
                "uncalibrated": self.uncalibrated.item(row),
                "adjustment": self.adjustment.item(row),
            }
            for row in range(len(self.remainder))[part]
        ]

    def columns(self, model: Predictor) -> dict[str, Any]:
        """For each place, the feature, its value as text, its contribution and, if the model reads
        text, its words; null past a row's last reason. Then the terms that complete the sum."""
        known = model.schema.features
        columns = {}
        places = zip(self.features.T, self.values.T, self.contributions.T, strict=True)
        for place, (features, values, changes) in enumerate(places, 1):
            texts = [known[f].text(x) for f, x in zip(features, values.tolist(), strict=True)]
            words: list[str | None] = [None] * len(texts)
            for row, feature in enumerate(features.tolist()):
                if quote := self.quotes.get((row, feature)):
                    texts[row] = quote.value
                    words[row] = ", ".join(quote.words) or None
            own = {
                "reason": pl.Series(model.schema.names).gather(features),
                "value": pl.Series(texts, dtype=pl.String),
                "contribution": pl.Series(changes),
            }
            if model.schema.text_places:
                own["words"] = pl.Series(words, dtype=pl.String)
            for key, by_feature in self.codes.items():
                own[key] = pl.Series(by_feature, dtype=pl.String).gather(features)
            for name, column in own.items():
                columns[f"{name}_{place}"] = column.scatter(np.flatnonzero(changes == 0), None)
        return columns | {
            "base_rate": np.full(len(self.remainder), self.base_rate),
            "remainder": self.remainder,
            "uncalibrated": self.uncalibrated,
            "adjustment": self.adjustment,
        }


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_SHOWN else text[: MAX_SHOWN - 3] + "..."


def _quotes(
    model: Predictor, scored: Scored, place: int, features: np.ndarray, changes: np.ndarray
) -> dict[tuple[int, int], Quote]:
    """The texts among the listed `features`, each with the words that pushed its way."""
    quotes = {}
    for feature, lexicon in model.schema.lexicon_of.items():
        rows, ranks = np.nonzero((features == feature) & (changes != 0))
        texts = [scored.texts[feature][row] for row in rows]
        lanes = against_rest(model, scored.raw[rows], place) * np.sign(changes[rows, ranks, None])
        found = main_words(lexicon, texts, lanes)
        for row, text, words in zip(rows.tolist(), texts, found, strict=True):
            quotes[row, feature] = Quote(text and _shortened(text), list(map(_shortened, words)))
    return quotes


def _against_constraints(
    model: Predictor, matrix: np.ndarray, place: int, changes: np.ndarray
) -> np.ndarray:
    """Where a constrained feature is at an end of its range, yet is credited with the move that
    only the other end can make. Correlated features can bring that about."""
    wrong = np.zeros(changes.shape, np.bool_)
    signs = model.constraints.signs(model.classes[place]) if model.constraints else {}
    for at, feature in enumerate(model.schema.features):
        if feature.name in signs and (known := feature.distribution):
            values = matrix[at]
            moves = signs[feature.name] * changes[:, at]
            wrong[:, at] = np.where(moves > 0, values <= known.low, values >= known.high)
    return wrong


def _pooled(model: Predictor, changes: np.ndarray, codes: Mapping[str, Coded]) -> dict[str, Any]:
    """Move each code's whole change to its feature that pushed most that way. Returns each
    feature's code and text."""
    names = model.schema.names
    found: dict[str, list[str | None]] = {"code": [None] * len(names), "text": [None] * len(names)}
    for code, own in codes.items():
        places = np.array(list(map(names.index, own.features)))
        total = changes[:, places].sum(axis=1)
        leaders = places[np.argmax(changes[:, places] * np.sign(total)[:, None], axis=1)]
        changes[:, places] = 0
        changes[np.arange(len(changes)), leaders] = total
        for place in places:
            found["code"][place] = code
            found["text"][place] = own.text
    return found


def find_reasons(
    model: Predictor,
    scored: Scored,
    place: int,
    top: int,
    budget: Budget | None,
    direction: Literal["up", "down"] | None = None,
    codes: Mapping[str, Coded] | None = None,
) -> RowReasons:
    """The `top` features that moved each row's probability of the class at `place`; with a
    `direction`, only those that moved it that way. The features of one of `codes` count as one."""
    matrix = scored.matrix
    raw = scored.raw
    fewer, places = with_one_blank(np.ascontiguousarray(matrix), blank_rows(matrix))
    raw_of_fewer = np.empty((fewer.shape[1], raw.shape[1]))
    raw_of_fewer[places] = raw
    changes = contributions(model, fewer, raw_of_fewer, place, budget or Budget())[places]
    # An unknown value is no reason. What little its splits change goes to the remainder.
    changes[model.unknown(matrix).T | _against_constraints(model, matrix, place, changes)] = 0
    coded = _pooled(model, changes, codes) if codes else {}
    if direction is not None:
        changes[changes < 0 if direction == "up" else changes > 0] = 0
    order = np.argsort(-np.abs(changes), axis=1, kind="stable")[:, :top]
    listed = np.take_along_axis(changes, order, axis=1)
    start = base_rate(model, place)
    remainder = raw[:, place] - start - listed.sum(axis=1)
    return RowReasons(
        place=place,
        base_rate=float(start),
        uncalibrated=raw[:, place],
        adjustment=scored.final[:, place] - raw[:, place],
        features=order,
        values=np.take_along_axis(matrix.T, order, axis=1),
        contributions=listed,
        remainder=np.where(np.abs(remainder) < ROUNDING, 0.0, remainder),
        quotes=_quotes(model, scored, place, order, listed),
        codes=coded,
    )
