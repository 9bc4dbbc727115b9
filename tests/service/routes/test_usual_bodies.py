"""The short way for usual bodies gives the replies and errors of the long one."""

import json
import random

from service.routes import native
from tests.support.tables import ROW, loans

COSTS = {"approve": {"bad": {"column": "amount"}, "good": 0}, 'say "no"': {"bad": 0, "good": 900}}
ASKED = [
    ("score", {}),
    ("score", {"id": "Key", "priors": {"bad": 0.5, "good": 0.5}}),
    ("score", {"strict": True}),
    ("score", {"id": "absent"}),
    ("score", {"priors": {"rows": [ROW]}}),
    ("score", {'a"rows': [ROW]}),
    ("rank", {"class": "bad", "top": 3, "group": "region"}),
    ("decide", {"costs": COSTS}),
    ("decide", {"costs": COSTS, "capacity": {"approve": 2}}),
]
SLIPS = [
    ('"age"', '"Age"'), ('"age"', '"age": 1, "age"'), ('"key"', '"key": 1, "key"'),
    ('"rows"', '"rows": [], "rows"'), ("}]", '}], "rows": []'), ("}]", "},]"), ("}]", "}]}"),
    ('"region": "', '"region": "new'), ('"age": ', '"age": 999'), ('"key": ', '"key": [0], "k": '),
]  # fmt: skip


def test_both_ways_agree(local, monkeypatch):
    draw, rows = random.Random(0), loans(200, 1).drop("outcome").with_row_index("key").to_dicts()
    sent = []
    for kind, options in ASKED * 25:
        given = {"rows": draw.sample(rows, draw.choice([1, 3, 20]))}
        text = json.dumps(given | options if draw.random() < 0.5 else options | given)
        if draw.random() < 0.5:
            text = text.replace(*draw.choice(SLIPS), draw.choice([1, -1]))
        sent.append((f"/v1/models/loans/{kind}", text))

    def replies():
        found = (local.post(url, content=text) for url, text in sent)
        return [(reply.status_code, reply.text) for reply in found]

    short = replies()
    monkeypatch.setattr(native, "split_body", lambda *_: None)
    assert short == replies()
    assert 50 < sum(status == 200 for status, _ in short) < 200
