"""PET models in MLflow: training, logging, loading and promotion. See docs/python.md."""

import os

import lazy_loader

# MLflow reads these when it is imported. A user's own setting wins.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_DISABLE_AGENT_HINT", "1")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
