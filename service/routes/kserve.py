"""The Open Inference Protocol (v2, REST), with Triton's binary tensors."""

from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response

import pet
from pet.errors import PetError
from pet.json_text import parse_json
from pet.scoring.encoded_json import dumps
from pet.validation import validated
from service.codecs import schemas
from service.codecs.json_bodies import parse_object
from service.codecs.tensors import frame_of, output_tensor
from service.dispatch import Question
from service.http.frontend import Call, Frontend, JsonResponse, json_response
from service.limits import check_rows
from service.models.entry import ServedModel
from service.routes.documentation import takes
from service.scoring import Scored

HEADER_LENGTH = b"inference-header-content-length"
MODEL_PATHS = {"v2": "/v2/models/{ref}", "v2_version": "/v2/models/{ref}/versions/{version}"}
# Parameters of the protocol and its clients, as against options for the model.
_TRANSPORT = ("binary_data_output", "content_type", "headers", "priority", "timeout", "sequence_")
_FIELDS = {*schemas.InferRequest.model_fields, "model_name", "model_version"}  # as KServe sends


def _output_names(is_logged: object) -> list[Any]:
    return ["probabilities", "warnings", "decision_id"][: 3 if is_logged else 2]


def _metadata(served: ServedModel, is_logged: object) -> dict[str, Any]:
    model = served.model
    inputs = [
        {"name": f.name, "datatype": "FP64" if f.is_numeric else "BYTES", "shape": [-1]}
        for f in model.schema.features
    ]
    outputs = [{"name": n, "datatype": "BYTES", "shape": [-1]} for n in _output_names(is_logged)]
    outputs[0] |= {"datatype": "FP64", "shape": [-1, len(model.classes)]}
    return {
        "name": served.version.name,
        "versions": [str(served.version.number)],
        "platform": "petserve",
        "inputs": inputs,
        "outputs": outputs,
        "parameters": _parameters(served),
    }


def _parameters(served: ServedModel) -> dict[str, Any]:
    """A reply's parameters. The protocol allows only scalars, so the classes are JSON text."""
    return {"classes": dumps(served.model.classes).decode(), "checksum": served.model.checksum}


def decode(call: Call) -> Question[Response]:
    length = call.headers.get(HEADER_LENGTH, b"%d" % len(call.body))
    if not (length.isdigit() and len(length) < 16 and int(length) <= len(call.body)):
        raise PetError("Inference-Header-Content-Length must be a length within the body")
    fields = parse_object(call.body[: int(length)], call.settings)
    request = validated(schemas.InferRequest, fields, "field")
    offered = _output_names(call.settings.decision_log)
    wanted = request.outputs or [schemas.RequestedOutput(name=name) for name in offered]
    if any(output.name not in offered for output in wanted):
        raise PetError("there is no output 'decision_id', since the decision log is off")
    parameters = request.parameters or {}
    ours = {name: value for name, value in parameters.items() if not name.startswith(_TRANSPORT)}
    if isinstance(ours.get("priors"), str):
        ours["priors"] = parse_json(ours["priors"].encode())
    query, warnings = call.protocol_query(ours, fields.keys() - _FIELDS)
    check_rows(call.settings, request.inputs[0].shape[0])
    rows = frame_of(request.inputs, query.model.schema.names, call.body[int(length) :])

    def encode(scored: Scored) -> Response:
        [results] = scored.results
        by_default = parameters.get("binary_data_output")
        outputs = [
            output_tensor(
                each.name, results, (each.parameters or {}).get("binary_data", by_default)
            )
            for each in wanted
        ]
        version = call.served.version
        reply: dict[str, Any] = {"model_name": version.name, "model_version": str(version.number)}
        if request.id is not None:
            reply["id"] = request.id
        reply["parameters"] = _parameters(call.served) | {
            "rows_with_warnings": len(results.warnings)
        }
        if warnings:
            reply["parameters"]["warning"] = warnings[0]
        tensors, raws = zip(*outputs, strict=True)
        head = dumps(reply | {"outputs": tensors})
        if all("data" in tensor for tensor in tensors):
            return JsonResponse(head)
        headers = {HEADER_LENGTH.decode(): str(len(head))}
        return Response(b"".join([head, *raws]), 200, headers, "application/octet-stream")

    return Question(query, rows, encode)


def add_routes(app: FastAPI, frontend: Frontend) -> None:
    get = partial(app.get, tags=["v2"])

    @get("/v2/", include_in_schema=False)
    @get("/v2", response_model=schemas.ServerMetadata)
    async def v2_server() -> Response:
        about = {"name": "petserve", "version": pet.__version__}
        return json_response(about | {"extensions": ["binary_tensor_data"]})

    async def metadata(request: Request) -> Response:
        served = (await frontend.described(request)).served
        return json_response(_metadata(served, frontend.dispatcher.recording))

    async def ready(request: Request) -> Response:
        entry = await frontend.described(request, ("score", "describe"))
        return json_response({"name": entry.ref.name, "ready": True})

    async def infer(request: Request) -> Response:
        return await frontend.score(request, decode, typed=False)

    for name, path in MODEL_PATHS.items():
        get(path, name=f"{name}_metadata", response_model=schemas.TensorMetadata)(metadata)
        get(f"{path}/ready", name=f"{name}_model_ready", response_model=schemas.ModelReady)(ready)
        app.post(
            f"{path}/infer",
            name=f"{name}_infer",
            tags=["v2"],
            response_model=schemas.InferReply,
            responses={200: {"content": {"application/octet-stream": {}}}},
            openapi_extra=takes(schemas.InferRequest, tables=False),
        )(infer)
