"""Options in the query string."""

import pytest

from service.codecs.table_bodies import query_options
from tests.support.service import SCORE, chances, problem
from tests.support.tables import ROW


def test_options_are_typed_and_kept_apart_from_those_for_reading():
    query = "class=Côte&top=5&strict&evidence=FALSE&reasons=1&missing=-&missing=%3F&decimal=,"
    asked = {"class": "Côte", "top": 5, "strict": True, "evidence": False}
    assert query_options(query.encode(), is_table=True) == (
        asked | {"reasons": {"class": "1"}},
        {"missing": ["-", "?"], "decimal": ","},
    )


@pytest.mark.parametrize("query", ["top=many", "top=1&top=2", "top=0", "top=" + "9" * 30])
def test_a_bad_option_is_named(local, query):
    reply = local.post(f"/v1/models/loans/rank?class=bad&{query}", json={"rows": [ROW]})
    assert "'top'" in problem(reply, 422)


def test_the_charset_and_markers_apply_to_a_table(local, fitted):
    body = "age,income,region,amount\n41,unsaid,Côte,1200\n".encode("utf-16-le")
    headers = {"content-type": "text/csv; charset=utf-16-le"}
    expected = fitted.predict_proba([ROW | {"income": None, "region": "Côte"}])[0, 0]
    assert chances(local.post(f"{SCORE}?missing=unsaid", content=body, headers=headers)) == [
        expected
    ]
