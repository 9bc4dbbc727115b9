"""What every learner hands back."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pet.learners.counts import written_out
from pet.learners.hyperparameters import BagPlan
from pet.learners.out_of_sample import Unseen, deal, folds, predict
from pet.model.calibration import Calibrator
from pet.model.correction import Correction
from pet.tables.lexicon import Lexicon
from pet.tables.training_set import TrainingSet
from pet.trees.forest import Forest


@dataclass(frozen=True)
class FittedTrees:
    """A forest and each node's probabilities (nodes, classes), before calibration."""

    forest: Forest
    probabilities: np.ndarray
    bootstrapped: bool = False
    calibrator: Calibrator | None = None  # if the learner has out-of-bag rows to fit one to
    correction: Correction | None = None
    bag_plan: BagPlan | None = None
    lexicons: tuple[Lexicon, ...] = ()  # if the correction reads text
    misfit: float = 0.0  # a distilled tree's mean squared distance from its bag, over p (1 - p)


def cross_validated(
    data: TrainingSet, seed: int, learn: Callable[[TrainingSet], FittedTrees]
) -> Unseen:
    """Predictions for every row, each from trees that `learn` grew on the other folds."""
    data, fold = deal(data, seed)
    predicted = np.empty((len(data), data.n_classes))
    for part, held in folds(data, fold):
        fitted = learn(part)
        predicted[held] = predict(fitted.forest, fitted.probabilities, data.take(held))
    return written_out(data, predicted, data.labels, data.row_weights)
