"""Probability estimation trees: learning and scoring. See docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pet.errors import LimitError, ModelFileError, PetError, RowError

if TYPE_CHECKING:
    from pet.estimator import PETClassifier, learner
    from pet.learners.ranked_tests import ranked_tests
    from pet.model import Model
    from pet.storage import load

__version__ = "0.2.0"
__all__ = [
    "LimitError",
    "Model",
    "ModelFileError",
    "PETClassifier",
    "PetError",
    "RowError",
    "learner",
    "load",
    "ranked_tests",
]

# Imported on first use: `pet --help` needs no Numba, and serving needs no scikit-learn.
_HOMES = {
    "Model": "pet.model",
    "PETClassifier": "pet.estimator",
    "learner": "pet.estimator",
    "load": "pet.storage",
    "ranked_tests": "pet.learners.ranked_tests",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pet' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
