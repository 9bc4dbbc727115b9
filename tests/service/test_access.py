"""Named keys: every route against every right, hidden models, rates, and the keys file."""

import itertools
import json
import re
from typing import get_args

import pytest
from starlette.routing import Mount

import registry
from service.keys import Right, add_key, revoke_key
from tests.support.service import SCORE, problem, samples
from tests.support.tables import COSTS, ROW

PUBLIC, ANY_KEY = "public", "any key"
RIGHTS = set(get_args(Right))
# Each route has the sets of rights that open it.
NEEDS = {
    r"(/v2)?/health(/live|/ready)?|/ping|/docs(/.*)?": PUBLIC,
    r"/v2/?|/version|/openapi.json": ANY_KEY,
    r"/metrics": [{"metrics"}],
    r"/v1/models|/v2/models/{ref}/ready": [{"score"}, {"describe"}],
    r"/v[12]/models/{ref}(/report|/leaves)?": [{"describe"}],
    r"/invocations|/v[12]/models/{ref}/(score|rank|decide|invocations|infer)": [{"score"}],
    r"/v2/models/{ref}/versions/{version}": [{"describe", "choose"}],
    r"/v2/models/{ref}/versions/{version}/ready": [{"describe", "choose"}, {"score", "choose"}],
    r"/v2/models/{ref}/versions/{version}/infer": [{"score", "choose"}],
}


@pytest.fixture
def keys(tmp_path, monkeypatch):
    monkeypatch.setattr("service.access.LOOK_SECONDS", 0)
    return tmp_path / "keys.json"


def bearer(path, name, models=("*",), may=("score",), rate=None):
    return {"authorization": f"Bearer {add_key(path, name, models, may, rate)[0]}"}


def routes(service):
    for route in service.app.routes:
        is_get = isinstance(route, Mount) or "GET" in route.methods
        yield route.path, service.get if is_get else service.post


def test_every_route_against_every_right(limited, keys):
    service = limited(keys_file=keys, default_model="loans")
    mixes = [set(mix) for n in range(1, 5) for mix in itertools.combinations(sorted(RIGHTS), n)]
    mixes = [mix for mix in mixes if mix - {"metrics"} != {"choose"}]
    callers = [(mix, bearer(keys, f"k{at}", may=list(mix))) for at, mix in enumerate(mixes)]
    for path, call in routes(service):
        [needs] = [needs for pattern, needs in NEEDS.items() if re.fullmatch(pattern, path)]
        url = path.format(ref="loans", version=1)
        for wrong in {}, {"authorization": "Bearer pet_wrong"}, {"authorization": "Bearer "}:
            assert (call(url, headers=wrong).status_code == 401) == (needs != PUBLIC), path
        for mix, headers in callers:
            is_allowed = isinstance(needs, str) or any(each <= mix for each in needs)
            status = call(url, headers=headers).status_code
            assert status != 401 and (status != 403) == is_allowed, (path, mix)
            assert status < 500 or needs == PUBLIC


def test_a_model_outside_the_keys_looks_absent(in_store, serve, keys):
    service = serve(keys_file=keys).step()
    everything = bearer(keys, "all", may=list(RIGHTS))
    other = bearer(keys, "other", ["w?de*"], list(RIGHTS))
    service.post(SCORE, json={"rows": [ROW]}, headers=everything).raise_for_status()
    for path, call in routes(service):
        if "{ref}" in path:
            hidden = call(path.format(ref="loans", version=1), headers=other)
            absent = call(path.format(ref="leans", version=1), headers=everything)
            assert hidden.status_code == 404
            assert hidden.text == absent.text.replace("leans", "loans")
            assert set(hidden.headers) == set(absent.headers)
    for path in "/v1/models", "/metrics":
        assert "loans" in service.get(path, headers=everything).text
        assert "loans" not in (text := service.get(path, headers=other).text) and "wide" in text
    assert 'caller="all"' not in service.get("/metrics", headers=other).text
    only_loans = bearer(keys, "loans", ["loans"])
    reply = service.post("/invocations", json={"inputs": [ROW]}, headers=only_loans)
    assert reply.json()["model"] == "loans"
    defaulted = serve(keys_file=keys, default_model="loans@v2").step()
    assert "loans" not in defaulted.post("/invocations", json={}, headers=other).text
    assert defaulted.post("/invocations", json={"inputs": [ROW]}, headers=only_loans).is_success


PRIORS = {"bad": 0.1, "good": 0.9}
TENSORS = [{"name": n, "shape": [1], "datatype": "BYTES", "data": [x]} for n, x in ROW.items()]


@pytest.mark.parametrize(
    ("url", "body"),
    [
        ("/v1/models/loans@v1/score", {"rows": [ROW]}),
        ("/v1/models/loans@champion/score", {"rows": [ROW]}),
        ("/v1/models/loans/decide", {"rows": [ROW], "costs": COSTS}),
        ("/v1/models/loans/score", {"rows": [ROW], "priors": PRIORS}),
        ("/v1/models/loans/score?priors=bad=0.1,good=0.9", {"rows": [ROW]}),
        ("/v1/models/loans/invocations", {"inputs": [ROW], "params": {"priors": PRIORS}}),
        (
            "/v2/models/loans/infer",
            {"inputs": TENSORS, "parameters": {"priors": json.dumps(PRIORS)}},
        ),
    ],
)
def test_other_versions_and_own_terms_need_choose(limited, keys, url, body):
    service = limited(keys_file=keys)
    chooser = bearer(keys, "chooser", may=["score", "choose"])
    assert service.post(url, json=body, headers=chooser).status_code == 200
    refused = service.post(url, json=body, headers=bearer(keys, "scorer"))
    assert refused.status_code == 403 and "'choose'" in refused.text


@pytest.mark.parametrize("damage", [b"", b"{}", b"[]", b"null", b'{"keys": []}', b"\xff", None])
def test_keys_come_and_go_and_a_damaged_file_opens_nothing(limited, keys, damage):
    service = limited(keys_file=keys, api_keys="root", no_auth=True)

    def status(headers):
        return service.post(SCORE, json={"rows": [ROW]}, headers=headers).status_code

    first = bearer(keys, "first")
    assert status(first) == 200
    second = bearer(keys, "second")
    revoke_key(keys, "first")
    assert (status(first), status(second)) == (401, 200)
    whole = keys.read_bytes()
    assert second["authorization"][7:].encode() not in whole
    keys.unlink() if damage is None else keys.write_bytes(damage)
    assert (status(second), status({}), status({"authorization": "Bearer root"})) == (401, 401, 200)
    keys.write_bytes(whole)
    assert status(second) == 200


def test_one_keys_rate_leaves_the_others_alone(limited, keys):
    service = limited(keys_file=keys)
    slow = bearer(keys, "slow", rate=0.01)
    assert service.get("/version", headers=slow).status_code == 200
    free = bearer(keys, "free")  # reading the file again gives no new allowance
    refused = service.get("/version", headers=slow)
    assert "0.01 requests a second" in problem(refused, 429)
    assert 90 <= int(refused.headers["retry-after"]) <= 100
    assert service.get("/version", headers=free).status_code == 200


def test_the_caller_is_in_the_logs_the_audit_and_the_metrics(
    limited, keys, tmp_path, monkeypatch, capfd, run
):
    monkeypatch.setenv("PET_DECISION_LOG", str(tmp_path / "log"))
    monkeypatch.setenv("PET_KEYS_FILE", str(keys))
    secrets = [run("key", name, "--models", "lo*").out.strip() for name in ("web", "shop")]
    service = limited(api_keys="root")
    lines = []
    monkeypatch.setattr("service.callers.log_request", lines.append)
    for secret in *secrets, "root":
        headers = {"authorization": f"Bearer {secret}"}
        service.post(SCORE, json={"rows": [ROW | {"k": 7}], "id": "k"}, headers=headers)
    assert [line.get("caller") for line in lines] == ["web", "shop", None]
    assert registry.read_log("loans").sort("time")["caller"].to_list() == ["web", "shop", None]
    service.dispatcher.recording.log.close()
    assert re.findall(r"caller +(\w+)", run("audit", "loans", "7").out) == ["web", "shop"]
    found = samples(service.get("/metrics", headers=headers))
    assert found["pet_caller_requests_total", "web", "200"] == 1
    assert "revoke it" in run("key", "web", ok=False).err
    assert "'score'" in run("key", "new", "--may", "scroe", ok=False).err
    run("key", "web", "--revoke")
    assert run("key").out.split()[4:] == ["shop", "lo*", "score"]


@pytest.mark.parametrize(
    ("page", "status"),
    [("http://localhost:8000", 200), ("https://example.org", 403), ("null", 403)],
)
def test_without_keys_another_sites_page_cannot_post(local, page, status):
    assert local.post(SCORE, json={"rows": [ROW]}, headers={"origin": page}).status_code == status
