"""A policy's points and grades, which follow from one class's probability."""

import math
from collections.abc import Sequence

import numpy as np

from pet.compiled import kernel
from pet.decisions.policy import Points, Terms, once_a_model, policy_of
from pet.model.storage import StoredModel
from pet.validation import class_place

POINTS, GRADE = range(2)  # the lines of a row's marks
_NEAREST = 1e-12  # to 0 or 1, so that a certain row has points too


@kernel
def _mark(
    probabilities: np.ndarray,
    place: int,
    even: float,
    per_log_odds: float,
    highest: np.ndarray,
    marks: np.ndarray,
) -> None:
    for row in range(len(probabilities)):
        probability = probabilities[row, place]
        inner = min(max(probability, _NEAREST), 1 - _NEAREST)
        marks[POINTS, row] = even + per_log_odds * math.log((1 - inner) / inner)
        grade = 0
        while grade < len(highest) - 1 and probability > highest[grade]:
            grade += 1
        marks[GRADE, row] = grade


class Scale:
    """Points and grades for the class at `place`. `grades` has each one's highest probability."""

    def __init__(
        self, class_name: str, place: int, points: Points | None, grades: dict[str, float]
    ) -> None:
        self.class_name = class_name
        self.place = place
        self.points = points
        self.grades = grades
        self.names = tuple(grades)
        self._highest = np.array(list(grades.values()), np.float64)
        self._per_log_odds = points.double / math.log(2) if points else 0.0
        self._even = points.score - self._per_log_odds * math.log(points.odds) if points else 0.0

    @staticmethod
    def under(terms: Terms, classes: Sequence[str]) -> "Scale | None":
        if terms.class_ is None or not (terms.points or terms.grades):
            return None
        place = class_place(classes, terms.class_)
        return Scale(classes[place], place, terms.points, terms.grades)

    @staticmethod
    @once_a_model
    def of(model: StoredModel) -> "Scale | None":
        """That of the model's stored policy, if it has points or grades."""
        policy = policy_of(model)
        return Scale.under(policy, model.classes) if policy else None

    def marks(self, probabilities: np.ndarray) -> np.ndarray:
        """(2, rows): each row's points, and its grade's place."""
        marks = np.empty((2, len(probabilities)))
        probabilities = np.ascontiguousarray(probabilities)
        _mark(probabilities, self.place, self._even, self._per_log_odds, self._highest, marks)
        return marks

    def grade_of(self, probabilities: np.ndarray) -> np.ndarray:
        """Each row's place in `grades`."""
        return self.marks(probabilities)[GRADE].astype(np.int64)

    def probability_at(self, points: float) -> float:
        log_odds = np.clip((points - self._even) / self._per_log_odds, -50, 50)
        return 1 / (1 + math.exp(log_odds))
