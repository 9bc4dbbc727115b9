"""Provost and Domingos' six methods, and ID3."""

from dataclasses import replace

import numpy as np

from pet.learners.factory import TreeFactory, TreeSpec, Workers
from pet.learners.fitted import FittedTrees
from pet.learners.forcing import Forcing
from pet.learners.hyperparameters import Settings
from pet.learners.out_of_sample import (
    OutOfBag,
    deal,
    enough_for_out_of_bag,
    folds,
    normalised,
    predict,
    sample_rows,
)
from pet.metrics import expected_auc
from pet.probabilities.smoothing import frequencies, laplace
from pet.tables.training_set import TrainingSet
from pet.trees.forest import join
from pet.trees.grow.params import GrowerParams
from pet.trees.pruning import keep_splits, significant_splits

CHI_SQUARE_LEVELS = (0.001, 0.01, 0.05, 0.1, 0.2)  # those of the paper
ID3 = GrowerParams(gain_ratio=False, cut_penalty=0.0, needs_gain=False, c45_sizes=False)


def spec_for(settings: Settings, forcing: Forcing) -> TreeSpec:
    method = settings.method
    return TreeSpec(
        growth=(ID3 if method.endswith("id3") else GrowerParams())._replace(
            min_cases=settings.min_cases
        ),
        sampling="bootstrap" if method.endswith("-b") else "all",
        prune_errors=method.startswith("c4.5") or settings.prune,
        chi_square_level=None if settings.level == "cv" else settings.level,
        forcing=forcing,
    )


def _best_level(data: TrainingSet, spec: TreeSpec, seed: int) -> float:
    """By cross-validated AUC, the paper's measure. A tie goes to the smaller tree."""
    data, fold = deal(data, seed)
    predicted = np.empty((len(CHI_SQUARE_LEVELS), len(data), len(data.classes)))
    for part, held in folds(data, fold):
        grown = TreeFactory(part, seed).grow((0, spec))
        for place, level in enumerate(CHI_SQUARE_LEVELS):
            splits = significant_splits(grown, level) | spec.forcing.fixed(grown)
            tree, _ = keep_splits(grown, splits)
            predicted[place, held] = predict(tree, laplace(tree), data.take(held))
    scores = [expected_auc(each, data.labels, data.weights) for each in predicted]
    return CHI_SQUARE_LEVELS[int(np.argmax(scores))]


def learn(data: TrainingSet, settings: Settings, forcing: Forcing, workers: Workers) -> FittedTrees:
    spec = spec_for(settings, forcing)
    if settings.level == "cv":
        spec = replace(spec, chi_square_level=_best_level(data, spec, settings.seed))
    factory = TreeFactory(data, settings.seed)
    tasks = [(number, spec) for number in range(settings.n_estimators)]
    forest = join(workers.grow(factory, tasks))
    smoothed = settings.method.startswith(("c4.4", "c4.5-l"))
    probabilities = laplace(forest) if smoothed else frequencies(forest)
    unseen = None
    if settings.calibrate and enough_for_out_of_bag(len(tasks)):
        out_of_bag = OutOfBag(factory, tasks, forest, sample_rows(factory))
        unseen = normalised(out_of_bag.sums(probabilities), out_of_bag.data)
    return FittedTrees(forest, probabilities, spec.sampling == "bootstrap", unseen)
