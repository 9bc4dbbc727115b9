"""The Open Inference Protocol (v2, REST), with Triton's binary tensors."""

import math
from functools import partial
from typing import Any

import numpy as np
import orjson
import polars as pl
from fastapi import FastAPI, Request, Response

import pet
from pet.errors import PetError, quoted
from pet.scoring.encoded_json import dumps
from pet.scoring.results import Results
from pet.sources.text import parse_json
from pet.tables.frames import positional_names, refuse_duplicates, series_of_values
from pet.validation import validated
from service.dispatch import Call, Decoded, Dispatcher, Scored
from service.http.json_bodies import json_response, parse_object
from service.http.media_types import JSON
from service.limits import check_rows
from service.models.entry import ServedModel
from service.routes import schemas
from service.routes.documentation import takes
from service.routes.ignored_keys import sift
from service.routes.schemas import InferRequest, InputTensor, RequestedOutput

HEADER_LENGTH = b"inference-header-content-length"
MODEL_PATHS = {"v2": "/v2/models/{ref}", "v2_version": "/v2/models/{ref}/versions/{version}"}
_DTYPES = {"BOOL": "?", "FP16": "<f2", "FP32": "<f4", "FP64": "<f8"} | {
    f"{name}{8 * size}": f"<{code}{size}"
    for name, code in (("INT", "i"), ("UINT", "u"))
    for size in (1, 2, 4, 8)
}
# Parameters of the protocol and its clients, as against options for the model.
_TRANSPORT = ("binary_data_output", "content_type", "headers", "priority", "timeout", "sequence_")
_FIELDS = {*InferRequest.model_fields, "model_name", "model_version"}  # KServe's client adds two


def _metadata(served: ServedModel, is_logged: bool) -> dict[str, Any]:
    model = served.model
    inputs = [
        {"name": f.name, "datatype": "FP64" if f.kind == "numeric" else "BYTES", "shape": [-1]}
        for f in model.schema.features
    ]
    outputs = [
        {"name": "probabilities", "datatype": "FP64", "shape": [-1, len(model.classes)]},
        {"name": "warnings", "datatype": "BYTES", "shape": [-1]},
    ]
    outputs += [{"name": "decision_id", "datatype": "BYTES", "shape": [-1]}] * is_logged
    versions = [str(served.version.number)]
    head = {"name": served.version.name, "versions": versions, "platform": "petserve"}
    return head | {"inputs": inputs, "outputs": outputs, "parameters": _parameters(served)}


def _parameters(served: ServedModel) -> dict[str, str]:
    """A reply's parameters. The protocol allows only scalars, so the classes are JSON text."""
    return {"classes": dumps(served.model.classes).decode(), "checksum": served.model.checksum}


def _texts(raw: bytes, most: int) -> list[str]:
    texts: list[str] = []
    at = 0
    while at < len(raw) and len(texts) <= most:
        end = at + 4 + int.from_bytes(raw[at : at + 4], "little")
        if end > len(raw):
            raise ValueError
        texts.append(raw[at + 4 : end].decode())
        at = end
    return texts


def _values(tensor: InputTensor, raw: bytes | None) -> pl.Series:
    size = math.prod(tensor.shape)
    name = tensor.name
    if tensor.datatype not in (*_DTYPES, "BYTES"):
        raise PetError(f"input {quoted(name)}: unknown datatype {quoted(tensor.datatype)}")
    if raw is None:
        if not isinstance(data := tensor.data, list):
            raise PetError(f"input {quoted(name)} has no list of data")
        if data and all(isinstance(row, list) for row in data):
            data = [cell for row in data for cell in row]
        values = series_of_values(name, data)
    else:
        try:
            if tensor.datatype == "BYTES":
                values = pl.Series(name, _texts(raw, size), pl.String)
            else:
                array = np.frombuffer(raw, _DTYPES[tensor.datatype])
                values = pl.Series(name, array != 0 if array.dtype == bool else array.copy())
        except ValueError:
            raise PetError(f"input {quoted(name)}: its bytes are not {tensor.datatype}") from None
    if len(values) != size:
        raise PetError(f"input {quoted(name)} has {len(values)} values for shape {tensor.shape}")
    return values


def _frame(call: Call, tensors: list[InputTensor], at: int) -> pl.DataFrame:
    refuse_duplicates([tensor.name for tensor in tensors])
    if len({tensor.shape[0] for tensor in tensors}) > 1:
        raise PetError("the inputs have different numbers of rows")
    check_rows(call.settings, tensors[0].shape[0])
    columns = []
    names = call.served.model.schema.names
    for tensor in tensors:
        size = (tensor.parameters or {}).get("binary_data_size")
        raw = None
        if size is not None:
            if type(size) is not int or not 0 <= size <= len(call.body) - at:
                raise PetError(f"input {quoted(tensor.name)}: binary_data_size is past the body")
            raw = call.body[at : at + size]
            at = at + size
        width = math.prod(tensor.shape[1:])
        if width == 1:
            columns.append(_values(tensor, raw))
        elif len(tensors) == 1 and width == len(names) and names == positional_names(width):
            values = _values(tensor, raw)  # the model was fitted on an array, so has no names
            columns = [values.gather_every(width, i).alias(name) for i, name in enumerate(names)]
        else:
            raise PetError(f"input {quoted(tensor.name)}: send one tensor for each column, by name")
    if at != len(call.body):
        raise PetError("the body has bytes that no input accounts for")
    return pl.DataFrame(columns)


def _output(name: str, results: Results, binary: bool) -> tuple[dict[str, Any], bytes]:
    if name == "probabilities":
        values = results.probabilities
        tensor = {"name": name, "datatype": "FP64", "shape": list(values.shape)}
        raw = values.astype("<f8").tobytes() if binary else b""
        data: Any = orjson.Fragment(
            b"" if binary else orjson.dumps(values.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)
        )
    else:
        if name == "decision_id":
            data = results.decision_ids()
        else:
            data = ["; ".join(results.warnings.get(row, ())) for row in range(len(results))]
        tensor = {"name": name, "datatype": "BYTES", "shape": [len(data)]}
        texts = map(str.encode, data if binary else ())
        raw = b"".join(len(text).to_bytes(4, "little") + text for text in texts)
    form = {"parameters": {"binary_data_size": len(raw)}} if binary else {"data": data}
    return tensor | form, raw


def decode(call: Call) -> Decoded:
    given = call.headers.get(HEADER_LENGTH, b"%d" % len(call.body))
    if not (given.isdigit() and len(given) < 16 and int(given) <= len(call.body)):
        raise PetError("Inference-Header-Content-Length must be a length within the body")
    fields = parse_object(call.body[: int(given)], call.settings)
    request = validated(InferRequest, fields, "field")
    wanted = {output.name for output in request.outputs or ()}
    if "decision_id" in wanted and not call.settings.decision_log:
        raise PetError("there is no output 'decision_id', since the decision log is off")
    parameters = request.parameters or {}
    ours = {name: value for name, value in parameters.items() if not name.startswith(_TRANSPORT)}
    options, ignored = sift(ours, fields.keys() - _FIELDS)
    if isinstance(options.get("priors"), str):
        options["priors"] = parse_json(options["priors"].encode())
    query = call.probabilities_query(options)
    return Decoded(
        query, _frame(call, request.inputs, int(given)), partial(encode, request, ignored)
    )


def encode(request: InferRequest, ignored: list[str], call: Call, scored: Scored) -> Response:
    [results] = scored.results
    parameters = request.parameters or {}
    outputs = []
    everything = [RequestedOutput(name="probabilities"), RequestedOutput(name="warnings")]
    if results.logged_as:
        everything.append(RequestedOutput(name="decision_id"))
    for output in request.outputs or everything:
        binary = (output.parameters or {}).get("binary_data", parameters.get("binary_data_output"))
        outputs.append(_output(output.name, results, bool(binary)))
    version = call.served.version
    reply = {
        "model_name": version.name,
        "model_version": str(version.number),
        **({} if request.id is None else {"id": request.id}),
        "parameters": _parameters(call.served)
        | {"rows_with_warnings": len(results.warnings)}
        | ({"warning": ignored[0]} if ignored else {}),
        "outputs": [tensor for tensor, _ in outputs],
    }
    head = dumps(reply)
    if all("data" in tensor for tensor, _ in outputs):
        return Response(head, media_type=JSON)
    body = b"".join([head, *(raw for _, raw in outputs)])
    length = str(len(head))
    return Response(body, 200, {HEADER_LENGTH.decode(): length}, "application/octet-stream")


def add_routes(app: FastAPI, dispatcher: Dispatcher) -> None:
    get = partial(app.get, tags=["v2"])

    @get("/v2/", include_in_schema=False)
    @get("/v2", response_model=schemas.ServerMetadata)
    async def v2_server() -> Response:
        about = {"name": "petserve", "version": pet.__version__}
        return json_response(about | {"extensions": ["binary_tensor_data"]})

    async def metadata(request: Request) -> Response:
        served = (await dispatcher.choose(request)).served
        return json_response(_metadata(served, dispatcher.recording is not None))

    async def ready(request: Request) -> Response:
        return json_response({"name": (await dispatcher.choose(request)).ref.name, "ready": True})

    async def infer(request: Request) -> Response:
        return await dispatcher.handle(request, decode, typed=False)

    for name, path in MODEL_PATHS.items():
        get(path, name=f"{name}_metadata", response_model=schemas.TensorMetadata)(metadata)
        get(f"{path}/ready", name=f"{name}_model_ready", response_model=schemas.ModelReady)(ready)
        app.post(
            f"{path}/infer",
            name=f"{name}_infer",
            tags=["v2"],
            response_model=schemas.InferReply,
            responses={200: {"content": {"application/octet-stream": {}}}},
            openapi_extra=takes(InferRequest, tables=False),
        )(infer)
