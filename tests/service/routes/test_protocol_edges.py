"""What other protocols' clients, browsers and proxies expect of the service."""

import io
import re

import httpx
import mlflow
import polars as pl
import pytest

from tests.support.service import SCORE
from tests.support.tables import ROW

PRIORS = {"bad": 0.9, "good": 0.1}
INVOKE, INFER = "/v1/models/loans/invocations", "/v2/models/loans/infer"
TENSORS = [
    {"name": name, "shape": [1], "datatype": "BYTES" if isinstance(x, str) else "FP64", "data": [x]}
    for name, x in ROW.items()
]


def test_invocations_ignores_unknown_keys_and_names_them(local):
    def ask(**more):
        return local.post(INVOKE, json={"instances": [ROW], **more}).json()

    plain, misspelt = ask(), ask(params={"prior": PRIORS}, signature_name="default")
    assert misspelt["predictions"] == plain["predictions"]
    assert re.match("ignored 'prior'.*'signature_name'", misspelt["warnings"][0])
    assert "warnings" not in plain
    assert ask(params={"priors": PRIORS, "trace": 1})["predictions"] != plain["predictions"]


def test_infer_ignores_unknown_keys_and_names_them(local):
    plain = local.post(INFER, json={"inputs": TENSORS, "model_name": "loans"}).json()
    misspelt = local.post(INFER, json={"inputs": TENSORS, "parameters": {"prior": "{}"}}).json()
    assert misspelt["outputs"] == plain["outputs"]
    assert misspelt["parameters"]["warning"].startswith("ignored 'prior'")
    assert "warning" not in plain["parameters"]


@pytest.mark.parametrize("path", ["/v2/models/absent", "/v2/nothing"])
def test_failures_under_v2_are_plain_json(local, path):
    reply = local.get(path)
    assert (reply.status_code, reply.headers["content-type"]) == (404, "application/json")
    assert reply.json()["error"] == reply.json()["detail"]


def test_version_is_mlflows(local):
    assert local.get("/version").text == mlflow.__version__


def test_the_docs_page_needs_no_key_and_no_other_host_under_a_prefix(limited):
    service = limited(api_keys=["k" * 32])
    service.client._transport.root_path = "/team/pet"
    page = service.get("/team/pet/docs")
    assets = re.findall(r"""(?:src=|href=|url: )["'](.*?)["']""", page.text)
    assert len(assets) == 4 and all(asset.startswith("/team/pet/docs/") for asset in assets)
    assert service.get(assets[-1]).json()["servers"] == [{"url": "/team/pet"}]
    assert service.get("/team/pet/docs/static/%2e%2e/core.py").status_code == 404
    for url in (*(page.url.join(asset) for asset in assets), httpx.URL("/team/pet/health/live")):
        assert service.get(url).status_code == 200
    refused = service.get("/team/pet/v2")
    assert (refused.status_code, refused.headers["content-type"]) == (401, "application/json")
    key = {"authorization": "Bearer " + "k" * 32}
    assert service.post(f"/team/pet{SCORE}", json={"rows": [ROW]}, headers=key).status_code == 200


@pytest.mark.parametrize("long", [10**29 + 7, -(10**29) - 7, 10**45 + 7, str(10**29 + 7)])
def test_a_long_id_comes_back_whole_in_parquet(local, long):
    body = {"rows": [ROW | {"key": long}], "id": "key"}
    reply = local.post(SCORE, json=body, headers={"accept": "application/vnd.apache.parquet"})
    assert reply.status_code == 200, reply.text
    assert str(pl.read_parquet(io.BytesIO(reply.content))[0, 1]) == str(long)
