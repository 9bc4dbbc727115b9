"""A logistic regression that is stored with a version, for its reports to measure it against."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from pet.errors import ModelFileError
from pet.model.correction import by_class, n_lanes
from pet.model.linear import LinearTerm, layout_of
from pet.tables.schema import Schema


def without_texts(schema: Schema) -> tuple[Schema, list[int]]:
    """The features that a benchmark reads, and their places. Encoded rows keep no words."""
    places = [place for place, feature in enumerate(schema.features) if not feature.is_text]
    return Schema(tuple(schema.features[place] for place in places)), places


@dataclass(frozen=True)
class Benchmark:
    """A regression that was fitted to `rows` rows, whose classes had these `frequencies`."""

    rows: int
    frequencies: list[float]
    intercepts: list[float]  # one for each class
    term: dict[str, list[list[float]]]  # the arrays of a `LinearTerm`

    def probabilities(
        self, schema: Schema, matrix: np.ndarray, priors: Sequence[float] | None = None
    ) -> np.ndarray:
        """(rows, classes), for the matrix of a model with this schema."""
        own, places = without_texts(schema)
        term = LinearTerm(**{name: np.array(values) for name, values in self.term.items()})
        if not term.suits(own, n_lanes(len(self.intercepts))):
            raise ModelFileError("the model is damaged: its benchmark does not suit its features")
        amounts = term.amounts(layout_of(own), matrix[places])[0].T
        logits = by_class(amounts) + self.intercepts
        if priors is not None:
            logits += np.log(np.maximum(priors, 1e-300) / self.frequencies)
        return softmax(logits, axis=1)
