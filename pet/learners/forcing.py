"""What the user forces on the trees: tests on their top levels (Kwok and Carter's interactive
step), and the directions in which their values may move."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pet.errors import PetError, listed, quoted
from pet.learners.hyperparameters import Hyperparameters
from pet.model.constraints import Constraints
from pet.tables.kinds import UNSEEN
from pet.tables.schema import Feature, Schema, Spellings, find_column
from pet.tables.training_set import TrainingSet
from pet.trees.forest import THRESHOLD, Forest
from pet.trees.grow.params import ANY, BEST
from pet.trees.grow.ranked_columns import Columns
from pet.validation import class_place

_CONDITION = re.compile(r"(.+?)\s*(<=|>|=)\s*(.+)", re.DOTALL)
SIDES = ("<=", ">")

Level = str | Mapping[str, str]


class ForcedTest(NamedTuple):
    """A test that must be made at one depth. With no threshold, the grower picks the best."""

    depth: int
    branch: int  # the one just taken, or ANY
    feature: int
    threshold: float | None = None


@dataclass(frozen=True)
class Forcing:
    """What is forced on one tree: tests, and the directions in which its values may move."""

    tests: tuple[ForcedTest, ...] = ()
    protects: bool = True  # whether pruning must leave these tests alone
    directions: tuple[int, ...] = ()  # see `Constraints.directions`; empty for none

    def by_rank(self, columns: Columns) -> np.ndarray:
        """The grower's form, in which a threshold is a rank among the training values."""
        rows = [(*test[:3], _rank(columns, test)) for test in self.tests]
        return np.array(rows, np.int64).reshape(-1, 4)

    def fixed(self, tree: Forest) -> np.ndarray:
        """For each node, whether it holds a forced test that pruning must keep."""
        fixed = np.zeros(tree.n_nodes, np.bool_)
        for test in self.tests if self.protects else ():
            fixed |= tree.top_levels(test.depth + 1) & (tree.feature == test.feature)
        return fixed

    def exact_thresholds(self, tree: Forest, columns: Columns) -> np.ndarray:
        """The tree's thresholds, with the user's own numbers put back.

        The grower cuts by the training values; the user's own number parts the same rows.
        """
        thresholds = tree.threshold.copy()
        for test in self.tests:
            if (rank := _rank(columns, test)) >= 0:
                ranks = np.searchsorted(columns.values_of(test.feature), tree.threshold, "right")
                same = (tree.kind == THRESHOLD) & (tree.feature == test.feature)
                thresholds[same & (ranks == rank + 1)] = test.threshold
        return thresholds


def _rank(columns: Columns, test: ForcedTest) -> int:
    if test.threshold is None:
        return BEST
    rank = int(np.searchsorted(columns.values_of(test.feature), test.threshold, "right")) - 1
    return rank if rank >= 0 else BEST


def _code(feature: Feature, text: str) -> float:
    code = float(feature.encode([text])[0])
    if np.isinf(code):
        raise PetError(f"in a test on {feature.name!r}: {feature.reader.problem(text)}")
    if np.isnan(code) or (feature.is_categorical and code == UNSEEN):
        raise PetError(f"{feature.name!r} has no value {text!r}")
    return code


def _testable(feature: Feature) -> Feature:
    if feature.is_text:
        raise PetError(f"{feature.name!r} is text, so no test can be forced on it")
    return feature


def parse_condition(schema: Schema, text: str) -> tuple[int, str, float]:
    """'region=north', 'age<=30' or 'age>30', as feature, sign and encoded value."""
    parts = _CONDITION.fullmatch(text.strip())
    if not parts:
        find_column(text, schema.names, "feature")
        raise PetError(f"{text!r} is not a condition such as 'region=north' or 'age<=30'")
    place = schema.names.index(find_column(parts[1], schema.names, "feature"))
    feature = _testable(schema.features[place])
    if (parts[2] == "=") != (feature.is_categorical):
        signs = "=" if feature.is_categorical else "<= or >"
        raise PetError(f"{feature.name!r} is {feature.kind}, so its conditions use {signs}")
    return place, parts[2], _code(feature, parts[3])


def _parse_test(schema: Schema, matrix: np.ndarray, text: str) -> tuple[int, float | None]:
    if (place := Spellings(schema.names).find(text)) is not None:
        _testable(schema.features[place])
        return place, None
    place, sign, threshold = parse_condition(schema, text)
    if sign == "=":
        raise PetError(f"force a categorical feature by its name alone, not {text!r}")
    if not (np.any(matrix[place] <= threshold) and np.any(matrix[place] > threshold)):
        raise PetError(f"the forced test {text!r} leaves all the rows on one side")
    return place, threshold


def _branch(above: Feature, key: str) -> int:
    if above.is_categorical:
        return int(_code(above, key))
    if key not in SIDES:
        raise PetError(f"the branches of {above.name!r} are {listed(SIDES)}, not {key!r}")
    return SIDES.index(key)


def parse_forcing(
    schema: Schema, matrix: np.ndarray, levels: Sequence[Level], category_sets: bool
) -> Forcing:
    """Read the option `forced_tests`.

    Each level is one test, or a test for each named branch of the level above.
    """
    tests: list[ForcedTest] = []
    for depth, level in enumerate(levels):
        if isinstance(level, str):
            tests.append(ForcedTest(depth, ANY, *_parse_test(schema, matrix, level)))
            continue
        if not tests or tests[-1].branch != ANY:
            raise PetError("tests by branch need a single forced test on the level above")
        above = schema.features[tests[-1].feature]
        if category_sets and above.is_categorical:
            raise PetError(
                f"this method parts {above.name!r} into two sets of its own choice, so tests "
                "cannot be forced by branch below it; use 'id3' or a C4 method"
            )
        for key, text in level.items():
            tests.append(ForcedTest(depth, _branch(above, key), *_parse_test(schema, matrix, text)))
    return Forcing(tuple(tests))


def checked_constraints(data: TrainingSet, settings: Hyperparameters) -> Constraints | None:
    """The settings' constraints under the table's own names; None if there are none."""
    asked = settings.constraints
    if asked is None or not (asked.increasing or asked.decreasing):
        return None
    if not settings.binary_splits:
        raise PetError(f"{settings.method!r} takes no constraints; use 'auto', 'bag' or 'tree'")
    if data.n_classes != 2:
        raise PetError(f"constraints need two classes, and there are {data.n_classes:,}")
    if asked.of_class is None:
        raise PetError(
            f"say which class the constraints are for, with --class: {listed(data.classes)}"
        )
    names = data.schema.names
    rising, falling = (
        {find_column(name, names, "feature") for name in given}
        for given in (asked.increasing, asked.decreasing)
    )
    if both := rising & falling:
        raise PetError(f"{listed(sorted(both))} cannot be both increasing and decreasing")
    for name in sorted(rising | falling):
        feature = data.schema.features[names.index(name)]
        if feature.is_text:
            raise PetError(f"{quoted(name)} is text, which has no order to constrain")
        if feature.is_categorical:
            raise PetError(
                f"{quoted(name)} holds categories, which have no order; give it as numbers"
            )
    return Constraints(
        data.classes[class_place(data.classes, asked.of_class)],
        tuple(name for name in names if name in rising),
        tuple(name for name in names if name in falling),
    )
