"""Names for versions: NAME (its champion), NAME@ALIAS, NAME@v3."""

import re
from dataclasses import dataclass, field

from pet.errors import PetError, quoted
from registry.errors import NotFoundError

CHAMPION = "champion"
CHALLENGER = "challenger"
CANARY = "canary"

# Narrower than MLflow's rule, so that a name is safe in a URL, a path and a metric's label.
_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}"
_REF = re.compile(rf"({_NAME})(?:@(?:[vV]([0-9]{{1,9}})|(?![vV][0-9]+$)([\w-]{{1,60}})))?")


def is_name(name: str) -> bool:
    return re.fullmatch(_NAME, name) is not None


def checked_name(name: str) -> str:
    if not is_name(name):
        raise PetError(
            f"{quoted(name)} cannot name a model: use up to 100 letters, digits, '_', '-' and '.', "
            "starting with a letter or digit"
        )
    return name


@dataclass(frozen=True)
class Ref:
    """A model's name with an alias or a version number."""

    name: str
    alias: str | None = CHAMPION
    version: int | None = None
    is_bare: bool = field(default=False, compare=False)  # NAME alone, which a canary may answer

    @classmethod
    def parse(cls, text: str) -> "Ref":
        found = _REF.fullmatch(text)
        if not found:
            raise NotFoundError(f"{quoted(text)} names no model; use NAME, NAME@ALIAS or NAME@v3")
        name, number, alias = found.groups()
        if number:
            return cls.of_version(name, int(number))
        return cls(name, alias or CHAMPION, is_bare=not alias)

    @classmethod
    def of_version(cls, name: str, version: int) -> "Ref":
        return cls(name, None, version)

    @classmethod
    def within(cls, name: str, version: int | str) -> "Ref":
        """A model's version, by its number or by an alias."""
        return cls.parse(f"{name}@v{version}" if str(version).isdigit() else f"{name}@{version}")

    @property
    def precedence(self) -> int:
        """Its rank in a cache: a champion is first, then a canary, another alias and a number."""
        return {CHAMPION: 0, CANARY: 1, None: 3}.get(self.alias, 2)

    def __str__(self) -> str:
        return f"{self.name}@{self.alias or f'v{self.version}'}"


@dataclass(frozen=True)
class Canary:
    """A version that takes a share of the requests to the bare name from this champion."""

    version: int
    share: float
    champion: int
