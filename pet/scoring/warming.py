"""Running each kernel that reads a request, decides or writes a reply."""

import numpy as np

from pet.decisions.costs import CostTable, cheapest
from pet.decisions.policy import surcharges
from pet.model.predictor import Predictor
from pet.scoring.record_text import bare_records
from pet.scoring.results import Results


def warm_decisions(model: Predictor) -> None:
    probabilities = np.zeros((1, len(model.classes)))
    costs = CostTable(model.classes, {"wait": dict.fromkeys(model.classes, 0.0)})
    cheapest(costs.expected(probabilities, {}) + surcharges(["wait"], {}, 0.0, np.zeros((1, 1))))
    bare_records(Results(model, probabilities, []), slice(0, 1))
