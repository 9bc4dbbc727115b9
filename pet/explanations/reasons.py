"""The features that moved a row's probability most, by their Shapley values."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from pet.explanations.contributions import ROUNDING, base_rate, contributions
from pet.model.predictor import Predictor
from pet.trees.predict.averaging import Budget
from pet.trees.predict.blanks import blank_rows, with_one_blank


@dataclass(frozen=True)
class RowReasons:
    """The reasons for some rows: base_rate + contributions + remainder = uncalibrated."""

    place: int
    base_rate: float
    uncalibrated: np.ndarray
    features: np.ndarray  # (rows, top), largest change first
    values: np.ndarray
    contributions: np.ndarray
    remainder: np.ndarray

    def records(self, model: Predictor, part: slice) -> list[dict[str, Any]]:
        known = model.schema.features
        fields = self.uncalibrated, self.remainder, self.features, self.values, self.contributions
        return [
            {
                "class": model.classes[self.place],
                "base_rate": self.base_rate,
                "features": [
                    {"feature": known[f].name, "value": known[f].decode(x), "contribution": change}
                    for f, x, change in zip(*listed, strict=True)
                    if change
                ],
                "remainder": remainder,
                "uncalibrated": raw,
            }
            for raw, remainder, *listed in zip(*(f[part].tolist() for f in fields), strict=True)
        ]

    def columns(self, model: Predictor) -> dict[str, Any]:
        """For each place, the feature, its value as text, and its contribution; null past a row's
        last reason. Then the terms that complete the sum."""
        known = model.schema.features
        columns = {}
        places = zip(self.features.T, self.values.T, self.contributions.T, strict=True)
        for place, (features, values, changes) in enumerate(places, 1):
            texts = [known[f].text(x) for f, x in zip(features, values.tolist(), strict=True)]
            for name, column in (
                ("reason", pl.Series(model.schema.names).gather(features)),
                ("value", pl.Series(texts, dtype=pl.String)),
                ("contribution", pl.Series(changes)),
            ):
                columns[f"{name}_{place}"] = column.scatter(np.flatnonzero(changes == 0), None)
        return columns | {
            "base_rate": np.full(len(self.remainder), self.base_rate),
            "remainder": self.remainder,
            "uncalibrated": self.uncalibrated,
        }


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


def find_reasons(
    model: Predictor,
    matrix: np.ndarray,
    raw: np.ndarray,
    place: int,
    top: int,
    budget: Budget | None,
    direction: Literal["up", "down"] | None = None,
) -> RowReasons:
    """The `top` features that moved each row's probability of the class at `place`; with a
    `direction`, only those that moved it that way."""
    fewer, places = with_one_blank(np.ascontiguousarray(matrix), blank_rows(matrix))
    raw_of_fewer = np.empty((fewer.shape[1], raw.shape[1]))
    raw_of_fewer[places] = raw
    changes = contributions(model, fewer, raw_of_fewer, place, budget or Budget())[places]
    # An unknown value is no reason. What little its splits change goes to the remainder.
    changes[model.unknown(matrix).T | _against_constraints(model, matrix, place, changes)] = 0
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
        features=order,
        values=np.take_along_axis(matrix.T, order, axis=1),
        contributions=listed,
        remainder=np.where(np.abs(remainder) < ROUNDING, 0.0, remainder),
    )
