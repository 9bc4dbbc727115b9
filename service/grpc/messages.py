"""An inference's messages: a request as a question, and its results as a reply."""

from typing import Any

import numpy as np
from open_inference.grpc.protocol import InferParameter, ModelInferRequest, ModelInferResponse

from pet.errors import PetError, quoted
from service.codecs.tensors import Input, described, raw_bytes
from service.dispatch import Question
from service.inference import Inference, output
from service.models.entry import ServedModel
from service.scoring import Scored
from service.settings import Settings

# The field of `contents` that holds each datatype's values, and that field's own type.
_CONTENTS: dict[str, tuple[str, Any]] = {
    "BOOL": ("bool_contents", np.bool_),
    "INT64": ("int64_contents", np.int64),
    "UINT64": ("uint64_contents", np.uint64),
    "FP32": ("fp32_contents", np.float32),
    "FP64": ("fp64_contents", np.float64),
    **{f"INT{bits}": ("int_contents", np.int32) for bits in (8, 16, 32)},
    **{f"UINT{bits}": ("uint_contents", np.uint32) for bits in (8, 16, 32)},
}


def _contents(tensor: ModelInferRequest.InferInputTensor) -> np.ndarray | list[str | None]:
    if tensor.datatype == "BYTES":
        try:
            return [text.decode() or None for text in tensor.contents.bytes_contents]
        except UnicodeError:
            raise PetError(f"input {quoted(tensor.name)}: its bytes are not UTF-8") from None
    if tensor.datatype not in _CONTENTS:
        datatype = quoted(tensor.datatype)
        raise PetError(f"input {quoted(tensor.name)}: contents cannot hold the datatype {datatype}")
    field, dtype = _CONTENTS[tensor.datatype]
    return np.array(getattr(tensor.contents, field), dtype)


def _inputs(request: ModelInferRequest) -> list[Input]:
    tensors = list(request.inputs)
    raws = request.raw_input_contents
    if raws and (len(raws) != len(tensors) or any(each.contents.ListFields() for each in tensors)):
        raise PetError("give raw_input_contents for every input and no contents, or only contents")
    return [
        Input(tensor.name, tensor.datatype, tensor.shape[:], data)
        for tensor, data in zip(tensors, raws or map(_contents, tensors), strict=True)
    ]


def _value(parameter: InferParameter) -> Any:
    field = parameter.WhichOneof("parameter_choice")
    return getattr(parameter, field) if field else None


def decode(served: ServedModel, settings: Settings, request: ModelInferRequest) -> Question[bytes]:
    """The reply's tensors are raw if the request's are, and otherwise typed."""
    parameters = {name: _value(each) for name, each in request.parameters.items()}
    inference = Inference(served, settings, parameters, [each.name for each in request.outputs])
    rows = inference.rows(_inputs(request))

    def encode(scored: Scored) -> bytes:
        head = inference.head(scored)
        told = head.pop("parameters")
        reply = ModelInferResponse(id=request.id, **head)
        for name, value in told.items():
            field = "string_param" if isinstance(value, str) else "int64_param"
            setattr(reply.parameters[name], field, value)
        for name in inference.outputs:
            values = output(name, scored)
            tensor = reply.outputs.add(**described(name, values))
            if request.raw_input_contents:
                reply.raw_output_contents.append(raw_bytes(values))
            elif isinstance(values, list):
                tensor.contents.bytes_contents.extend(map(str.encode, values))
            else:
                tensor.contents.fp64_contents.extend(values.ravel().tolist())
        return reply.SerializeToString()

    return Question(inference.query, rows, encode)
