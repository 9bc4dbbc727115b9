"""The template for plain results, against their records."""

import json

import numpy as np
import pytest

from pet.scoring.encoded_json import reply_pieces
from pet.scoring.plain_records import are_plain
from tests.support.tables import loans

COSTS = {'say "yes"\n': {"good": 0, "bad": 2}, "décliner": {"good": 1, "bad": 0}}


@pytest.mark.parametrize("is_part", [False, True])
@pytest.mark.parametrize("decides", [False, True])
def test_the_text_is_that_of_the_records(fitted, decides, is_part):
    rows = loans(2500, 3).drop_nulls()
    results = fitted.model_.decide(rows, COSTS) if decides else fitted.model_.score(rows)
    results.findings = []
    if is_part:
        results.positions = 10**12 + 3 * np.arange(len(rows))
        results.logged_as = "1a2d"
    assert are_plain(results)
    assert json.loads(b"".join(reply_pieces({}, [results])))["results"] == results.records()
