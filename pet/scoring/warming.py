"""Running each kernel that decides."""

import numpy as np

from pet.decisions.costs import CostTable, cheapest
from pet.decisions.policy import surcharges
from pet.model.predictor import Predictor


def warm_decisions(model: Predictor) -> None:
    probabilities = np.zeros((1, len(model.classes)))
    costs = CostTable(model.classes, {"wait": dict.fromkeys(model.classes, 0.0)})
    cheapest(costs.expected(probabilities, {}) + surcharges(["wait"], {}, 0.0, np.zeros((1, 1))))
