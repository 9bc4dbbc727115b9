"""The methods, and the options that each one takes."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from pet.errors import PetError, listed
from pet.validation import Checked, ClassName, Number, validated

_BAG = {"n_estimators": 100, "min_cases": 2.0}
_SINGLE = {"min_cases": 2.0}

# Each method's own options, with their defaults.
METHODS: dict[str, dict[str, Any]] = {
    "auto": {"n_estimators": 200, "min_cases": 1.0, "calibrate": True},
    "tree": {"max_leaves": 32, "calibrate": True},
    "c4.5": _SINGLE,
    "c4.5-l": _SINGLE,
    "c4.4": _SINGLE,
    "c4.4-x": _SINGLE | {"level": 0.05},
    "c4.5-b": _BAG,
    "c4.4-b": _BAG,
    "id3": {"min_cases": 1.0, "prune": False},
    "multi-id3": {
        "n_estimators": 7,
        "min_cases": 1.0,
        "prune": False,
        "combine": "average",
        "tree_weights": "equal",
    },
}
_COMMON = {"method", "seed", "calibrate", "priors", "forced_tests"}


class Settings(Checked):
    """Everything that decides a model, apart from the data."""

    method: str = "auto"
    seed: int = Field(default=0, ge=0, lt=2**63)
    calibrate: bool = False
    priors: dict[ClassName, Number] | None = None
    forced_tests: tuple[str | dict[ClassName, str], ...] = ()
    n_estimators: int = Field(default=1, ge=1, le=10_000)
    min_cases: float = Field(default=1.0, gt=0, lt=1e100)
    max_leaves: int = Field(default=2, ge=2, le=100_000)
    level: Annotated[float, Field(gt=0, lt=1)] | Literal["cv"] | None = None
    prune: bool = False
    combine: Literal["average", "vote"] = "average"
    tree_weights: Literal["equal", "held-out"] = "equal"

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        return METHODS[given.get("method", "auto")] | given

    @property
    def is_ours(self) -> bool:
        return self.method in ("auto", "tree")

    @property
    def is_as_published(self) -> bool:
        """Whether the model must be the paper's own, which takes every row as it comes."""
        return not (self.is_ours or self.calibrate)

    def applied(self) -> dict[str, Any]:
        """The options that the method uses; `settings_from` takes them back."""
        used = self.model_dump(mode="json", include=_COMMON | METHODS[self.method].keys())
        return {name: value for name, value in used.items() if value not in (None, [])}


def applies(option: str, method: str) -> bool:
    return option in _COMMON or option in METHODS.get(method, {})


def settings_from(given: Mapping[str, Any]) -> Settings:
    """An option that is None takes the method's default."""
    options = {name: value for name, value in given.items() if value is not None}
    method = options["method"] = str(options.get("method", "auto")).strip().lower()
    if method not in METHODS:
        raise PetError(f"unknown method {method!r}; the methods are {listed(METHODS, 20)}")
    for name in options:
        if name in Settings.model_fields and not applies(name, method):
            takers = [other for other in METHODS if name in METHODS[other]]
            raise PetError(f"{method!r} has no option {name!r}, which is for {listed(takers, 20)}")
    return validated(Settings, options)
