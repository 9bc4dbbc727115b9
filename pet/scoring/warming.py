"""Running each kernel that decides."""

import numpy as np

from pet.decisions.costs import CostTable
from pet.decisions.policy import Decider
from pet.model.predictor import Predictor


def warm_decisions(model: Predictor) -> None:
    costs = CostTable(model.classes, {"wait": dict.fromkeys(model.classes, 0.0)})
    Decider(costs, {"wait": 0.0}).apply(np.array([model.frequencies]), np.zeros((1, 1)), {})
