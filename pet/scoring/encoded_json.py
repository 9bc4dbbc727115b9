"""Results as JSON text, made in pieces so that neither memory nor the GIL is held for long."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, starmap
from typing import Any

import msgspec
import orjson
import pydantic_core

from pet.scoring.plain_records import are_plain, plain_records
from pet.scoring.results import ALL, Results

RECORDS_A_PIECE = 1000
_ENCODER = msgspec.json.Encoder()


def dumps(value: Any) -> bytes:
    """A value as JSON text."""
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:  # an id that is a decimal, or an integer past 64 bits
        return pydantic_core.to_json(value, inf_nan_mode="null", bytes_mode="base64", fallback=str)


def dump_items(items: list[Any]) -> bytes:
    """The items of a JSON list, without the brackets around them."""
    return dumps(items)[1:-1]


def with_commas(pieces: Iterable[bytes]) -> Iterator[bytes]:
    return (b"," + piece if place else piece for place, piece in enumerate(pieces))


@lru_cache(256)
def _struct(keys: tuple[str, ...]) -> Callable[..., Any]:
    """What makes a JSON object from its values. Dictionaries would cost as much as scoring."""
    names = {f"field_{place}": key for place, key in enumerate(keys)}
    try:
        return msgspec.defstruct("Record", names, rename=names, gc=False)
    except ValueError:  # a struct's keys cannot hold what JSON escapes
        return lambda *values: dict(zip(keys, values, strict=True))


def _structs(keys: tuple[str, ...], columns: Iterable[Iterable[Any]]) -> Iterator[Any]:
    return map(_struct(keys), *columns)


def _records(results: Results, part: slice, stamp: dict[str, Any]) -> list[Any]:
    fields = results.fields(part, _structs)
    for name in "id", "kept", "group":  # the caller's own values, of any type
        if name in fields:
            fields[name] = [msgspec.Raw(dumps(value)) for value in fields[name]]
    if results.findings:
        places = range(len(results))[part]
        fields["warnings"] = [results.warnings.get(place, msgspec.UNSET) for place in places]
    for name in stamp:
        fields[name] = [stamp[name]] * len(fields["index"])
    return list(map(_struct(tuple(fields)), *fields.values()))


def _pieces(batches: Iterable[Results]) -> Iterator[tuple[Results, slice]]:
    for results in batches:
        size = 1 if results.leaves else RECORDS_A_PIECE
        for start in range(0, len(results), size):
            yield results, slice(start, start + size)


def _text(results: Results, part: slice) -> bytes:
    if are_plain(results):
        return plain_records(results, part)
    return _ENCODER.encode(_records(results, part, {}))[1:-1]


def _items(batches: Iterable[Results]) -> Iterator[bytes]:
    return with_commas(starmap(_text, _pieces(batches)))


def reply_opening(head: dict[str, Any], results: Results) -> bytes:
    """A JSON reply up to its first result."""
    return dumps(head | results.summary())[:-1] + b',"results":['


def reply_pieces(head: dict[str, Any], batches: Iterable[Results]) -> Iterator[bytes]:
    """One JSON reply that holds all the batches' results."""
    batches = iter(batches)
    first = next(batches)
    yield reply_opening(head, first)
    yield from _items(chain([first], batches))
    yield b"]}"


def whole_reply(opening: bytes, batches: Sequence[Results]) -> bytes:
    """The same at once."""
    if len(batches) == 1 == len(batches[0].probabilities):
        return b"%b%b]}" % (opening, _ENCODER.encode(_records(batches[0], ALL, {})[0]))
    return b"".join([opening, *_items(batches), b"]}"])


def line_pieces(stamp: dict[str, Any], batches: Iterable[Results]) -> Iterator[bytes]:
    """JSON Lines, with `stamp` added to each result."""
    return (_ENCODER.encode_lines(_records(*piece, stamp)) for piece in _pieces(batches))
