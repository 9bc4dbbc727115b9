"""Tensors of the Open Inference Protocol, as JSON or as Triton's raw bytes."""

import math
from typing import Any

import numpy as np
import orjson
import polars as pl

from pet.errors import PetError, quoted
from pet.scoring.results import Results
from pet.tables.frames import positional_names, refuse_duplicates, series_of_values
from service.codecs.schemas import InputTensor

_DTYPES = {"BOOL": "?", "FP16": "<f2", "FP32": "<f4", "FP64": "<f8"} | {
    f"{name}{8 * size}": f"<{code}{size}"
    for name, code in (("INT", "i"), ("UINT", "u"))
    for size in (1, 2, 4, 8)
}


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
        data = tensor.data
        if not isinstance(data, list):
            raise PetError(f"input {quoted(name)} has no list of data")
        # Lists of other lengths are of tags, which must stay in their rows.
        width = math.prod(tensor.shape[1:])
        if data and all(isinstance(row, list) and len(row) == width for row in data):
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


def frame_of(tensors: list[InputTensor], names: list[str], binary: bytes) -> pl.DataFrame:
    """The rows for a model with these features. `binary` has the raw tensors, end to end."""
    refuse_duplicates([tensor.name for tensor in tensors])
    if len({tensor.shape[0] for tensor in tensors}) > 1:
        raise PetError("the inputs have different numbers of rows")
    columns = []
    at = 0
    for tensor in tensors:
        size = (tensor.parameters or {}).get("binary_data_size")
        raw = None
        if size is not None:
            if type(size) is not int or not 0 <= size <= len(binary) - at:
                raise PetError(f"input {quoted(tensor.name)}: binary_data_size is past the body")
            raw = binary[at : at + size]
            at += size
        width = math.prod(tensor.shape[1:])
        if width == 1:
            columns.append(_values(tensor, raw))
        elif len(tensors) == 1 and width == len(names) and names == positional_names(width):
            values = _values(tensor, raw)  # the model was fitted on an array, so has no names
            columns = [values.gather_every(width, i).alias(name) for i, name in enumerate(names)]
        else:
            raise PetError(f"input {quoted(tensor.name)}: send one tensor for each column, by name")
    if at != len(binary):
        raise PetError("the body has bytes that no input accounts for")
    return pl.DataFrame(columns)


def output_tensor(name: str, results: Results, is_binary: Any) -> tuple[dict[str, Any], bytes]:
    """An output, and the bytes that follow the JSON for it."""
    if name == "probabilities":
        values = results.probabilities
        tensor: dict[str, Any] = {"name": name, "datatype": "FP64", "shape": values.shape}
        if not is_binary:
            text = orjson.dumps(values.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)
            return tensor | {"data": orjson.Fragment(text)}, b""
        raw = values.astype("<f8").tobytes()
    else:
        if name == "decision_id":
            texts = results.decision_ids()
        else:
            texts = ["; ".join(results.warnings.get(row, ())) for row in range(len(results))]
        tensor = {"name": name, "datatype": "BYTES", "shape": [len(texts)]}
        if not is_binary:
            return tensor | {"data": texts}, b""
        raw = b"".join(len(text).to_bytes(4, "little") + text for text in map(str.encode, texts))
    return tensor | {"parameters": {"binary_data_size": len(raw)}}, raw
