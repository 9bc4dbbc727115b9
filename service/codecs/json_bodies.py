"""JSON bodies, parsed within limits.

The parser holds the GIL, so a long list of rows is parsed in slices, between which other requests
get their turn.
"""

import re
from itertools import islice
from typing import Any

from pet.errors import LimitError, PetError, RowError
from pet.json_text import parse_json
from service.codecs.json_reader import JsonReader, JsonRows
from service.limits import check_rows
from service.settings import Settings

SLICE = 2**18
# The bounds of a usual body. A column that needs the parser holds the GIL, so it must not be long.
MOST_BYTES = 2**24
MOST_OPTION_BYTES = 2**13
_ROWS = re.compile(rb'"rows"[ \t\r\n]*:[ \t\r\n]*\[[ \t\r\n]*(?=\{)')
_LIST = re.compile(rb'"(rows|dataframe_records|instances|inputs|data)"\s*:\s*\[(?=\s*([{[]))')
_BOUNDARY = {b"{": re.compile(rb"\}\s*,(?=\s*\{)"), b"[": re.compile(rb"\]\s*,(?=\s*\[)")}


def _count(body: bytes, *marks: bytes) -> int:
    starts = range(0, len(body), 8 * SLICE)
    return sum(body.count(mark, at, at + 8 * SLICE) for at in starts for mark in marks)


def _parsed(text: bytes) -> Any:
    try:
        return parse_json(text)
    except PetError:
        return None


def _in_slices(body: bytes, settings: Settings) -> Any:
    """The document, with its list of rows parsed a slice at a time; None if it has no such list.

    A cut inside a text or a row leaves a slice that is not JSON, so one that parses has whole rows.
    """
    if not (found := _LIST.search(body, 0, SLICE)):
        return None
    key = found[1].decode()
    at = found.end()
    head = body[:at]
    is_split = key == "data"

    def the_list(document: Any) -> Any:
        holder = document.get("dataframe_split") if is_split else document
        return holder.get(key) if isinstance(holder, dict) else None

    probe = _parsed(head + (b'"probe"]}}' if is_split else b'"probe"]}'))
    if not isinstance(probe, dict) or the_list(probe) != ["probe"]:
        return None
    rows: list[Any] = []
    while True:
        for cut in islice(_BOUNDARY[found[2]].finditer(body, at + SLICE), 20):
            if part := _parsed(b"[" + body[at : cut.end() - 1] + b"]"):
                rows += part
                at = cut.end()
                check_rows(settings, len(rows))
                break
        else:
            break
    document = _parsed(head + body[at:])
    if document is not None:
        the_list(document)[:0] = rows
    return document


def _check_depth(document: Any, most: int) -> None:
    level = [document]
    for _ in range(most):
        cells = (c for each in level for c in (each.values() if type(each) is dict else each))
        level = [cell for cell in cells if type(cell) in (dict, list)]
        if not level:
            return
    raise PetError(f"the JSON is nested over {most} levels deep")


def parse_object(body: bytes, settings: Settings) -> dict[str, Any]:
    body = body.removeprefix(b"\xef\xbb\xbf")
    is_long = len(body) > 4 * SLICE
    containers = _count(body, b"{", b"[")
    if is_long and containers > 2 * settings.max_rows + SLICE:
        check_rows(settings, containers)
    if len(body) > 2 * settings.max_cells and _count(body, b",") > settings.max_cells:
        raise LimitError(f"the body has over {settings.max_cells:,} values; send fewer rows")
    document = (is_long and _in_slices(body, settings)) or parse_json(body)
    if not isinstance(document, dict):
        raise PetError('the body must be a JSON object, as in {"rows": [{"column": 1}]}')
    if containers > settings.max_depth:
        rows = document.get("rows")
        side_by_side = list(map(type, rows)).count(dict) if isinstance(rows, list) else 0
        if containers - side_by_side >= settings.max_depth:
            _check_depth(document, settings.max_depth)
    return document


def checked_rows(rows: object, rejects: bool, name: str = "rows") -> list[dict[str, object]]:
    """Under `rejects`, what is no object becomes a row that lacks every column."""
    if not isinstance(rows, list):
        raise PetError(f'the body needs {name!r}, a list such as [{{"column": 1}}]')
    if rows and set(map(type, rows)) != {dict}:
        if rejects:
            return [row if isinstance(row, dict) else {} for row in rows]
        place = next(place for place, row in enumerate(rows) if not isinstance(row, dict))
        raise RowError(place, "", "a row must be an object of column names and values")
    return rows


def split_body(
    body: bytes, reader: JsonReader, settings: Settings
) -> tuple[JsonRows, bytes] | None:
    """A usual body's rows, and the body without them. None if it is unusual, or near a limit."""
    found = _ROWS.search(body, 0, MOST_OPTION_BYTES)
    if not found or len(body) > min(MOST_BYTES, 2 * settings.max_cells):
        return None
    head = body[: found.end()]
    if head not in (b'{"rows":[', b'{"rows": ['):
        document = _parsed(head + b"]}")  # the list may be inside an option or a text
        if not isinstance(document, dict) or list(document)[-1] != "rows":
            return None
    rows = reader.read(body, len(head))
    if rows is None or len(rows) > settings.max_rows or len(body) - rows.end > MOST_OPTION_BYTES:
        return None
    return rows, head + body[rows.end :]
