from .errors import LimitError, ModelFileError, PetError, PetWarning, RowError
from .estimator import PETClassifier, learner
from .evaluation.evaluate import evaluate
from .export.job import export_model
from .scoring.model import Model, load
from .scoring.results import Results
from .sources.connections import Database
from .training.in_memory import ranked_tests

__version__: str
__all__ = [
    "Database",
    "LimitError",
    "Model",
    "ModelFileError",
    "PETClassifier",
    "PetError",
    "PetWarning",
    "Results",
    "RowError",
    "evaluate",
    "export_model",
    "learner",
    "load",
    "ranked_tests",
]
