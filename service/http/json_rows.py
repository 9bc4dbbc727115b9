"""The usual JSON body: flat rows, within options that the caller has sent before."""

import re
from contextlib import suppress

from pet.errors import PetError
from pet.sources.text import parse_json
from service.codecs.json_reader import JsonReader, JsonRows
from service.settings import Settings

MOST_BYTES = 2**24  # a column that needs the parser holds the GIL, so it must not be long
MOST_OPTIONS = 2**13  # bytes
_ROWS = re.compile(rb'"rows"[ \t\r\n]*:[ \t\r\n]*\[[ \t\r\n]*(?=\{)')
_LEADING = b'{"rows":[', b'{"rows": ['


def _opens_the_rows(head: bytes) -> bool:
    """Whether the list is the body's own `rows`, and not inside an option or a text."""
    with suppress(PetError):
        document = parse_json(head + b"]}")
        return isinstance(document, dict) and list(document)[-1] == "rows"
    return False


def split_body(
    body: bytes, reader: JsonReader, settings: Settings
) -> tuple[JsonRows, bytes] | None:
    """The rows, and the body without them. None for a body that is unusual, or near a limit."""
    if len(body) > MOST_BYTES or len(body) > 2 * settings.max_cells:
        return None
    if not (found := _ROWS.search(body, 0, MOST_OPTIONS)):
        return None
    head = body[: found.end()]
    if head not in _LEADING and not _opens_the_rows(head):
        return None
    rows = reader.read(body, len(head))
    if rows is None or len(rows) > settings.max_rows or len(body) - rows.end > MOST_OPTIONS:
        return None
    return rows, head + body[rows.end :]
