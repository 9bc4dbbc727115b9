"""What `mlflow.pyfunc.load_model` imports. Stored models name this module, so it must stay."""

from typing import Any

import pandas as pd

from pet.model import Model
from pet.storage import load


class _Pyfunc:
    def __init__(self, model: Model) -> None:
        self.model = model

    def get_raw_model(self) -> Model:
        return self.model

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        index = model_input.index if isinstance(model_input, pd.DataFrame) else None
        probabilities = self.model.score(model_input, **(params or {})).probabilities
        return pd.DataFrame(probabilities, index, list(self.model.classes))


def _load_pyfunc(data_path: str) -> _Pyfunc:
    return _Pyfunc(load(data_path))
