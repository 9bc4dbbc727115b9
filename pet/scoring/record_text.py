"""Results without details as JSON text, from a template: their dictionaries would cost as much as
scoring them."""

from functools import lru_cache

import numpy as np
import orjson

from pet.compiled import U, inlined, kernel
from pet.scoring.arrays import ResultArrays

# A template's slots are control characters, which JSON text never holds.
_NUMBER, _INDEX, _RANK, _ACTION, _ORIGIN = range(5)
_ORIGIN_SLOT = bytes([_ORIGIN])
_COMMA, _CLOSE_LIST, _ZERO = b",]0"
_MOST_DIGITS = 19
_NONE = np.empty(0, np.int64)


@inlined
def _copy(text: bytes, start: int, end: int, out: np.ndarray, size: int) -> int:
    for i in range(end - start):
        out[U(size + i)] = text[U(start + i)]
    return size + end - start


@inlined
def _write_whole(whole: int, out: np.ndarray, size: int) -> int:
    end = size + 1
    rest = U(whole) // U(10)
    while rest:
        end = end + 1
        rest = rest // U(10)
    rest = U(whole)
    for at in range(end - 1, size - 1, -1):
        out[U(at)] = U(_ZERO) + rest % U(10)
        rest = rest // U(10)
    return end


@kernel
def _fill(
    text: bytes, bounds: np.ndarray, numbers: bytes, n_rows: int, index: np.ndarray, first: int,
    ranks: np.ndarray, chosen: np.ndarray, out: np.ndarray,
) -> int:  # fmt: skip
    """Write the records, and return their size. `text` has the actions, between `bounds`, and then
    the template. `numbers` is a flat JSON list. Without an `index`, the rows count from `first`."""
    size = 0
    at = 1
    for row in range(n_rows):
        for place in range(bounds[-1], len(text)):
            byte = text[U(place)]
            if byte > _ACTION:
                out[U(size)] = byte
                size = size + 1
            elif byte == _NUMBER:
                while numbers[U(at)] != _COMMA and numbers[U(at)] != _CLOSE_LIST:
                    out[U(size)] = numbers[U(at)]
                    size = size + 1
                    at = at + 1
                at += 1
            elif byte == _ACTION:
                size = _copy(text, bounds[chosen[row]], bounds[chosen[row] + 1], out, size)
            elif byte == _RANK:
                size = _write_whole(ranks[row], out, size)
            else:
                size = _write_whole(index[row] if len(index) else first + row, out, size)
    return size - 1


def _by_name(names: tuple[str, ...]) -> bytes:
    return b"{%b}" % b",".join(b"%b:%c" % (orjson.dumps(name), _NUMBER) for name in names)


@lru_cache(256)
def _template(
    classes: tuple[str, ...], actions: tuple[str, ...], is_logged: bool, is_ranked: bool
) -> tuple[bytes, np.ndarray]:
    record = b'{"index":%c,"probabilities":%b' % (_INDEX, _by_name(classes))
    if is_logged:
        record += b',"decision_id":"%c-%c"' % (_ORIGIN, _INDEX)
    if is_ranked:
        record += b',"rank":%c' % _RANK
    if actions:
        record += b',"action":%c,"expected_costs":%b' % (_ACTION, _by_name(actions))
    names = [orjson.dumps(action) for action in actions]
    return b"".join([*names, record, b"},"]), np.cumsum([0, *map(len, names)])


def bare_records(results: ResultArrays, part: slice) -> bytes:
    """The text of `records`, without brackets, for some results without details or warnings."""
    numbers = results.probabilities[part]
    origin = results.logged_as
    actions: tuple[str, ...] = ()
    index = ranks = chosen = _NONE
    if results.costs and results.chosen is not None and results.expected_costs is not None:
        numbers = np.concatenate((numbers, results.expected_costs[part]), axis=1)
        actions = tuple(results.costs.actions)
        chosen = _wholes(results.chosen[part])
    if results.ranks is not None:
        ranks = _wholes(results.ranks[part])
    if results.listed is not None or results.positions is not None:
        index = _wholes(results.index_of(part))
    text, bounds = _template(results.model.classes, actions, origin is not None, ranks is not _NONE)
    if origin is not None:
        text = text.replace(_ORIGIN_SLOT, origin.encode())
    written = orjson.dumps(numbers.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)
    out = np.empty(len(numbers) * (len(text) + 3 * _MOST_DIGITS) + len(written), np.uint8)
    size = _fill(text, bounds, written, len(numbers), index, part.start, ranks, chosen, out)
    return out[:size].tobytes()


def _wholes(values: np.ndarray) -> np.ndarray:
    return values.astype(np.int64)  # a copy, so that the kernel sees one type of array
