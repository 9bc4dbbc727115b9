"""Many plain results as JSON text, from a template. Objects would take three times as long."""

from functools import lru_cache

import numpy as np
import orjson

from pet.compiled import U, inlined, kernel
from pet.scoring.results import Results

# A template's slots are control characters, which JSON text never holds.
_NUMBER, _INDEX, _LABEL, _ORIGIN = range(4)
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
    labels: np.ndarray,
    out: np.ndarray,
) -> int:
    """Write the records, and return their size. `text` has the labels' names, between `bounds`, and
    then the template. `numbers` is a flat JSON list, and `labels` are places in `bounds`."""
    size = 0
    at = 1
    for row in range(len(index)):
        slot = 0
        for place in range(bounds[-1], len(text)):
            byte = text[U(place)]
            if byte > _LABEL:
                out[U(size)] = byte
                size += 1
            elif byte == _NUMBER:
                while numbers[U(at)] != _COMMA and numbers[U(at)] != _CLOSE_LIST:
                    out[U(size)] = numbers[U(at)]
                    size += 1
                    at += 1
                at += 1
            elif byte == _LABEL:
                label = labels[slot, row]
                slot += 1
                for letter in range(bounds[label], bounds[label + 1]):
                    out[U(size)] = text[U(letter)]
                    size += 1
            else:
                size = _write_whole(index[row], out, size)
    return size - 1


def _by_name(names: tuple[str, ...]) -> bytes:
    return b"{%b}" % b",".join(b"%b:%c" % (orjson.dumps(name), _NUMBER) for name in names)


@lru_cache(256)
def _template(
    classes: tuple[str, ...],
    is_logged: bool,
    has_points: bool,
    labels: tuple[tuple[str, tuple[str | None, ...]], ...],
    costed: tuple[str, ...],
) -> tuple[bytes, np.ndarray]:
    record = b'{"index":%c,"probabilities":%b' % (_INDEX, _by_name(classes))
    if is_logged:
        record += b',"decision_id":"%c-%c"' % (_ORIGIN, _INDEX)
    if has_points:
        record += b',"points":%c' % _NUMBER
    for key, _ in labels:
        record += b',"%b":%c' % (key.encode(), _LABEL)
    if costed:
        record += b',"expected_costs":%b' % _by_name(costed)
    names = [orjson.dumps(name) for _, own in labels for name in own]
    return b"".join([*names, record, b"},"]), np.cumsum([0, *map(len, names)])


def are_plain(results: Results) -> bool:
    """Whether they have no more than probabilities, a decision id and what a policy gives."""
    details = results.ids, results.ranks, results.evidence, results.reasons, results.leaves
    return not (results.findings or results.kept) and all(each is None for each in details)


def plain_records(results: Results, part: slice) -> bytes:
    """The text of some plain results' `records`, without brackets."""
    index = results.rows[part] if results.positions is None else results.positions[part]
    index = index.astype(np.int64)  # a copy, so that the kernel sees one type of array
    columns = [results.probabilities[part]]
    if (points := results.points) is not None:
        columns.append(points[part, None])
    costed: tuple[str, ...] = ()
    if results.costs and results.expected_costs is not None:
        columns.append(results.expected_costs[part])
        costed = tuple(results.costs.actions)
    numbers = np.concatenate(columns, axis=1)
    found = results.labels(part)
    labels = np.empty((len(found), len(index)), np.int64)
    first = 0
    for slot, (names, places) in enumerate(found.values()):
        labels[slot] = first + places
        first += len(names)
    keys = tuple((key, tuple(names)) for key, (names, _) in found.items())
    classes = results.model.classes
    text, bounds = _template(classes, bool(results.logged_as), points is not None, keys, costed)
    if results.logged_as:
        text = text.replace(bytes([_ORIGIN]), results.logged_as.encode())
    written = orjson.dumps(numbers.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)
    out = np.empty(len(numbers) * (len(text) + 2 * _MOST_DIGITS) + len(written), np.uint8)
    return out[: _fill(text, bounds, written, index, labels, out)].tobytes()
