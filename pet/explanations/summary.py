"""A model in words and small tables, for the command and the report."""

from typing import Any, NamedTuple

import numpy as np

from pet.errors import counted, listed
from pet.model.correction import by_class
from pet.model.predictor import Predictor
from pet.tables.schema import Schema


def schema_rows(schema: Schema) -> list[tuple[str, str, str]]:
    """Each feature's name, kind and a note on its values."""
    rows: list[tuple[str, str, str]] = []
    for feature in schema.features:
        notes = []
        if feature.is_categorical and feature.categories:
            notes.append(f"{len(feature.categories):,}: {listed(feature.categories, 4)}")
        if feature.has_missing:
            notes.append("has missing values")
        rows.append((feature.name, feature.kind, "; ".join(notes)))
    return rows


def _count(number: float) -> str:
    return f"{number:,.1f}".removesuffix(".0")


def shown_class(model: Predictor) -> int | None:
    """The class to show: the rarer of two, which is the one that people ask about."""
    return int(np.argmin(model.frequencies)) if len(model.classes) == 2 else None


def size_in_words(model: Predictor) -> str:
    """The numbers of trees and leaves, and the correction's size."""
    forest = model.forest
    text = f"{counted(forest.n_trees, 'tree')}, {forest.n_leaves:,} leaves"
    if correction := model.correction:
        parts = [counted(correction.n_trees, "small tree")] if correction.n_trees else []
        parts += ["a linear term"] if correction.linear else []
        text += f", corrected by {' and '.join(parts)}" if parts else ""
    return text


def log_odds_by_class(model: Predictor, amounts: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """Amounts (..., lanes) by the classes to show: the rarer of two, or else all."""
    if (shown := shown_class(model)) is None:
        return list(zip(model.classes, amounts.T, strict=True))
    return [(model.classes[shown], amounts[..., 0] * (1 if shown else -1))]


class WeightyWord(NamedTuple):
    """A word of a text feature, and the class that it speaks for most."""

    feature: str
    word: str
    favours: str
    weight: float  # what it adds to the log-odds of a text of the usual length


def weightiest_words(model: Predictor) -> list[WeightyWord]:
    """Each text feature's weightiest words, in the order of their weight over all the rows."""
    found = []
    for place, lexicon in model.schema.lexicon_of.items():
        weights = by_class(lexicon.weights_of(lexicon.words)) / lexicon.usual_length
        for word, own in zip(lexicon.words, weights, strict=True):
            best = int(own.argmax())
            weight = float(own[best] - np.delete(own, best).mean())
            found.append(WeightyWord(model.schema.names[place], word, model.classes[best], weight))
    return [word for word in found if word.weight >= 0.005]


def _counts_summary(
    classes: tuple[str, ...], counts: np.ndarray, key: str, estimate: np.ndarray, shown: int | None
) -> dict[str, Any]:
    places = list(range(len(counts)))
    if len(counts) > 3:
        places = [c for c in np.argsort(-counts, kind="stable")[:3].tolist() if counts[c] > 0]
    parts = [f"{classes[c]}: {_count(counts[c])}" for c in places]
    if (rest := counts.sum() - counts[places].sum()) > 1e-9:
        parts.append(f"others: {_count(rest)}")
    shown = int(estimate.argmax()) if shown is None else shown
    return {
        "counts": "; ".join(parts),
        "total": _count(counts.sum()),
        "class_name": classes[shown],
        key: float(estimate[shown]),
    }


def correction_summary(model: Predictor, node: int, shown: int | None = None) -> dict[str, Any]:
    """`node_summary` for a node of the correction: what it adds to one class's log-odds."""
    assert model.corrector is not None
    [added] = model.corrector.added_at(np.array([node]))
    counts = model.corrector.forest.counts[node]
    added = added - added[::-1] if len(added) == 2 else added
    return _counts_summary(model.classes, counts, "adds", added, shown)


def node_summary(model: Predictor, node: int, shown: int | None = None) -> dict[str, Any]:
    """A node's main counts, and its probability of one class: `shown`, or else the likeliest.
    For a single tree that is the model's answer; in a bag, this tree's uncalibrated vote."""
    counts = model.forest.counts[node]
    estimate = model.probabilities[node : node + 1].copy()
    estimate = (model.calibrated(estimate) if model.forest.n_trees == 1 else estimate)[0]
    return _counts_summary(model.classes, counts, "probability", estimate, shown)


def example_row(model: Predictor) -> dict[str, Any]:
    """A valid row made from the trees alone, so that it shows no training row."""
    forest = model.forest
    row: dict[str, Any] = {}
    for place, feature in enumerate(model.schema.features):
        cuts = forest.threshold[(forest.feature == place) & (forest.n_children > 0)][:101]
        cuts = np.sort(cuts[np.isfinite(cuts)])
        if feature.is_text:
            row[feature.name] = "some text"
        elif feature.is_categorical:
            row[feature.name] = feature.categories[0] if feature.categories else None
        else:
            row[feature.name] = feature.decode(cuts[len(cuts) // 2] if len(cuts) else 0.0)
        if feature.conventions.unit == "%":  # a bare number could be a share
            row[feature.name] = f"{row[feature.name]:f}%"
    return row
