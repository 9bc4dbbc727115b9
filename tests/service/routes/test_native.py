"""Score, rank, leaves and decide."""

import gzip
import io
import json

import polars as pl
import pytest

import pet
import registry
from service.codecs.replies import REPLIES
from tests.support.service import LocalService, chances, problem
from tests.support.stores import files_of
from tests.support.tables import COSTS, ROW, loans

FRESH = loans(300, 3).drop("outcome")


@pytest.fixture(scope="module")
def by_hand(new_home):
    """A C4.4 tree with two leaves: north has 29 bad rows of 38, and south 5 of 58."""
    regions = pl.DataFrame({"region": ["north"] * 38 + ["south"] * 58})
    outcomes = ["bad"] * 29 + ["good"] * 9 + ["bad"] * 5 + ["good"] * 53
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PET_HOME", str(new_home()))
        registry.log_model(pet.learner("c4.4").fit(regions, outcomes), "hand")
        service = LocalService().step()

    def ask(route, repeats=1, **options):
        rows = [{"region": "south", "amount": 900}, {"region": "north", "amount": 100}] * repeats
        reply = service.post(f"/v1/models/hand@v1/{route}", json={"rows": rows, **options})
        REPLIES[route].model_validate(reply.json())
        return reply.json()

    yield ask
    service.close()


SOUTH, NORTH = 6 / 60, 30 / 40  # Laplace's estimates of bad


@pytest.mark.parametrize("repeats", [0, 1, 20, 2000])
def test_scores_are_laplaces_on_the_loop_and_on_a_thread(by_hand, repeats):
    reply = by_hand("score", repeats)
    assert (reply["model"], reply["version"], reply["classes"]) == ("hand", 1, ["bad", "good"])
    assert reply["results"] == [
        {"index": index, "probabilities": pytest.approx({"bad": bad, "good": 1 - bad})}
        for index, bad in enumerate([SOUTH, NORTH] * repeats)
    ]


def test_priors_shift_the_odds(by_hand):
    odds = NORTH / (1 - NORTH) * (0.1 / 0.9) / (34 / 62)
    north = by_hand("score", priors={"bad": 0.1, "good": 0.9})["results"][1]
    assert north["probabilities"]["bad"] == pytest.approx(odds / (1 + odds))


def test_ranks_go_by_probability_or_by_expected_value(by_hand):
    reply = by_hand("rank", **{"class": "bad"})
    assert [(each["rank"], each["index"]) for each in reply["results"]] == [(1, 1), (2, 0)]
    assert reply["expected_hits"] == pytest.approx(SOUTH + NORTH)
    [best] = by_hand("rank", value="amount", top=1, **{"class": "bad"})["results"]
    assert (best["index"], best["expected_value"]) == (0, pytest.approx(900 * SOUTH))


def test_leaves_evidence_and_reasons_hold_the_training_counts(by_hand):
    north = by_hand("leaves", rules=True, evidence=True, reasons={"class": "bad"})["results"][1]
    [leaf], [reason] = north["leaves"], north["reasons"]["features"]
    assert (leaf["counts"], leaf["weight"]) == ({"bad": 29, "good": 9}, 1)
    assert "north" in leaf["rule"]
    assert north["evidence"]["support"] == 38
    assert (reason["feature"], reason["value"]) == ("region", "north")
    smoothing = north["reasons"]["remainder"]
    assert reason["contribution"] + smoothing == pytest.approx(NORTH - 35 / 98)
    assert abs(smoothing) < 0.001


def test_decisions_take_the_cheapest_action(by_hand):
    south, north = by_hand("decide", costs=COSTS, id="amount")["results"]
    assert [(each["id"], each["action"]) for each in (south, north)] == [
        (900, "approve"),
        (100, "decline"),
    ]
    assert north["expected_costs"] == pytest.approx({"approve": 5 * NORTH, "decline": 1 - NORTH})


@pytest.mark.parametrize(
    ("route", "options"),
    [("leaves", {}), ("score", {"evidence": True})],
)
def test_nested_results_come_as_json_lines_and_leaves_not_as_csv(local, fitted, route, options):
    def post(accept):
        body = {"rows": [ROW], **options}
        return local.post(f"/v1/models/loans/{route}", json=body, headers={"accept": accept})

    if route == "leaves":
        assert "JSON Lines" in problem(post("text/csv"), 406)
    else:
        assert ",support,low_bad,high_bad," in post("text/csv").text
    line = post("application/x-ndjson").json()
    assert line.keys() >= {next(iter(options), route), "version", "checksum"}
    assert line["probabilities"]["bad"] == fitted.predict_proba([ROW])[0, 0]


def test_http_the_command_pyfunc_and_the_estimator_agree(local, run, in_store, fitted):
    import mlflow.pyfunc

    FRESH.write_csv("fresh.csv")
    expected = fitted.predict_proba(FRESH)[:, 0].tolist()
    assert (
        chances(local.post("/v1/models/loans/score", json={"rows": FRESH.to_dicts()})) == expected
    )
    assert (
        pl.read_csv(run("score", "loans", "fresh.csv").out.encode())["p_bad"].to_list() == expected
    )
    frame = FRESH.to_pandas().astype({"region": "category", "age": "Int64"})
    predicted = mlflow.pyfunc.load_model(str(files_of("loans", 1))).predict(frame)
    assert (list(predicted), predicted["bad"].tolist()) == (["bad", "good"], expected)


def test_c44_probabilities_follow_from_the_leaves(local):
    rows = [*FRESH.to_dicts(), dict.fromkeys(ROW)]
    reply = local.post("/v1/models/loans@v2/leaves", json={"rows": rows}).json()
    assert (reply["version"], reply["counts_are"]) == (2, "training rows")
    for result in reply["results"]:
        laplace = (
            leaf["weight"] * (leaf["counts"]["bad"] + 1) / (sum(leaf["counts"].values()) + 2)
            for leaf in result["leaves"]
        )
        assert sum(laplace) == pytest.approx(result["probabilities"]["bad"], abs=1e-12)
    assert len(result["leaves"]) > 10


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"rows": [ROW, ROW | {"age": "old"}]}, "row 1, column 'age'"),
        ({"rows": [ROW, {"age": 1}]}, "row 1, column 'income'"),
        ({"rows": [ROW | {"region": [1]}]}, "row 0, column 'region'"),
        ({"rows": [ROW | {"age": 10**400}]}, "row 0, column 'age'"),
        ({"rows": [ROW | {"region": "mars"}], "strict": True}, "'mars'"),
        ({"rows": [ROW, 1]}, "row 1"),
        ({"rows": [ROW], "top": 1}, "unknown option 'top'"),
        ({"row": ROW}, "'rows'"),
        ([ROW], "JSON object"),
        ('{"rows": [{"age": 1, "age": 2}]}', "duplicate"),
        (json.dumps({"rows": [ROW | {"age": float("inf")}]}), "infinity"),
        ('{"rows": [', "not valid JSON"),
        ('{"rows": [{"a": ' + "[" * 30 + "]" * 30 + "}]}", "nested over 16"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_bodies(local, body, message):
    content = body if isinstance(body, str) else json.dumps(body)
    assert message in problem(local.post("/v1/models/loans/score", content=content), 422)


def test_ids_come_back_unchanged(local):
    ids = ["007", 2**70, 1.5, None]
    body = {"rows": [ROW | {"key": key} for key in ids], "id": "key"}
    assert [
        r["id"] for r in local.post("/v1/models/loans/score", json=body).json()["results"]
    ] == ids


FORMATS = {
    "text/csv": ("write_csv", pl.read_csv),
    "application/vnd.apache.parquet": ("write_parquet", pl.read_parquet),
    "application/vnd.apache.arrow.stream": ("write_ipc_stream", pl.read_ipc_stream),
    "application/vnd.apache.arrow.file": ("write_ipc", pl.read_ipc),
    "application/x-ndjson": ("write_ndjson", pl.read_ndjson),
}


@pytest.mark.parametrize("media", FORMATS)
def test_tables_in_and_out(local, fitted, media):
    write, read = FORMATS[media]
    getattr(FRESH, write)(body := io.BytesIO())
    headers = {"content-type": media, "content-encoding": "gzip"}

    def post(route, query, content=None, **more):
        content = gzip.compress(content or body.getvalue())
        url = f"/v1/models/loans/{route}"
        return local.post(url, params=query, content=content, headers=headers | more)

    assert chances(post("score", {})) == fitted.predict_proba(FRESH)[:, 0].tolist()
    ranked = read(io.BytesIO(post("rank", {"class": "bad", "top": 5}, accept=media).content))
    assert ranked["index"].to_list() == fitted.model_.rank(FRESH, "bad", top=5).index.tolist()
    decided = read(io.BytesIO(post("decide", {"costs": json.dumps(COSTS)}, accept=media).content))
    assert decided["action"].to_list() == fitted.model_.decide(FRESH, COSTS).actions
    assert "unknown option" in problem(post("score", {"tpo": 1}), 422)
    assert problem(post("score", {}, b"PAR1 nonsense"), 422)


def test_a_hundred_thousand_rows_of_json(http, fitted):
    table = loans(100_000, 5)
    reply = http.post("/v1/models/loans/score", content=f'{{"rows": {table.write_json()}}}')
    assert chances(reply) == fitted.predict_proba(table)[:, 0].tolist()
