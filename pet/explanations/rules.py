"""A node's conditions in words. Numbers are written in full, so a row satisfies its rule."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from pet.model.correction import Corrector
from pet.model.predictor import Predictor
from pet.tables.floats import as_written
from pet.tables.kinds import UNSEEN
from pet.tables.schema import Feature
from pet.tables.values import date_text, number_text, word
from pet.trees.forest import CATEGORY, FRACTIONAL, THRESHOLD

Trees = Predictor | Corrector  # each has a forest, and the schema that it tests
MAX_REMEMBERED = 50_000  # nodes
_word = lru_cache(4096)(word)


@dataclass(frozen=True)
class Condition:
    """What one feature must be: in (low, high], or among `codes`; or missing or unseen, if that
    passes."""

    feature: Feature
    low: float = -np.inf
    high: float = np.inf
    codes: frozenset[int] | None = None
    or_missing: bool = False
    or_unseen: bool = False

    def __and__(self, other: "Condition") -> "Condition":
        codes = None if self.codes is None or other.codes is None else self.codes & other.codes
        return Condition(
            self.feature,
            max(self.low, other.low),
            min(self.high, other.high),
            codes,
            self.or_missing and other.or_missing,
            self.or_unseen and other.or_unseen,
        )

    def _for_known_values(self) -> str | None:
        name = self.feature.word
        categories = self.feature.categories
        if self.codes is None:
            show = date_text if self.feature.is_date else number_text
            if self.low >= self.high:
                return None
            if self.low == -np.inf:
                return f"{name} is known" if self.high == np.inf else f"{name} <= {show(self.high)}"
            if self.high == np.inf:
                return f"{name} > {show(self.low)}"
            return f"{show(self.low)} < {name} <= {show(self.high)}"
        if len(self.codes) in (0, len(categories)):
            return f"{name} is known" if self.codes else None
        inside = len(self.codes) <= max(len(categories) / 2, 3)
        shown = self.codes if inside else set(range(len(categories))) - self.codes
        words = ", ".join(_word(categories[code]) for code in sorted(shown))
        if len(shown) == 1:
            return f"{name} {'=' if inside else '!='} {words}"
        return f"{name} {'in' if inside else 'not in'} {{{words}}}"

    @cached_property
    def text(self) -> str:
        known = self._for_known_values()
        other = "unseen" if self.or_unseen else "missing"
        if known is None:
            return f"{self.feature.word} is {other}"
        return f"({known} or {other})" if self.or_missing or self.or_unseen else known


def branch_condition(model: Trees, node: int, row: np.ndarray | None = None) -> Condition:
    """What leads from the parent to `node`. It also admits the encoded `row`, if the split shares
    that out."""
    forest = model.forest
    parent = int(forest.parent[node])
    place = int(forest.feature[parent])
    side = node - int(forest.first_child[parent])
    feature = model.schema.features[place]
    missing = forest.missing[parent]
    value = 0.0 if row is None else row[place]
    if math.isnan(value):
        passes = not feature.has_missing or missing in (FRACTIONAL, side)
    else:
        passes = feature.has_missing and missing == side
    unseen = feature.is_categorical and value == UNSEEN
    condition = partial(Condition, feature, or_missing=bool(passes), or_unseen=bool(unseen))
    if forest.kind[parent] == THRESHOLD:
        threshold = float(as_written(forest.threshold[parent]))
        return condition(low=threshold) if side else condition(high=threshold)
    if forest.kind[parent] == CATEGORY:
        return condition(codes=frozenset([int(forest.category[node])]))
    on_side = forest.second_set(parent, len(feature.categories)) == side
    return condition(codes=frozenset(np.flatnonzero(on_side).tolist()))


class Paths:
    """The conditions on the way to nodes, each worked out once, since paths share their tops.

    They also admit the encoded `row`, of which only the gaps and unseen categories matter.
    """

    def __init__(self, model: Trees, row: np.ndarray | None = None) -> None:
        self.model = model
        self.row = row
        self._merged: dict[int, dict[str, Condition]] = {}
        self._rules: dict[int, str] = {}

    def conditions(self, node: int) -> dict[str, Condition]:
        """The whole path's conditions, one for each feature, from the root down."""
        if len(self._merged) > MAX_REMEMBERED:
            self._merged.clear()
            self._rules.clear()
        path = []
        parents = self.model.forest.parent
        while node not in self._merged and (parent := int(parents[node])) >= 0:
            path.append(node)
            node = parent
        merged = self._merged.get(node, {})
        for below in reversed(path):
            step = branch_condition(self.model, below, self.row)
            name = step.feature.name
            merged = merged | {name: merged[name] & step if name in merged else step}
            self._merged[below] = merged
        return merged

    def rule(self, node: int) -> str:
        """The conditions that lead to a node, in words."""
        if node not in self._rules:
            self._rules[node] = " and ".join(each.text for each in self.conditions(node).values())
        return self._rules[node] or "every row"


def rule(model: Trees, node: int, row: np.ndarray | None = None) -> str:
    """One node's rule, from nothing."""
    return Paths(model, row).rule(node)


class OutlineNode(NamedTuple):
    """One node in the outline of a tree."""

    node: int
    depth: int
    condition: str
    is_last: bool  # a leaf, or as deep as was asked for


def outline(
    model: Trees, tree: int, depth: int, most_branches: int = 1000
) -> Iterator[OutlineNode]:
    """A tree's nodes in reading order. Of a wide split, the heaviest branches are shown."""
    forest = model.forest
    paths = Paths(model)
    stack = [(int(forest.roots[tree]), 0)]
    while stack:
        node, level = stack.pop()
        condition = "every row"
        if level:
            step = branch_condition(model, node)
            # A set's bits also place the categories that were ruled out higher up.
            step = step if step.codes is None else paths.conditions(node)[step.feature.name]
            condition = step.text
        children = list(forest.children(node)) if level < depth else []
        yield OutlineNode(node, level, condition, not children)
        shown = sorted(children, key=lambda child: -forest.weight[child])[:most_branches]
        stack.extend((child, level + 1) for child in sorted(shown, reverse=True))
