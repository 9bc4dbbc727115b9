"""Summing up a version's answers on held-out rows."""

from dataclasses import replace

import numpy as np

from pet.decisions.costs import Amounts
from pet.decisions.policy import Decider
from pet.evaluation.assessment import Assessment
from pet.reference import N_QUANTILES, Reference
from pet.scoring.model import Model
from pet.tables.schema import Spellings

__all__ = ["Reference", "reference_of"]


def _feature_amounts(model: Model, matrix: np.ndarray, names: list[str]) -> Amounts:
    """The named columns. Those that are no numeric features are unknown."""
    features = Spellings(model.schema.names)
    amounts = dict.fromkeys(names, np.full(matrix.shape[1], np.nan))
    for name in names:
        place = features.find(name)
        if place is not None and model.schema.features[place].kind == "numeric":
            amounts[name] = matrix[place]
    return amounts


def reference_of(model: Model, found: Assessment) -> Reference:
    """The reference for `model`, whose policy is applied to the probabilities in `found`.
    Rows without labels are part of it: monitoring sees declined applicants too."""
    levels = np.linspace(0, 1, N_QUANTILES)
    quantiles = {}
    means = {}
    for name, scores in zip(model.classes, found.probabilities.T, strict=True):
        points = np.quantile(scores, levels, weights=found.weights, method="inverted_cdf")
        quantiles[name] = tuple(points.tolist())
        means[name] = float(np.average(scores, weights=found.weights))
    reference = Reference(len(found.weights), quantiles, means)
    if (decider := Decider.of(model)) is None:
        return reference
    costs = decider.costs
    amounts = _feature_amounts(model, found.matrix, costs.columns)
    chosen = decider.apply(found.probabilities, found.matrix, amounts).chosen
    weights = found.weights * (chosen >= 0)
    if not weights.any():
        return reference
    chosen = chosen.clip(0)
    shares = np.bincount(chosen, weights, len(costs.actions)) / weights.sum()
    reference = replace(reference, actions=dict(zip(costs.actions, shares.tolist(), strict=True)))
    if (found.labels < 0).any():
        return reference
    paid = costs.of_chosen(chosen, amounts)[np.arange(len(chosen)), found.labels]
    return replace(reference, cost=float(np.average(np.nan_to_num(paid), weights=weights)))
