"""A policy's rules, fitted to a model as a table of numbers that one kernel goes through."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, get_args

import numpy as np

from pet.compiled import inlined, kernel
from pet.decisions.costs import Amounts, CostTable
from pet.decisions.policy import Operator, Rule, Value, as_share
from pet.decisions.scale import GRADE, POINTS, Scale
from pet.errors import PetError, listed, quoted
from pet.tables.kinds import UNSEEN, Categories, ColumnKind
from pet.tables.schema import ColumnNames, Feature, Kind, Schema
from pet.tables.values import BadValue, category_text, fold
from pet.validation import Place, placed

_OPERATORS = get_args(Operator)
_BELOW, _AT_MOST, _ABOVE, _AT_LEAST, _EQUAL, _UNEQUAL, _IN, _NOT_IN, _IS, _IS_NOT = range(10)
_FEATURE, _COLUMN, _PROBABILITY, _MARK, _UNKNOWN_VALUES = range(5)  # where a subject is found
_SOURCE, _LINE, _OPERATOR, _FIRST, _END = range(5)  # a condition's fields
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?")
_YES = "true", "yes", "y", "t", "1"
_NO = "false", "no", "n", "f", "0"
_SAME_ANSWERS = {"true": _YES, "yes": _YES, "false": _NO, "no": _NO}
_NO_LINES = np.empty((0, 0))


@inlined
def _holds(value: float, operator: int, values: np.ndarray, first: int, end: int) -> bool:
    if np.isnan(value) or operator >= _IS:
        return operator == (_IS if np.isnan(value) else _IS_NOT)
    if operator == _BELOW:
        return value < values[first]
    if operator == _AT_MOST:
        return value <= values[first]
    if operator == _ABOVE:
        return value > values[first]
    if operator == _AT_LEAST:
        return value >= values[first]
    while end - first > 1:
        middle = (first + end) // 2
        if values[middle] <= value:
            first = middle
        else:
            end = middle
    return (values[first] == value) == (operator in (_EQUAL, _IN))


@kernel
def _overrule(
    layout: np.ndarray,
    conditions: np.ndarray,
    values: np.ndarray,
    is_categorical: np.ndarray,
    matrix: np.ndarray,
    columns: np.ndarray,
    probabilities: np.ndarray,
    marks: np.ndarray,
    chosen: np.ndarray,
    rules: np.ndarray,
) -> None:
    """`layout` has each rule's first condition, the end of its conditions, and its action."""
    for row in range(len(chosen)):
        rules[row] = -1
        for rule in range(len(layout)):
            holds = True
            for at in range(layout[rule, 0], layout[rule, 1]):
                source = conditions[at, _SOURCE]
                line = conditions[at, _LINE]
                if source == _FEATURE:
                    value = matrix[line, row]
                elif source == _COLUMN:
                    value = columns[line, row]
                elif source == _PROBABILITY:
                    value = probabilities[row, line]
                elif source == _MARK:
                    value = marks[line, row]
                else:
                    value = 0.0
                    for feature in range(len(is_categorical)):
                        code = matrix[feature, row]
                        value += np.isnan(code) or (is_categorical[feature] and code == UNSEEN)
                first = conditions[at, _FIRST]
                if not _holds(
                    value, conditions[at, _OPERATOR], values, first, conditions[at, _END]
                ):
                    holds = False
                    break
            if holds:
                rules[row] = rule
                chosen[row] = layout[rule, 2]
                break


class _NamedCategories(Categories):
    """The few values that rules name of a column that no training has shown. A cell that means one
    of them must not pass its rule by."""

    def code(self, value: Any) -> float:
        if (code := super().code(value)) != UNSEEN:
            return code
        text = fold(category_text(value) or "")
        for place, named in enumerate(map(fold, self.feature.categories)):
            if text in _SAME_ANSWERS.get(named, ()):
                return float(place)
            if named.isdigit() and text == (named.lstrip("0") or "0"):
                raise BadValue(f"{quoted(value)} could be the rule's {named!r}; send it as text")
        return UNSEEN


class _NamedValues(Feature):
    @cached_property
    def reader(self) -> ColumnKind:
        return _NamedCategories(self)


def _conditions_of(rules: Sequence[Rule]) -> Iterator[tuple[Place, tuple[str, str, list[Value]]]]:
    """Each condition's place in the policy, with its column, operator and values."""
    for number, rule in enumerate(rules):
        for at, (name, operator, value) in enumerate(rule.when):
            values = value if isinstance(value, list) else [value]
            yield ("rules", number, "when", at), (name, operator, values)


def _kind_of(operator: str, values: list[Value]) -> Kind | None:
    """What a condition says that a column holds, where no feature does."""
    if operator.startswith("is"):
        return None
    if all(isinstance(value, str) and _ISO_DATE.fullmatch(value) for value in values):
        return "date"
    is_ordered = _OPERATORS.index(operator) <= _AT_LEAST
    return "numeric" if is_ordered or str not in map(type, values) else "categorical"


def _codes(reader: Feature, operator: str, values: list[Value]) -> list[float]:
    """The values as `reader` encodes cells."""
    if reader.is_categorical and _OPERATORS.index(operator) <= _AT_LEAST:
        raise PetError(f"{quoted(reader.name)} holds categories, which have no order; use 'in'")
    codes = reader.encode(values)
    doubts = reader.reader.doubts(codes, lambda: values)
    for place, (value, code) in enumerate(zip(values, codes, strict=True)):
        if np.isnan(code):
            raise PetError(f"{quoted(value)} is a missing value; write [COLUMN, is, missing]")
        if np.isinf(code) or (doubts is not None and doubts[place]):
            raise PetError(f"for {quoted(reader.name)}, {reader.reader.problem(value)}")
        if reader.is_categorical and code == UNSEEN:
            raise PetError(f"{quoted(value)} is not one of {listed(reader.categories, 30)}")
    return sorted(codes.tolist())


class Rulebook:
    """Rules, checked against a model's features, classes, actions and scale.

    `columns` are the readers of what the model's matrix does not hold: columns that are no
    features, texts, and categories that training never saw.
    """

    def __init__(
        self, rules: Sequence[Rule], schema: Schema, costs: CostTable, scale: Scale | None
    ) -> None:
        self.names = tuple(rule.name for rule in rules)
        self.schema = schema
        self.costs = costs
        self.scale = scale
        self.columns: dict[str, Feature] = {}
        self.places: dict[str, Place] = {}  # where each column is first named
        self.new_categories: dict[tuple[str, str], Place] = {}  # of features, and where
        self._edges: set[tuple[int, float]] = set()  # a class's probability at which a rule turns
        self._features = ColumnNames(schema.names)
        self._is_categorical = np.array([feature.is_categorical for feature in schema.features])
        for place, condition in _conditions_of(rules):
            with placed(place):
                self._gather(place, *condition)
        table = []
        values: list[float] = []
        for place, (name, operator, given) in _conditions_of(rules):
            with placed(place):
                subject, codes = self._encoded(name, operator, given)
            end = len(values) + len(codes)
            table.append((*subject, _OPERATORS.index(operator), len(values), end))
            values += codes
        self._conditions = np.array(table, np.int64).reshape(-1, 5)
        self._values = np.array(values, np.float64)
        bounds = np.cumsum([0, *(len(rule.when) for rule in rules)])
        self.actions = np.array([costs.actions.index(rule.action) for rule in rules])
        self._layout = np.column_stack([bounds[:-1], bounds[1:], self.actions]).astype(np.int64)

    def _own_subject(self, name: str) -> tuple[int, int] | None:
        """Where to find a subject that is no column of the rows."""
        own = {f"p_{each}": (_PROBABILITY, at) for at, each in enumerate(self.costs.classes)}
        own["unknown_values"] = _UNKNOWN_VALUES, 0
        if self.scale and self.scale.points:
            own["points"] = _MARK, POINTS
        if self.scale and self.scale.grades:
            own["grade"] = _MARK, GRADE
        names = ColumnNames(own)
        if (place := names.find(name.removeprefix("policy_"))) is None:
            return None
        if self._features.candidates(name):
            raise PetError(f"{quoted(name)} is a feature too; write input_{name} or policy_{name}")
        return own[names.known[place]]

    def _column(self, name: str) -> tuple[str, int | None]:
        """A column's one spelling, and its place if it is a feature."""
        for spelling in name, name.removeprefix("input_"):
            if (place := self._features.find(spelling)) is not None:
                return self.schema.names[place], place
        others = ColumnNames([*self.costs.columns, *self.columns])
        place = others.find(name)
        return name if place is None else others.known[place], None

    def _gather(self, where: Place, name: str, operator: str, values: list[Value]) -> None:
        """Add to `columns` what a condition needs. A reader must know all of its categories."""
        if self._own_subject(name):
            return
        name, place = self._column(name)
        kind = _kind_of(operator, values)
        reader = self.columns.get(name)
        if place is not None:
            feature = self.schema.features[place]
            if kind is None or not (feature.is_text or feature.is_categorical):
                return
            if feature.is_categorical and not (feature.encode(values) == UNSEEN).any():
                return
            kind = "categorical"
            known = () if feature.is_text else feature.categories
            reader = reader or Feature(name, kind, known, conventions=feature.conventions)
        if name in self.costs.columns:
            reader = self.schema.column(name, "numeric")
        is_open = reader is None or (reader.is_categorical and not reader.categories and kind)
        if reader is None or is_open:
            conventions = reader.conventions if reader else self.schema.conventions
            reader = Feature(name, kind or "categorical", conventions=conventions)
        if reader.is_categorical and kind:
            texts = (category_text(value) or "" for value in values)
            new = {fold(text): text for text in texts if not reader.spellings.candidates(text)}
            known = (*reader.categories, *new.values())
            shape = _NamedValues if place is None else Feature
            reader = shape(name, "categorical", known, conventions=reader.conventions)
            if place is not None and self.schema.features[place].is_categorical:
                self.new_categories |= {(name, text): where for text in new.values()}
        self.columns[name] = reader
        self.places.setdefault(name, where)

    def _encoded(
        self, name: str, operator: str, values: list[Value]
    ) -> tuple[tuple[int, int], list[float]]:
        """Where a condition's subject is found, and its values' codes."""
        if subject := self._own_subject(name):
            return subject, self._own_codes(name, subject, operator, values)
        name, place = self._column(name)
        if place is None or name in self.columns:
            subject = _COLUMN, list(self.columns).index(name)
            reader = self.columns[name]
        else:
            subject = _FEATURE, place
            reader = self.schema.features[place]
        return subject, [] if operator.startswith("is") else _codes(reader, operator, values)

    def _own_codes(
        self, name: str, subject: tuple[int, int], operator: str, values: list[Value]
    ) -> list[float]:
        source, line = subject
        scale = self.scale
        if operator.startswith("is"):
            raise PetError(f"{quoted(name)} is never missing")
        if scale and subject == (_MARK, GRADE):
            self._edges |= {(scale.place, most) for most in scale.grades.values()}
            return _codes(Feature(name, "categorical", scale.names), operator, values)
        if source == _PROBABILITY:
            values = list(map(as_share, values))
        codes = _codes(Feature(name, "numeric"), operator, values)
        if source == _PROBABILITY:
            if not 0 <= codes[0] <= codes[-1] <= 1:
                raise PetError("a probability is from 0 to 1, as in 0.4 or 40%")
            self._edges |= {(line, code) for code in codes}
        elif scale and source == _MARK:
            self._edges |= {(scale.place, scale.probability_at(code)) for code in codes}
        return codes

    def overrule(
        self,
        chosen: np.ndarray,
        probabilities: np.ndarray,
        matrix: np.ndarray,
        amounts: Amounts,
        marks: np.ndarray | None = None,
    ) -> np.ndarray:
        """Give each row in `chosen` the action of its first rule that holds, and return those
        rules' places, with -1 for none."""
        if marks is None:
            marks = self.scale.marks(probabilities) if self.scale else _NO_LINES
        columns = np.array([amounts[name] for name in self.columns]) if self.columns else _NO_LINES
        rules = np.empty(len(chosen), np.int64)
        _overrule(
            self._layout,
            self._conditions,
            self._values,
            self._is_categorical,
            np.ascontiguousarray(matrix),
            columns,
            np.ascontiguousarray(probabilities),
            marks,
            chosen,
            rules,
        )
        return rules

    def barred(self, expected: np.ndarray, rules: np.ndarray) -> np.ndarray:
        """Expected costs that are infinite for the actions that a row's rule forbids."""
        is_other = self.actions[rules, None] != np.arange(expected.shape[1])
        return np.where((rules[:, None] >= 0) & is_other, np.inf, expected)

    def probes(self, given: np.ndarray, low: np.ndarray, high: np.ndarray) -> Iterator[np.ndarray]:
        """The given probabilities, and those on each side of every turn between low and high."""
        yield given
        for place, edge in self._edges:
            for near in edge - 1e-9, edge + 1e-9:
                moved = given.copy()
                moved[:, place] = np.clip(near, low[:, place], high[:, place])
                if moved.shape[1] == 2:
                    moved[:, 1 - place] = 1 - moved[:, place]
                yield moved
