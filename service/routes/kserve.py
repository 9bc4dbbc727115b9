"""The Open Inference Protocol over REST, with Triton's binary tensors."""

from functools import partial

import orjson
from fastapi import FastAPI, Request, Response

from pet.errors import PetError, quoted
from pet.scoring.encoded_json import dumps
from pet.validation import validated
from service.codecs import schemas
from service.codecs.json_bodies import parse_object
from service.codecs.tensors import Input, Output, described, raw_bytes
from service.dispatch import Question
from service.http.frontend import Call, Frontend, JsonResponse, json_response
from service.inference import READY_RIGHTS, SERVER, Inference, model_metadata, output
from service.routes.documentation import takes
from service.scoring import Scored

HEADER_LENGTH = b"inference-header-content-length"
MODEL_PATHS = {"v2": "/v2/models/{ref}", "v2_version": "/v2/models/{ref}/versions/{version}"}
_FIELDS = {*schemas.InferRequest.model_fields, "model_name", "model_version"}  # as KServe sends


def _inputs(tensors: list[schemas.InputTensor], binary: bytes) -> list[Input]:
    """`binary` has the raw tensors, end to end."""
    inputs = []
    at = 0
    for tensor in tensors:
        data = tensor.data
        if (size := (tensor.parameters or {}).get("binary_data_size")) is not None:
            if type(size) is not int or not 0 <= size <= len(binary) - at:
                raise PetError(f"input {quoted(tensor.name)}: binary_data_size is past the body")
            data = binary[at : at + size]
            at += size
        inputs.append(Input(tensor.name, tensor.datatype, tensor.shape, data))
    if at != len(binary):
        raise PetError("the body has bytes that no input accounts for")
    return inputs


def _json_data(values: Output) -> list[str] | orjson.Fragment:
    if isinstance(values, list):
        return values
    return orjson.Fragment(orjson.dumps(values.ravel(), option=orjson.OPT_SERIALIZE_NUMPY))


def decode(call: Call) -> Question[Response]:
    length = call.headers.get(HEADER_LENGTH, b"%d" % len(call.body))
    if not (length.isdigit() and len(length) < 16 and int(length) <= len(call.body)):
        raise PetError("Inference-Header-Content-Length must be a length within the body")
    fields = parse_object(call.body[: int(length)], call.settings)
    request = validated(schemas.InferRequest, fields, "field")
    parameters = request.parameters or {}
    wanted = request.outputs or []
    inference = Inference(
        call.served,
        call.settings,
        parameters,
        [each.name for each in wanted],
        fields.keys() - _FIELDS,
        call.query if call.query_string else None,
    )
    rows = inference.rows(_inputs(request.inputs, call.body[int(length) :]))

    def encode(scored: Scored) -> Response:
        by_default = parameters.get("binary_data_output")
        asked = {each.name: each.parameters or {} for each in wanted}
        tensors = []
        raws = []
        for name in inference.outputs:
            values = output(name, scored)
            tensor = described(name, values)
            if asked.get(name, {}).get("binary_data", by_default):
                raws.append(raw_bytes(values))
                tensor["parameters"] = {"binary_data_size": len(raws[-1])}
            else:
                tensor["data"] = _json_data(values)
            tensors.append(tensor)
        echoed = {} if request.id is None else {"id": request.id}
        head = dumps(inference.head(scored) | echoed | {"outputs": tensors})
        if not raws:
            return JsonResponse(head)
        headers = {HEADER_LENGTH.decode(): str(len(head))}
        return Response(b"".join([head, *raws]), 200, headers, "application/octet-stream")

    return Question(inference.query, rows, encode)


def add_routes(app: FastAPI, frontend: Frontend) -> None:
    get = partial(app.get, tags=["v2"])

    @get("/v2/", include_in_schema=False)
    @get("/v2", response_model=schemas.ServerMetadata)
    async def v2_server() -> Response:
        return json_response(SERVER)

    async def metadata(request: Request) -> Response:
        served = (await frontend.described(request)).served
        return json_response(model_metadata(served, frontend.dispatcher.settings))

    async def ready(request: Request) -> Response:
        entry = await frontend.described(request, READY_RIGHTS)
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
