"""Results as JSON text, made in pieces so that neither memory nor the GIL is held for long."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, starmap
from typing import Any

import orjson
import pydantic_core

from pet.scoring.record_text import bare_records
from pet.scoring.results import Results

RECORDS_A_PIECE = 1000
FEW_WARNINGS = 30  # in a piece; up to here, the records between them still come from the template


def dumps(value: Any) -> bytes:
    """A value as JSON text."""
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:  # an id that is a decimal, or an integer past 64 bits
        return pydantic_core.to_json(value, inf_nan_mode="null", bytes_mode="base64", fallback=str)


def _parts(batches: Iterable[Results]) -> Iterator[tuple[Results, slice]]:
    for results in batches:
        size = 1 if results.leaves else RECORDS_A_PIECE
        yield from ((results, slice(at, at + size)) for at in range(0, len(results), size))


def _records(results: Results, part: slice) -> bytes:
    if results.has_details:
        return dump_items(results.records(part.start, part.stop))
    if not results.findings:
        return bare_records(results, part)
    places = range(len(results))[part]
    if len(warned := sorted(results.warnings.keys() & places)) > FEW_WARNINGS:
        return dump_items(results.records(part.start, part.stop))
    pieces = []
    start = places.start
    for place in [*warned, places.stop]:
        if start < place:
            pieces.append(bare_records(results, slice(start, place)))
        if place < places.stop:
            pieces.append(dump_items(results.records(place, start := place + 1)))
    return b",".join(pieces)


def dump_items(items: list[Any]) -> bytes:
    """The items of a JSON list, without the brackets around them."""
    return dumps(items)[1:-1]


def with_commas(pieces: Iterable[bytes]) -> Iterator[bytes]:
    return (b"," * bool(place) + piece for place, piece in enumerate(pieces))


def reply_opening(head: dict[str, Any], results: Results) -> bytes:
    """A JSON reply up to its first result."""
    return dumps(head | results.summary())[:-1] + b',"results":['


def reply_pieces(head: dict[str, Any], batches: Iterable[Results]) -> Iterator[bytes]:
    """One JSON reply that holds all the batches' results."""
    batches = iter(batches)
    yield reply_opening(head, first := next(batches))
    yield from with_commas(starmap(_records, _parts(chain([first], batches))))
    yield b"]}"


def whole_reply(opening: bytes, batches: Sequence[Results]) -> bytes:
    """The same at once."""
    if len(batches) == 1 == len(batches[0].probabilities):
        return b"%b%b]}" % (opening, _records(batches[0], slice(0, 1)))
    return b"".join([opening, *with_commas(starmap(_records, _parts(batches))), b"]}"])


def line_pieces(stamp: dict[str, Any], batches: Iterable[Results]) -> Iterator[bytes]:
    """JSON Lines, with `stamp` added to each result."""
    for results, part in _parts(batches):
        records = results.records(part.start, part.stop)
        yield b"".join(dumps(record | stamp) + b"\n" for record in records)
