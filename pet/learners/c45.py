"""Provost and Domingos' six methods, and ID3."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pet.learners.factory import TreeFactory, TreeSpec, Workers
from pet.learners.fitted import FittedTrees
from pet.learners.forcing import Forcing
from pet.learners.hyperparameters import Hyperparameters
from pet.learners.out_of_sample import bag_calibrator, deal, folds, predict
from pet.metrics import expected_auc
from pet.model.smoothing import laplace
from pet.tables.training_set import TrainingSet
from pet.trees.forest import Forest, join
from pet.trees.grow.params import GrowerParams
from pet.trees.pruning import keep_splits, significant_splits

CHI_SQUARE_LEVELS = (0.001, 0.01, 0.05, 0.1, 0.2)  # those of the paper
PRUNED = TreeSpec(GrowerParams(), prune_errors=True)
UNPRUNED = TreeSpec(GrowerParams())
PRUNED_BAG = replace(PRUNED, sampling="bootstrap")
UNPRUNED_BAG = replace(UNPRUNED, sampling="bootstrap")
ID3 = TreeSpec(GrowerParams(gain_ratio=False, cut_penalty=0.0, needs_gain=False, c45_sizes=False))


def spec_for(settings: Hyperparameters, forcing: Forcing, base: TreeSpec = ID3) -> TreeSpec:
    """A kind of tree with the user's options applied."""
    return replace(
        base,
        growth=base.growth._replace(min_cases=settings.min_cases),
        prune_errors=base.prune_errors or settings.prune,
        chi_square_level=None if settings.level == "cv" else settings.level,
        forcing=forcing,
    )


def _best_level(data: TrainingSet, spec: TreeSpec, seed: int) -> float:
    """The chi-square level with the best cross-validated AUC. A tie goes to the smaller tree."""
    data, fold = deal(data, seed)
    predicted = np.empty((len(CHI_SQUARE_LEVELS), len(data), data.n_classes))
    for part, held in folds(data, fold):
        grown = TreeFactory(part, seed).grow((0, spec))
        for place, level in enumerate(CHI_SQUARE_LEVELS):
            splits = significant_splits(grown, level) | spec.forcing.fixed(grown)
            tree, _ = keep_splits(grown, splits)
            predicted[place, held] = predict(tree, laplace(tree), data.take(held))
    scores = [expected_auc(each, data.labels, data.weights) for each in predicted]
    return CHI_SQUARE_LEVELS[int(np.argmax(scores))]


def learn(
    base: TreeSpec,
    estimate: Callable[[Forest], np.ndarray],
    data: TrainingSet,
    settings: Hyperparameters,
    forcing: Forcing,
    workers: Workers,
) -> FittedTrees:
    """Grow one tree or a bag of the kind `base`, and `estimate` probabilities from the counts."""
    spec = spec_for(settings, forcing, base)
    if settings.level == "cv":
        spec = replace(spec, chi_square_level=_best_level(data, spec, settings.seed))
    factory = TreeFactory(data, settings.seed)
    tasks = [(number, spec) for number in range(settings.n_estimators)]
    forest = join(workers.grow(factory, tasks))
    probabilities = estimate(forest)
    calibrator = (
        bag_calibrator(factory, tasks, forest, probabilities) if settings.calibrate else None
    )
    return FittedTrees(forest, probabilities, spec.sampling == "bootstrap", calibrator)
