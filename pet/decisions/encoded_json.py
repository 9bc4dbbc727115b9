"""Results as JSON text, made in pieces so that neither memory nor the GIL is held for long."""

from collections.abc import Iterable, Iterator
from itertools import chain, starmap
from typing import Any

import orjson
import pydantic_core

from pet.decisions.results import Results

RECORDS_A_PIECE = 1000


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


def _bare_records(results: Results, part: slice) -> bytes:
    """The text of `records`, from a template: their dictionaries cost as much as scoring."""
    probabilities, classes = results.probabilities[part], results.model.classes
    numbers = orjson.dumps(probabilities.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)
    numbers_in_turn = iter(numbers[1:-1].split(b","))
    keys = b",".join(dumps(name).replace(b"%", b"%%") + b":%b" for name in classes)
    template = b'{"index":%d,"probabilities":{' + keys + b"}"
    columns = [results.index_of(part).tolist(), *[numbers_in_turn] * len(classes)]
    if results.logged_as is not None:
        template += b',"decision_id":"' + results.logged_as.encode() + b'-%d"'
        columns.append(columns[0])
    if results.ranks is not None:
        template += b',"rank":%d'
        columns.append(results.ranks[part].tolist())
    return b",".join(map((template + b"}").__mod__, zip(*columns, strict=True)))


def _records(results: Results, part: slice) -> bytes:
    if results.is_bare(part):
        return _bare_records(results, part)
    return dump_items(results.records(part.start, part.stop))


def dump_items(items: list[Any]) -> bytes:
    """The items of a JSON list, without the brackets around them."""
    return dumps(items)[1:-1]


def with_commas(pieces: Iterable[bytes]) -> Iterator[bytes]:
    return (b"," * bool(place) + piece for place, piece in enumerate(pieces))


def reply_pieces(head: dict[str, Any], batches: Iterable[Results]) -> Iterator[bytes]:
    """One JSON reply that holds all the batches' results."""
    batches = iter(batches)
    first = next(batches)
    yield dumps(head | first.summary())[:-1] + b',"results":['
    yield from with_commas(starmap(_records, _parts(chain([first], batches))))
    yield b"]}"


def line_pieces(stamp: dict[str, Any], batches: Iterable[Results]) -> Iterator[bytes]:
    """JSON Lines, with `stamp` added to each result."""
    for results, part in _parts(batches):
        records = results.records(part.start, part.stop)
        yield b"".join(dumps(record | stamp) + b"\n" for record in records)
