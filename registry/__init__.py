"""PET models in MLflow: training, logging, loading and promotion. See docs/python.md."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# MLflow reads these when it is imported. A user's own setting wins.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_DISABLE_AGENT_HINT", "1")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")

if TYPE_CHECKING:
    from registry.loading import load_model
    from registry.notebook import log_model

__all__ = ["load_model", "log_model"]
_HOMES = {"load_model": "registry.loading", "log_model": "registry.notebook"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'registry' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
