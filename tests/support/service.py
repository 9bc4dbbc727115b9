"""The service in this process, and helpers for reading any service's replies."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import httpx
from prometheus_client.parser import text_string_to_metric_families

from registry.store import Store
from service.app import create_app
from service.settings import Settings
from tests.support.processes import eventually
from tests.support.tables import ROW

SCORE = "/v1/models/loans/score"


class LocalService:
    """The application on the current store, with no socket. Its watcher moves only on `step`."""

    def __init__(self, **settings):
        service = create_app(Settings(**settings), Store())
        self.app = service.app
        self.frontend = service.app.state.frontend
        self.watcher = service.app.state.watcher
        self.dispatcher = self.frontend.dispatcher
        self.cache = self.dispatcher.cache
        self.runner = asyncio.Runner()
        transport = httpx.ASGITransport(service)
        self.client = httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1")

    def step(self):
        """One round of the watcher, with the loads that it starts."""
        self.watcher.poll()
        wait(list(self.cache.loads.values()))
        if not self.cache.registry_is_down:
            self.watcher.preload()
        self.watcher.supervise()
        return self

    def get(self, url, **more):
        return self.runner.run(self.client.get(url, **more))

    def post(self, url, **more):
        return self.runner.run(self.client.post(url, **more))

    def score(self, ref="loans", rows=(ROW,), **options):
        return self.post(f"/v1/models/{ref}/score", json={"rows": list(rows), **options})

    def metrics(self):
        return samples(self.get("/metrics"))

    def close(self):
        self.runner.run(self.client.aclose())
        self.runner.close()


def chances(reply, name="bad"):
    assert reply.status_code == 200, reply.text
    return [result["probabilities"][name] for result in reply.json()["results"]]


def problem(reply, status):
    """The detail of a reply that must be a problem with this status."""
    assert (reply.status_code, reply.json().get("status")) == (status, status), reply.text[:500]
    assert reply.headers["content-type"] == (
        "application/json" if reply.url.path.startswith("/v2") else "application/problem+json"
    )
    return reply.json()["detail"]


def samples(reply):
    """Prometheus values, by the metric's name and then its labels in alphabetical order."""
    found = (s for family in text_string_to_metric_families(reply.text) for s in family.samples)
    return {(s.name, *(s.labels[key] for key in sorted(s.labels))): s.value for s in found}


def score(server, ref="loans", row=ROW, **more):
    url = f"{server.url}/v1/models/{ref}/score"
    return httpx.post(url, json={"rows": [row]}, timeout=30, **more)


def follows(server, version):
    eventually(lambda: score(server).json().get("version") == version, 20)


@contextmanager
def under_load(*servers):
    """Gives the set of (version, probability) that came back; any failure fails the test."""
    seen, stop = set(), threading.Event()

    def ask(server):
        with httpx.Client(base_url=server.url, timeout=30) as client:
            while not stop.wait(0.005):
                reply = client.post("/v1/models/loans/score", json={"rows": [ROW]})
                body = reply.raise_for_status().json()
                seen.add((body["version"], body["results"][0]["probabilities"]["bad"]))

    with ThreadPoolExecutor(len(servers)) as pool:
        callers = [pool.submit(ask, server) for server in servers]
        try:
            yield seen
        finally:
            stop.set()
        for caller in callers:
            caller.result()
