from .errors import LimitError, ModelFileError, PetError, RowError
from .estimator import PETClassifier, learner
from .evaluation.evaluate import evaluate
from .learners.ranked_tests import ranked_tests
from .scoring.model import Model, load
from .scoring.results import Results

__version__: str
__all__ = [
    "LimitError",
    "Model",
    "ModelFileError",
    "PETClassifier",
    "PetError",
    "Results",
    "RowError",
    "evaluate",
    "learner",
    "load",
    "ranked_tests",
]
