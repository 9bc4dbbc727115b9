"""Monotone constraints: the features with which a class's probability may only rise, or fall."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pet.tables.schema import Schema


@dataclass(frozen=True)
class Constraints:
    """The constraints of a model with two classes, by the names of its class and features."""

    of_class: str
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()

    def signs(self, of_class: str) -> dict[str, int]:
        """For each constrained feature, 1 if that class's probability rises with it, else -1."""
        sign = 1 if of_class == self.of_class else -1
        return dict.fromkeys(self.increasing, sign) | dict.fromkeys(self.decreasing, -sign)

    def directions(self, schema: Schema, classes: Sequence[str]) -> np.ndarray:
        """The second class's sign for each of the schema's features; 0 for a free one."""
        signs = self.signs(classes[1])
        return np.array([signs.get(name, 0) for name in schema.names], np.int64)

    def suit(self, schema: Schema, classes: Sequence[str]) -> bool:
        names = {*self.increasing, *self.decreasing}
        return len(classes) == 2 and self.of_class in classes and names <= set(schema.names)

    def __str__(self) -> str:
        parts = (("never falls", self.increasing), ("never rises", self.decreasing))
        said = [f"{verb} with {', '.join(names)}" for verb, names in parts if names]
        return f"The probability of {self.of_class!r} {', and '.join(said)}."
