"""What `mlflow.pyfunc.load_model` imports. Stored models name this module, so it must stay."""

import json
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import BAD_REQUEST
from mlflow.types.schema import AnyType

from pet.errors import PetError, RowError
from pet.model.storage import read
from pet.scoring.model import Model
from pet.sources.text import csv
from pet.tables.frames import positional_names, refuse_duplicates


class PyfuncError(MlflowException, PetError):
    """Bad input. MLflow's server passes on the message only of an exception of its own."""

    def __init__(self, message: str) -> None:
        super().__init__(message, BAD_REQUEST)


def _was_fitted_on_array(model: Model) -> bool:
    return list(model.schema.names) == positional_names(len(model.schema.names))


def _by_position(rows: Any, width: int) -> Any:
    """Name columns that are only numbered, as an array's and Spark's are."""
    if isinstance(rows, np.ndarray) and rows.ndim == 2:
        found = rows.shape[1]
    elif isinstance(rows, pd.DataFrame) and all(str(c) == str(n) for n, c in enumerate(rows)):
        found = rows.shape[1]
        rows = rows.set_axis(positional_names(found), axis="columns")
    else:
        return rows
    if found != width:
        raise PyfuncError(f"the rows have {found} columns, and the model was fitted on {width}")
    return rows


class _Pyfunc:
    def __init__(self, model: Model) -> None:
        self.model = model

    def get_raw_model(self) -> Model:
        return self.model

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        # The signature's default for `priors` has to be a dict, so an empty one means none.
        options = {name: value for name, value in (params or {}).items() if value != {}}
        index = model_input.index if isinstance(model_input, pd.DataFrame) else None
        if _was_fitted_on_array(self.model):
            model_input = _by_position(model_input, len(self.model.schema.names))
        try:
            results = self.model.score(model_input, **options)
        except PetError as error:
            raise PyfuncError(str(error)) from error
        for finding in results.findings:
            text = str(next(finding.errors()))
            if others := len(finding.rows) - 1:
                text += f" (and {others:,} more like it)"
            # `warn` would keep every text for ever, to show it only once.
            warnings.warn_explicit(text, UserWarning, __name__, 0)
        return pd.DataFrame(results.probabilities, index, list(self.model.classes))


def _read_texts(body: Any) -> pd.DataFrame:
    """A CSV body's cells as they were written; an empty one is missing."""
    try:
        header, *rows = list(csv.reader(body, strict=True)) or [[""]]
        header = [name.removeprefix("\ufeff") for name in header]
        refuse_duplicates([name for name in header if name])
        # A blank line is a row only in a table of one column.
        rows = [row or [""] for row in rows if row or len(header) == 1]
        for place, row in enumerate(rows):
            if len(row) != len(header):
                raise RowError(place, "", f"it has {len(row)} cells, and the header {len(header)}")
    except (csv.Error, PetError) as error:
        raise PyfuncError(f"the CSV body cannot be read: {error}") from error
    return pd.DataFrame([[cell or None for cell in row] for row in rows], None, header, object)


class _CsvParser:
    """Stands in for the CSV parser of MLflow's scoring server, for our models' signatures only.

    That one lets pandas guess, so 01234 arrives as 1234 and NA as missing, and a model cannot
    tell. No signature prevents it: `string` still loses NA, and refuses pandas categories."""

    def __init__(self, original: Callable[..., pd.DataFrame]) -> None:
        self.original = original
        self.ours: list[list[tuple[str, AnyType]]] = []

    def __call__(self, csv_input: Any, schema: Any = None) -> pd.DataFrame:
        columns = [(column.name, column.type) for column in schema.inputs] if schema else []
        if columns in self.ours and hasattr(csv_input, "read"):
            return _read_texts(csv_input)
        return self.original(csv_input, schema)


def _keep_csv_as_text(model: Model) -> None:
    """Only where MLflow's scoring server is in the process, and has loaded one of our models."""
    server: Any = sys.modules.get("mlflow.pyfunc.scoring_server")
    if server is None:
        return
    if not isinstance(server.parse_csv_input, _CsvParser):
        server.parse_csv_input = _CsvParser(server.parse_csv_input)
    columns = [(name, AnyType()) for name in model.schema.names]
    for declared in (columns, []) if _was_fitted_on_array(model) else (columns,):
        if declared not in server.parse_csv_input.ours:
            server.parse_csv_input.ours.append(declared)


def _load_pyfunc(data_path: str) -> _Pyfunc:
    about = Path(data_path).with_name("about.json")  # format 1 kept the missing markers here
    missing = json.loads(about.read_bytes()).get("missing", ()) if about.exists() else ()
    model = read(Model, data_path, missing)
    _keep_csv_as_text(model)
    return _Pyfunc(model)
