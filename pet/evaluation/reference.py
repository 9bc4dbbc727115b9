"""Summing up a version's answers on held-out rows."""

from dataclasses import replace

import numpy as np

from pet.decisions.costs import CostTable, cheapest
from pet.decisions.policy import policy_of, surcharges
from pet.evaluation.assessment import Assessment
from pet.model import Model
from pet.reference import N_QUANTILES, Reference
from pet.tables.schema import Spellings

__all__ = ["Reference", "reference_of"]


def reference_of(model: Model, found: Assessment) -> Reference:
    """The reference for `model`, whose policy is applied to the probabilities in `found`."""
    levels, weights = np.linspace(0, 1, N_QUANTILES), found.weights
    quantiles, means = {}, {}
    for name, scores in zip(model.classes, found.probabilities.T, strict=True):
        points = np.quantile(scores, levels, weights=weights, method="inverted_cdf")
        quantiles[name], means[name] = (
            tuple(points.tolist()),
            float(np.average(scores, weights=weights)),
        )
    reference = Reference(len(weights), quantiles, means)
    if (policy := policy_of(model)) is None:
        return reference
    costs, features = CostTable(model.classes, policy.costs), Spellings(model.schema.names)
    places = {name: features.find(name) for name in costs.columns}
    if any(p is None or model.schema.features[p].kind != "numeric" for p in places.values()):
        return reference
    amounts = {name: found.matrix[place] for name, place in places.items()}
    expected = costs.expected(found.probabilities, amounts)
    if not (known := np.isfinite(expected).all(axis=1) * weights).any():
        return reference
    prices = surcharges(costs.actions, policy.prices, policy.tie_width, found.matrix)
    chosen = cheapest(np.nan_to_num(expected) + prices)
    paid = np.nan_to_num(costs.of_chosen(chosen, amounts)[np.arange(len(chosen)), found.labels])
    shares = (np.bincount(chosen, known, len(costs.actions)) / known.sum()).tolist()
    actions = dict(zip(costs.actions, shares, strict=True))
    return replace(reference, actions=actions, cost=float(np.average(paid, weights=known)))
