"""Results as JSON text, made in pieces so that neither memory nor the GIL is held for long."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import orjson
import pydantic_core

from pet.decisions.results import Results

RECORDS_A_PIECE = 1000


def dumps(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:  # an id that is a decimal, or an integer past 64 bits
        return pydantic_core.to_json(value, inf_nan_mode="null", bytes_mode="base64", fallback=str)


def _record_pieces(results: Results) -> Iterator[list[dict[str, Any]]]:
    size = 1 if results.leaves else RECORDS_A_PIECE
    return (results.records(start, start + size) for start in range(0, len(results), size))


def list_pieces(lists: Iterable[list[Any]]) -> Iterator[bytes]:
    """The items of all the lists, without the brackets around them."""
    for place, items in enumerate(lists):
        yield b"," * bool(place) + dumps(items)[1:-1]


def reply_pieces(head: dict[str, Any], batches: Iterable[Results]) -> Iterator[bytes]:
    batches = iter(batches)
    first = next(batches)
    yield dumps(head | first.summary())[:-1] + b',"results":['
    yield from list_pieces(chain.from_iterable(map(_record_pieces, chain([first], batches))))
    yield b"]}"


def line_pieces(stamp: dict[str, Any], batches: Iterable[Results]) -> Iterator[bytes]:
    for records in chain.from_iterable(map(_record_pieces, batches)):
        yield b"".join(dumps(record | stamp) + b"\n" for record in records)
