"""Many plain results as JSON text, from a template. Objects would take three times as long."""

from functools import lru_cache

import numpy as np
import orjson

from pet.compiled import U, inlined, kernel
from pet.scoring.results import Results

# A template's slots are control characters, which JSON text never holds.
_NUMBER, _INDEX, _ACTION, _ORIGIN = range(4)
_COMMA, _CLOSE_LIST, _ZERO = b",]0"
_MOST_DIGITS = 19


@inlined
def _write_whole(whole: int, out: np.ndarray, size: int) -> int:
    end = size + 1
    rest = U(whole) // U(10)
    while rest:
        end += 1
        rest //= U(10)
    rest = U(whole)
    for at in range(end - 1, size - 1, -1):
        out[U(at)] = U(_ZERO) + rest % U(10)
        rest //= U(10)
    return end


@kernel
def _fill(
    text: bytes,
    bounds: np.ndarray,
    numbers: bytes,
    index: np.ndarray,
    chosen: np.ndarray,
    out: np.ndarray,
) -> int:
    """Write the records, and return their size. `text` has the actions, between `bounds`, and then
    the template. `numbers` is a flat JSON list."""
    size = 0
    at = 1
    for row in range(len(index)):
        for place in range(bounds[-1], len(text)):
            byte = text[U(place)]
            if byte > _ACTION:
                out[U(size)] = byte
                size += 1
            elif byte == _NUMBER:
                while numbers[U(at)] != _COMMA and numbers[U(at)] != _CLOSE_LIST:
                    out[U(size)] = numbers[U(at)]
                    size += 1
                    at += 1
                at += 1
            elif byte == _ACTION:
                for letter in range(bounds[chosen[row]], bounds[chosen[row] + 1]):
                    out[U(size)] = text[U(letter)]
                    size += 1
            else:
                size = _write_whole(index[row], out, size)
    return size - 1


def _by_name(names: tuple[str, ...]) -> bytes:
    return b"{%b}" % b",".join(b"%b:%c" % (orjson.dumps(name), _NUMBER) for name in names)


@lru_cache(256)
def _template(
    classes: tuple[str, ...], actions: tuple[str, ...], is_logged: bool
) -> tuple[bytes, np.ndarray]:
    record = b'{"index":%c,"probabilities":%b' % (_INDEX, _by_name(classes))
    if is_logged:
        record += b',"decision_id":"%c-%c"' % (_ORIGIN, _INDEX)
    if actions:
        record += b',"action":%c,"expected_costs":%b' % (_ACTION, _by_name(actions))
    names = [orjson.dumps(action) for action in actions]
    return b"".join([*names, record, b"},"]), np.cumsum([0, *map(len, names)])


def are_plain(results: Results) -> bool:
    """Whether they have no more than probabilities, a decision id and an action."""
    details = results.ids, results.ranks, results.evidence, results.reasons, results.leaves
    return not (results.findings or results.kept) and all(each is None for each in details)


def plain_records(results: Results, part: slice) -> bytes:
    """The text of some plain results' `records`, without brackets."""
    numbers = results.probabilities[part]
    index = results.rows[part] if results.positions is None else results.positions[part]
    index = chosen = index.astype(np.int64)  # a copy, so that the kernel sees one type of array
    actions: tuple[str, ...] = ()
    if results.costs and results.chosen is not None and results.expected_costs is not None:
        numbers = np.concatenate((numbers, results.expected_costs[part]), axis=1)
        actions = tuple(results.costs.actions)
        chosen = results.chosen[part].astype(np.int64)
    text, bounds = _template(results.model.classes, actions, bool(results.logged_as))
    if results.logged_as:
        text = text.replace(bytes([_ORIGIN]), results.logged_as.encode())
    written = orjson.dumps(numbers.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)
    out = np.empty(len(numbers) * (len(text) + 2 * _MOST_DIGITS) + len(written), np.uint8)
    return out[: _fill(text, bounds, written, index, chosen, out)].tobytes()
