"""The Grafana dashboard's queries, on a Prometheus that scrapes a service."""

import json
import math
import re
import shutil
from contextlib import contextmanager, suppress
from string import Template

import httpx
import pytest
import yaml

from service.keys import add_key
from tests.support.paths import ROOT
from tests.support.processes import HOST, eventually, free_port, pet_service, running
from tests.support.tables import COSTS, ROW

pytestmark = pytest.mark.skipif(not shutil.which("prometheus"), reason="needs Prometheus")

DASHBOARD = json.loads((ROOT / "deploy/grafana/petserve.json").read_text())
VARIABLES = {"job": "pet", "model": "loans", "__rate_interval": "1m"}


@contextmanager
def prometheus_scraping(service, key, folder):
    """Gives a client of its API."""
    job = {
        "job_name": "pet",
        "scrape_interval": "500ms",
        "authorization": {"credentials": key},
        "static_configs": [{"targets": [f"{HOST}:{service.port}"]}],
    }
    (folder / "prometheus.yaml").write_text(yaml.safe_dump({"scrape_configs": [job]}))
    port = free_port()
    command = [
        *("prometheus", "--config.file=prometheus.yaml", f"--web.listen-address={HOST}:{port}"),
        *("--storage.tsdb.path=data", "--scrape.discovery-reload-interval=100ms"),
    ]
    with running(command, port, folder) as server:
        server.wait_for("/-/ready")
        with httpx.Client(base_url=f"{server.url}/api/v1") as client:
            yield client


def ask(prometheus, expression):
    query = Template(expression).substitute(VARIABLES)
    reply = prometheus.get("/query", params={"query": query}).raise_for_status()
    return reply.json()["data"]["result"]


def has_data(prometheus, target):
    """Whether a query gives a number, with the labels that its legend shows."""
    shown = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
    return any(
        math.isfinite(float(series["value"][1])) and shown <= series["metric"].keys()
        for series in ask(prometheus, target["expr"])
    )


def test_every_query_returns_data(in_store, tmp_path):
    keys = tmp_path / "keys.json"
    key, _ = add_key(keys, "web", ["*"], ["score", "choose", "metrics"], None)
    rows = [ROW, ROW | {"region": "new", "income": None, "amount": 1e12}, ROW | {"age": "old"}]
    empty = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
    assert empty
    with (
        pet_service(tmp_path, env={"PET_KEYS_FILE": str(keys)}) as service,
        prometheus_scraping(service, key, tmp_path) as prometheus,
        httpx.Client(base_url=service.url, headers={"authorization": f"Bearer {key}"}) as caller,
    ):

        def is_filled():
            for rejects, status in (True, 200), (False, 422):
                body = {"rows": rows, "costs": COSTS, "rejects": rejects}
                assert caller.post("/v1/models/loans/decide", json=body).status_code == status
            empty[:] = [target for target in empty if not has_data(prometheus, target)]
            return not empty

        with suppress(TimeoutError):
            eventually(is_filled, 30, pause=0.25)
        assert not empty
        for variable in DASHBOARD["templating"]["list"][1:]:  # after the data source
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            found = {each["metric"][label] for each in ask(prometheus, series)}
            assert found == {VARIABLES[variable["name"]]}
