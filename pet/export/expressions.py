"""The expressions that describe a model. Each gives a float64, or a truth, for every row.

A gap is NaN in ONNX and NULL in SQL. Arithmetic passes it on, and no comparison with it holds.
There is no negation, on which the two would disagree.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from typing import Any, Literal, TypeAlias

import numpy as np

Reading = Literal["number", "date", "category"]  # of the column that is their `data`
Arithmetic = Literal["add", "subtract", "multiply", "divide", "power", "min", "max"]
Function = Literal["abs", "floor", "log", "exp", "float32"]
Logic = Literal["less", "equal", "is_gap", "and", "or", "where"]
Operator = Reading | Arithmetic | Function | Logic | Literal["pick", "find", "trees", "named"]
Operand: TypeAlias = "Expression | float"
GAP = nan


@dataclass(frozen=True, eq=False)
class Expression:
    """An operator, its operands, and any `data` of its own, such as a table."""

    operator: Operator
    operands: tuple[Operand, ...] = ()
    data: Any = None

    def __add__(self, other: Operand) -> "Expression":
        return call("add", self, other)

    def __sub__(self, other: Operand) -> "Expression":
        return call("subtract", self, other)

    def __rsub__(self, other: float) -> "Expression":
        return call("subtract", other, self)

    def __mul__(self, other: Operand) -> "Expression":
        return call("multiply", self, other)

    def __truediv__(self, other: Operand) -> "Expression":
        return call("divide", self, other)

    def __floordiv__(self, other: float) -> "Expression":
        return call("floor", self / other)

    def __mod__(self, other: float) -> "Expression":
        return self - self // other * other

    def __abs__(self) -> "Expression":
        return call("abs", self)

    def __lt__(self, other: Operand) -> "Expression":
        return call("less", self, other)

    def __gt__(self, other: Operand) -> "Expression":
        return call("less", other, self)

    def __and__(self, other: "Expression") -> "Expression":
        return call("and", self, other)

    def __or__(self, other: "Expression") -> "Expression":
        return call("or", self, other)

    def equals(self, other: Operand) -> "Expression":
        return call("equal", self, other)

    def is_gap(self) -> "Expression":
        return call("is_gap", self)

    def named(self) -> "Expression":
        """The same value, which SQL works out once, as a column, however often it is used."""
        return call("named", self)


def call(operator: Operator, *operands: Operand) -> Expression:
    return Expression(operator, operands)


def where(condition: Expression, then: Operand, otherwise: Operand) -> Expression:
    return call("where", condition, then, otherwise)


def clip(value: Expression, low: float, high: float) -> Expression:
    """The value, within bounds. What a gap gives is not defined, as for `min` and `max`."""
    return call("min", call("max", value, low), high)


def pick(table: np.ndarray, place: Expression) -> Expression:
    """An entry of `table`, counted from 0. The place must be there."""
    return Expression("pick", (place,), table)


def find(keys: np.ndarray, key: Expression) -> Expression:
    """A whole number's place among rising `keys`, or their number if it is not there."""
    return Expression("find", (key.named(),), keys).named()


def combined(operator: Operator, terms: Sequence[Expression]) -> Expression:
    """All the terms under one operator, by halves: databases limit an expression's depth."""
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    return call(operator, combined(operator, terms[:half]), combined(operator, terms[half:]))
