"""Setting the width of a new model's plausible ranges.

The constants were set on the problems `TUNING` of tests/support/generated.py, for a low interval
score while the range holds the truth 88% of the time at each size. docs/quality.md has the coverage
on other problems.
"""

from dataclasses import replace

import numpy as np

from pet.model.predictor import Predictor
from pet.model.uncertainty import Uncertainty
from pet.statistics import effective_rows
from pet.tables.lexicon import SCORES
from pet.tables.training_set import TrainingSet

# The weights of the trees' variance, of 1 / the support, and of sqrt(features) / rows.
WEIGHTS = {"auto": (0.28, 0.15, 5.5), "bag": (0.11, 0.57, 6.0), "tree": (1.0, 1.0, 3.5)}
MISFIT_WEIGHT = 2.2  # raised from 1.7, which fell just short on the other problems
# The weight of sqrt(a text's terms) / rows, which grows with the deviation of what the text adds.
# A text that did not help counts too: it may say what the rows were too few to show.
TERM_WEIGHT = 0.55
TERM_WEIGHT_BY_DEVIATION = 4.8
CATEGORY_WEIGHT = 0.3
LEAF_WEIGHT = 0.3
N_ROWS = 3000  # that a text's variance is measured on


def _text_variances(model: Predictor, data: TrainingSet) -> list[float]:
    some = slice(None, None, 1 + len(data) // N_ROWS)
    return [
        float(lexicon.measure(data.texts[place][some])[SCORES:].var(axis=1).mean())
        for place, lexicon in model.schema.lexicon_of.items()
    ]


def uncertainty_of(model: Predictor, data: TrainingSet, misfit: float) -> Uncertainty | None:
    """For a model that was fitted to `data`; None if its method is a paper's."""
    if model.method not in WEIGHTS:
        return None
    disagreement, leaf_noise, by_features = WEIGHTS[model.method]
    if model.correction:
        disagreement *= model.correction.blend.slope**2
    variances = _text_variances(model, data)
    to_learn = by_features * len(model.schema.features) ** 0.5
    for lexicon, variance in zip(model.schema.lexicons, variances, strict=True):
        by_terms = TERM_WEIGHT + TERM_WEIGHT_BY_DEVIATION * variance**0.5
        to_learn += by_terms * len(lexicon.keys) ** 0.5
    n_rows = np.sum(data.row_weights) if data.are_counts else effective_rows(data.row_weights)
    floor = float(to_learn / n_rows + MISFIT_WEIGHT * misfit)
    return Uncertainty(disagreement, leaf_noise, floor, tuple(variances))


def of_large_table(model: Predictor, n_rows: int, n_sampled: int) -> Uncertainty:
    """For a model whose leaves count all the rows, though its bag learned from a sample. Most of
    what it has to learn lies in the categories' rates and the boosted leaves."""
    assert model.uncertainty and model.correction
    own = model.uncertainty
    to_learn = CATEGORY_WEIGHT * model.schema.n_categories.clip(0).sum()
    to_learn += LEAF_WEIGHT * model.correction.forest.n_leaves
    leaf_noise = own.leaf_noise * n_rows / n_sampled
    return replace(own, leaf_noise=leaf_noise, floor=float(own.floor + to_learn / n_rows))
