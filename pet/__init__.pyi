from .decisions.results import Results
from .errors import LimitError, ModelFileError, PetError, RowError
from .estimator import PETClassifier, learner
from .learners.ranked_tests import ranked_tests
from .model import Model, load
from .report.evaluate import evaluate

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
