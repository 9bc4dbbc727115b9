"""The Open Inference Protocol, apart from how REST and gRPC write it."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

import pet
from pet.decisions.decider import Decider, deciding_columns
from pet.errors import LimitError, PetError, listed, quoted
from pet.json_text import parse_json
from pet.scoring.encoded_json import dumps
from pet.scoring.options import parse_options
from pet.scoring.query import Query
from pet.scoring.rejects import in_place
from pet.scoring.results import Results
from service.codecs.parameters import protocol_query
from service.codecs.tensors import Input, Output, count_rows, frame_of
from service.keys import Right
from service.limits import check_rows
from service.models.entry import CachedQuery, ServedModel
from service.scoring import Scored
from service.settings import Settings

SERVER: dict[str, Any] = {
    "name": "petserve",
    "version": pet.__version__,
    "extensions": ["binary_tensor_data"],
}
READY_RIGHTS: tuple[Right, ...] = "score", "describe"  # either may ask whether a model is ready
# Parameters of the protocol and its clients, as against options for the model.
_TRANSPORT = ("binary_data_output", "content_type", "headers", "priority", "timeout", "sequence_")
_DECIDED = ("action", "rule")


def _usual_outputs(settings: Settings) -> list[str]:
    return ["probabilities", "warnings", "decision_id"][: 3 if settings.decision_log else 2]


def _offered_outputs(served: ServedModel, settings: Settings) -> list[str]:
    names = _usual_outputs(settings)
    if Decider.of(served.model):
        names += _DECIDED
    if scale := served.plain_query.scale:
        names += [name for name, has in (("grade", scale.names), ("points", scale.points)) if has]
    return [*names, "rejected"]


def _about(served: ServedModel) -> dict[str, Any]:
    """A version's own parameters. The protocol allows only scalars, so the classes are JSON."""
    return {"classes": dumps(served.model.classes).decode(), "checksum": served.model.checksum}


def model_metadata(served: ServedModel, settings: Settings) -> dict[str, Any]:
    model = served.model

    def tensor(name: str, is_numeric: bool) -> dict[str, Any]:
        return {"name": name, "datatype": "FP64" if is_numeric else "BYTES", "shape": [-1]}

    columns = {feature.name: feature for feature in model.schema.features} | deciding_columns(model)
    outputs = [tensor(name, name == "points") for name in _offered_outputs(served, settings)]
    outputs[0] |= {"datatype": "FP64", "shape": [-1, len(model.classes)]}
    return {
        "name": served.version.name,
        "versions": [str(served.version.number)],
        "platform": "petserve",
        "inputs": [tensor(name, column.is_numeric) for name, column in columns.items()],
        "outputs": outputs,
        "parameters": _about(served),
    }


def _query(served: ServedModel, kind: str, options: dict[str, Any]) -> Query:
    key = kind, dumps(options), b""
    if cached := served.queries.get(key):
        return cached.query
    query = Query(served.model, parse_options(kind, options))
    if "priors" not in options:  # the other options have few values, so few are kept
        served.queries[key] = CachedQuery(query)
    return query


def _of_good_rows(name: str, results: Results) -> Output:
    if name == "probabilities":
        return results.probabilities
    if name == "points":
        assert results.points is not None
        return results.points
    if name == "decision_id":
        return results.decision_ids()
    texts = [""] * len(results)
    if name == "warnings":
        for row, warnings in results.warnings.items():
            texts[row] = "; ".join(warnings)
    elif name != "rule" or results.ruled is not None:
        labels, places = results.labels()[name]
        texts = [labels[place] or "" for place in places.tolist()]
    return texts


def output(name: str, scored: Scored) -> Output:
    """An output's values, with NaN or empty text in each bad row's place."""
    [results] = scored.results
    n_rows = len(results) + len(scored.rejects)
    if name == "rejected":
        reasons = {reject.index: reject.reason for reject in scored.rejects}
        return [reasons.get(row, "") for row in range(n_rows)]
    values = _of_good_rows(name, results)
    if not scored.rejects:
        return values
    if isinstance(values, list):
        return [text or "" for text in in_place(values, scored.rejects)]
    placed = np.full((n_rows, *values.shape[1:]), np.nan)
    placed[results.index] = values
    return placed


class Inference:
    """A request to one version: its query, and the names of the outputs that it gets.

    `strays` are its unknown fields. `query_of` takes a kind of query and its options, for a
    transport that has options of its own to add.
    """

    def __init__(
        self,
        served: ServedModel,
        settings: Settings,
        parameters: dict[str, Any],
        outputs: Sequence[str],
        strays: Iterable[str] = (),
        query_of: Callable[[str, dict[str, Any]], Query] | None = None,
    ) -> None:
        self.served = served
        self.settings = settings
        if outputs:
            self._check_outputs(outputs)
        # Only a caller that asks for a decision gets one, or needs its columns, or has it logged.
        kind = "decide" if any(name in _DECIDED for name in outputs) else "score"
        ours = {name: each for name, each in parameters.items() if not name.startswith(_TRANSPORT)}
        if isinstance(ours.get("priors"), str):
            ours["priors"] = parse_json(ours["priors"].encode())
        of_options = partial(query_of, kind) if query_of else partial(_query, served, kind)
        self.query, self._warnings = protocol_query(of_options, ours, strays)
        rejected = ["rejected"] if self.query.options.rejects else []
        self.outputs = outputs or [*_usual_outputs(settings), *rejected]

    def _check_outputs(self, names: Sequence[str]) -> None:
        offered = _offered_outputs(self.served, self.settings)
        for name in names:
            if name == "decision_id" and name not in offered:
                raise PetError("there is no output 'decision_id', since the decision log is off")
            if name not in offered:
                raise PetError(f"there is no output {quoted(name)}; there are {listed(offered)}")
        if len(names) > len(offered):
            raise PetError("name each output only once")

    def rows(self, inputs: Sequence[Input]) -> pl.DataFrame:
        n_rows = count_rows(inputs)
        check_rows(self.settings, n_rows)
        if max(n_rows, 1) * len(inputs) > (most := self.settings.max_cells):
            raise LimitError(f"the inputs have over {most:,} values; send fewer rows or columns")
        return frame_of(inputs, self.query.model.schema.names)

    def head(self, scored: Scored) -> dict[str, Any]:
        """The reply, apart from its id and its outputs."""
        version = self.served.version
        parameters = _about(self.served) | {"rows_with_warnings": len(scored.results[0].warnings)}
        if self.query.options.rejects:
            parameters["rows_rejected"] = len(scored.rejects)
        if self._warnings:
            parameters["warning"] = self._warnings[0]
        return {
            "model_name": version.name,
            "model_version": str(version.number),
            "parameters": parameters,
        }
