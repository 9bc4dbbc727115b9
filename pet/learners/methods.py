"""The table of methods: each one's learner, options and traits. A new method is a new row."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from pet.errors import PetError, listed
from pet.learners import auto, bag, c45, distillation, multi_id3
from pet.learners.factory import Workers
from pet.learners.fitted import FittedTrees
from pet.learners.forcing import Forcing
from pet.learners.hyperparameters import COMMON_OPTIONS, Hyperparameters
from pet.model.smoothing import frequencies, laplace
from pet.tables.training_set import TrainingSet
from pet.validation import validated


class Method(NamedTuple):
    """A way to learn trees."""

    learn: Callable[[TrainingSet, Hyperparameters, Forcing, Workers], FittedTrees]
    defaults: Mapping[str, Any]  # its options besides the common ones; None if it chooses
    binary_splits: bool = False  # see `Hyperparameters.binary_splits`


_BAG = {"n_estimators": 200, "min_cases": 1.0, "calibrate": True}
_C4 = {"min_cases": 2.0}
_C4_BAG = _C4 | {"n_estimators": 100}
_ID3 = {"min_cases": 1.0, "prune": False}

METHODS = {
    "auto": Method(auto.learn, _BAG | {"n_estimators": None}, binary_splits=True),
    "bag": Method(bag.learn, _BAG, binary_splits=True),
    "tree": Method(distillation.learn, {"max_leaves": 32, "calibrate": True}, binary_splits=True),
    "c4.5": Method(partial(c45.learn, c45.PRUNED, frequencies), _C4),
    "c4.5-l": Method(partial(c45.learn, c45.PRUNED, laplace), _C4),
    "c4.4": Method(partial(c45.learn, c45.UNPRUNED, laplace), _C4),
    "c4.4-x": Method(partial(c45.learn, c45.UNPRUNED, laplace), _C4 | {"level": 0.05}),
    "c4.5-b": Method(partial(c45.learn, c45.PRUNED_BAG, frequencies), _C4_BAG),
    "c4.4-b": Method(partial(c45.learn, c45.UNPRUNED_BAG, laplace), _C4_BAG),
    "id3": Method(partial(c45.learn, c45.ID3, frequencies), _ID3),
    "multi-id3": Method(
        multi_id3.learn, _ID3 | {"n_estimators": 7, "combine": "average", "tree_weights": "equal"}
    ),
}


def applies(option: str, method: str) -> bool:
    """Whether a method takes an option. An unknown method takes only the common ones."""
    return option in COMMON_OPTIONS or (method in METHODS and option in METHODS[method].defaults)


def settings_from(given: Mapping[str, Any]) -> Hyperparameters:
    """Checked settings from a user's options. One that is None takes the method's default."""
    options = {name: value for name, value in given.items() if value is not None}
    method = str(options.get("method", "auto")).strip().lower()
    if method not in METHODS:
        raise PetError(f"unknown method {method!r}; the methods are {listed(METHODS, 20)}")
    for name in options:
        takers = [other for other in METHODS if applies(name, other)]
        if takers and method not in takers:
            raise PetError(f"{method!r} has no option {name!r}, which is for {listed(takers, 20)}")
    row = METHODS[method]
    defaults = {name: value for name, value in row.defaults.items() if value is not None}
    traits = {"method": method, "binary_splits": row.binary_splits}
    return validated(Hyperparameters, defaults | options | traits)
