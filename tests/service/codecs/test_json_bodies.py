"""Parsing JSON bodies."""

import json

import pytest

from service.codecs.json_bodies import parse_object
from service.settings import Settings


@pytest.mark.parametrize("text", ["plain", '"},{"', '],["rows":[{'])
def test_parsing_in_slices_equals_parsing_whole(text):
    rows = [{"a": row, "b": text} for row in range(80_000)]
    for document in (
        {"id": text, "rows": rows, "after": [{"a": 1}, {"a": 2}]},
        {"other": {"rows": rows}, "rows": []},
        {
            "dataframe_split": {
                "data": [[row, text] for row in range(90_000)],
                "columns": ["a", "b"],
            }
        },
    ):
        assert parse_object(json.dumps(document).encode(), Settings()) == document
