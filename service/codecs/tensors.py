"""Tensors of the Open Inference Protocol: inputs as rows, and outputs as raw bytes."""

import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from pet.errors import PetError, quoted
from pet.tables.frames import positional_names, refuse_duplicates, series_of_values

Output = np.ndarray | list[str]

_LENGTH = struct.Struct("<I")  # before each text
_DTYPES = {"BOOL": "?", "FP16": "<f2", "FP32": "<f4", "FP64": "<f8"} | {
    f"{name}{8 * size}": f"<{code}{size}"
    for name, code in (("INT", "i"), ("UINT", "u"))
    for size in (1, 2, 4, 8)
}


class Input(NamedTuple):
    """A caller's tensor. Its data are raw bytes, an array, or a list of loose values."""

    name: str
    datatype: str
    shape: Sequence[int]
    data: Any


def _texts(raw: bytes, most: int) -> list[str | None]:
    """An empty text is missing, and is much quicker to encode as None."""
    texts: list[str | None] = []
    length_at = _LENGTH.unpack_from
    size = len(raw)
    at = 0
    for _ in range(most + 1):
        if at >= size:
            break
        start = at + 4
        at = start + length_at(raw, at)[0]
        texts.append(raw[start:at].decode() or None)
    if at > size:
        raise ValueError
    return texts


def _values(tensor: Input) -> pl.Series:
    name, datatype, shape, data = tensor
    size = math.prod(shape)
    if datatype != "BYTES" and datatype not in _DTYPES:
        raise PetError(f"input {quoted(name)}: unknown datatype {quoted(datatype)}")
    if isinstance(data, bytes):
        try:
            if datatype == "BYTES":
                values = pl.Series(name, _texts(data, size), pl.String)
            else:
                array = np.frombuffer(data, _DTYPES[datatype])
                values = pl.Series(name, array != 0 if array.dtype == bool else array.copy())
        except (ValueError, struct.error):
            raise PetError(f"input {quoted(name)}: its bytes are not {datatype}") from None
    elif isinstance(data, np.ndarray):
        values = pl.Series(name, data)
    elif isinstance(data, list):
        # Lists of other lengths are of tags, which must stay in their rows.
        width = math.prod(shape[1:])
        if data and all(isinstance(row, list) and len(row) == width for row in data):
            data = [cell for row in data for cell in row]
        values = series_of_values(name, data)
    else:
        raise PetError(f"input {quoted(name)} has no list of data")
    if len(values) != size:
        raise PetError(f"input {quoted(name)} has {len(values)} values for shape {list(shape)}")
    return values


def count_rows(tensors: Sequence[Input]) -> int:
    """The number of rows that the shapes agree on."""
    if not tensors:
        raise PetError("the request has no inputs")
    for name, _, shape, _ in tensors:
        if len(shape) not in (1, 2) or min(shape) < 0:
            raise PetError(f"input {quoted(name)}: its shape must be [rows] or [rows, 1]")
    if len({tensor.shape[0] for tensor in tensors}) > 1:
        raise PetError("the inputs have different numbers of rows")
    return tensors[0].shape[0]


def frame_of(tensors: Sequence[Input], names: list[str]) -> pl.DataFrame:
    """The rows for a model with these features."""
    refuse_duplicates([tensor.name for tensor in tensors])
    columns = []
    for tensor in tensors:
        width = math.prod(tensor.shape[1:])
        if width == 1:
            columns.append(_values(tensor))
        elif len(tensors) == 1 and width == len(names) and names == positional_names(width):
            values = _values(tensor)  # the model was fitted on an array, so has no names
            columns = [values.gather_every(width, i).alias(name) for i, name in enumerate(names)]
        else:
            raise PetError(f"input {quoted(tensor.name)}: send one tensor for each column, by name")
    return pl.DataFrame(columns)


def described(name: str, values: Output) -> dict[str, Any]:
    """An output's name, datatype and shape."""
    if isinstance(values, list):
        return {"name": name, "datatype": "BYTES", "shape": [len(values)]}
    return {"name": name, "datatype": "FP64", "shape": values.shape}


def raw_bytes(values: Output) -> bytes:
    if not isinstance(values, list):
        return values.astype("<f8", copy=False).tobytes()
    packed = {text: _LENGTH.pack(len(raw := text.encode())) + raw for text in set(values)}
    return b"".join(map(packed.__getitem__, values))
