"""Traces, as an OTLP receiver gets them."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import httpx
import psutil
import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from pet.errors import PetError
from service import tracing
from service.keys import add_key
from tests.support.paths import ROOT
from tests.support.processes import HOST, eventually, free_port, pet_service
from tests.support.service import SCORE, problem, samples, score
from tests.support.tables import ROW

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
JOINING = {"traceparent": f"00-{TRACE}-{PARENT}-01"}
GRPC_METHOD = "/inference.GRPCInferenceService/ServerMetadata"


class Receiver(ThreadingHTTPServer):
    """A collector of OTLP over HTTP."""

    def __init__(self):
        super().__init__((HOST, 0), Export)
        self.url = f"http://{HOST}:{self.server_port}"
        self.batches = []

    @property
    def spans(self):
        return [span for batch in self.batches for own in batch.scope_spans for span in own.spans]


class Export(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/v1/traces"
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.batches += ExportTraceServiceRequest.FromString(body).resource_spans
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def otel(monkeypatch):
    """Sets OTEL_* variables, of which there are none at first."""
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)

    def set_all(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"OTEL_{name}", value)

    return set_all


@pytest.fixture
def receiver(otel):
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        otel(EXPORTER_OTLP_ENDPOINT=server.url)
        yield server
        server.shutdown()


def attributes(owner):
    return {each.key: each.value.string_value or each.value.int_value for each in owner.attributes}


def shut_down(service):
    async def live():
        async with service.app.router.lifespan_context(service.app):
            pass

    service.watcher.stopped.set()
    service.runner.run(live())


def test_a_span_joins_the_callers_trace_and_the_log_names_it(
    receiver, limited, tmp_path, caplog, capfd
):
    caplog.set_level("INFO", "service")
    secret, _ = add_key(tmp_path / "keys.json", "web", ["*"], ["score"], None)
    provider = trace.get_tracer_provider()
    service = limited(keys_file=tmp_path / "keys.json")
    headers = JOINING | {"authorization": f"Bearer {secret}", "x-request-id": "r1"}
    service.post(SCORE, json={"rows": [ROW, ROW]}, headers=headers).raise_for_status()
    service.get("/health/live").raise_for_status()
    shut_down(service)
    [span] = receiver.spans
    assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, PARENT)
    assert (span.name, span.kind) == ("POST /v1/models/{ref}/score", Span.SPAN_KIND_SERVER)
    assert attributes(span) == {
        "http.request.method": "POST",
        "http.route": "/v1/models/{ref}/score",
        "http.response.status_code": 200,
        "pet.request_id": "r1",
        "pet.caller": "web",
        "pet.model": "loans",
        "pet.version": 1,
        "pet.rows": 2,
    }
    assert attributes(receiver.batches[0].resource)["service.name"] == "petserve"
    [line] = [json.loads(line) for line in capfd.readouterr().err.splitlines() if TRACE in line]
    assert line["trace_id"] == TRACE
    nanoseconds = span.end_time_unix_nano - span.start_time_unix_nano
    assert nanoseconds / 1e6 == pytest.approx(line["ms"], abs=0.01)
    assert trace.get_tracer_provider() is provider


def test_failures_leave_nothing_that_the_caller_sent(receiver, limited):
    service = limited(access_log=False, api_keys=["private-key-0123456789"])
    headers = {"authorization": "Bearer private-key-0123456789", "baggage": "who=private"}
    headers["traceparent"] = "private"
    rows = {"rows": [ROW | {"age": "private"}]}
    assert "private" in problem(service.post(SCORE, json=rows, headers=headers), 422)
    problem(service.post(f"{SCORE}?id=private", json=rows, headers=headers), 422)
    problem(service.get("/private", headers=headers), 404)
    service.cache.registry_is_down = True
    problem(service.post("/v1/models/private/score", json=rows, headers=headers), 503)
    shut_down(service)
    codes = [span.status.code for span in receiver.spans]
    assert codes == [Status.STATUS_CODE_UNSET] * 3 + [Status.STATUS_CODE_ERROR]
    assert len({span.trace_id for span in receiver.spans}) == 4
    assert "private" not in str(receiver.batches)


def test_the_sampler_and_the_service_name_are_followed(receiver, otel, limited):
    otel(TRACES_SAMPLER="parentbased_traceidratio", TRACES_SAMPLER_ARG="0", SERVICE_NAME="risk")
    service = limited()
    for headers in {}, JOINING, {"traceparent": f"00-{'1' * 32}-{PARENT}-00"}:
        service.get("/version", headers=headers).raise_for_status()
    shut_down(service)
    assert [span.trace_id.hex() for span in receiver.spans] == [TRACE]
    assert attributes(receiver.batches[0].resource)["service.name"] == "risk"


def test_a_silent_collector_holds_up_neither_requests_nor_the_shutdown(otel, limited, monkeypatch):
    monkeypatch.setattr(tracing, "FLUSH_SECONDS", 0.05)
    with socket.create_server((HOST, 0)) as silent:
        silent.settimeout(30)
        otel(EXPORTER_OTLP_ENDPOINT=f"http://{HOST}:{silent.getsockname()[1]}")
        otel(BSP_MAX_QUEUE_SIZE="2", BSP_MAX_EXPORT_BATCH_SIZE="2", EXPORTER_OTLP_TIMEOUT="5")
        service = limited()
        service.score().raise_for_status()
        service.score().raise_for_status()
        with silent.accept()[0] as export:
            assert all(service.score().is_success for _ in range(10))
            shut_down(service)
            assert any(thread.name.startswith("OtelBatch") for thread in threading.enumerate())
            assert export.recv(4) == b"POST"


@pytest.mark.parametrize("off", [{"SDK_DISABLED": "TRUE"}, {"TRACES_EXPORTER": "none"}])
def test_an_endpoint_can_be_overruled(off, otel):
    otel(EXPORTER_OTLP_ENDPOINT=f"http://{HOST}:1", EXPORTER_OTLP_PROTOCOL="grpc", **off)
    assert tracing.start_tracing() is None


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"TRACES_EXPORTER": "zipkin"}, "otlp, console or none, not 'zipkin'"),
        ({"EXPORTER_OTLP_PROTOCOL": "grpc"}, "must be http/protobuf, not 'grpc'"),
        ({"EXPORTER_OTLP_TRACES_PROTOCOL": "http/json"}, "not 'http/json'"),
        ({"BSP_MAX_QUEUE_SIZE": "10"}, "max_queue_size"),
    ],
)
def test_the_service_does_not_start_on_variables_that_it_cannot_follow(
    variables, message, otel, run, monkeypatch, tmp_path
):
    monkeypatch.setenv("PET_HOME", str(tmp_path / "absent"))
    for name in "MAX_RETRIES", "TIMEOUT":  # the command sets them, and this puts them back
        monkeypatch.setenv(f"MLFLOW_HTTP_REQUEST_{name}", "1")
    otel(EXPORTER_OTLP_ENDPOINT=f"http://{HOST}:1", **variables)
    assert message in run("serve", "--host", HOST, "--port", 0, ok=False).err


def test_a_missing_exporter_names_the_extra(otel, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.http.trace_exporter", None)
    otel(EXPORTER_OTLP_TRACES_ENDPOINT=f"http://{HOST}:1/v1/traces")
    with pytest.raises(PetError, match=r"\[traces\]"):
        tracing.check_tracing()


SCRIPT = f"""
import os, sys
from service.tracing import start_tracing
assert start_tracing() is None and "opentelemetry" not in sys.modules
os.environ["OTEL_TRACES_EXPORTER"] = "console"
tracing = start_tracing()
headers = {{b"traceparent": b"{JOINING["traceparent"]}"}}
tracing.record(headers, {{"method": "GET", "route": "/version", "status": 200}}, 0.1)
tracing.close()
"""


@pytest.mark.parametrize(("propagators", "joins"), [("tracecontext", True), ("none", False)])
def test_nothing_is_imported_until_asked_and_the_console_gets_lines(propagators, joins, otel):
    otel(PROPAGATORS=propagators)
    [line] = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=ROOT).splitlines()
    assert (json.loads(line)["context"]["trace_id"] == f"0x{TRACE}") == joins


@pytest.mark.thorough
def test_every_worker_reports_its_memory_and_exports_its_spans_as_it_stops(
    receiver, otel, in_store, tmp_path
):
    otel(BSP_SCHEDULE_DELAY="600000")
    port = free_port()
    with (
        pet_service(tmp_path, "--workers", 2, "--grpc-port", port) as server,
        grpc.insecure_channel(f"{HOST}:{port}") as channel,
        ThreadPoolExecutor(8) as pool,
    ):

        def metrics():
            return samples(httpx.get(f"{server.url}/metrics"))

        def is_memory_of_both():
            children = psutil.Process(server.process.pid).children()
            own = sorted(each.memory_info().rss - each.memory_info().shared for each in children)
            return metrics()["pet_memory_bytes",] == pytest.approx(sum(own[-2:]), rel=0.02)

        eventually(lambda: metrics()["pet_workers",] == 2)
        assert all(pool.map(lambda _: score(server, headers=JOINING).is_success, range(40)))
        channel.unary_unary(GRPC_METHOD)(b"", metadata=list(JOINING.items()), timeout=30)
        eventually(is_memory_of_both)
        eventually(lambda: metrics()["pet_model_requests_total", "loans", "200"] == 40)
        assert not receiver.spans
        server.process.send_signal(signal.SIGTERM)
        server.process.wait(30)
    joined = Counter(span.name for span in receiver.spans if span.trace_id.hex() == TRACE)
    assert joined == {"POST /v1/models/{ref}/score": 40, f"POST {GRPC_METHOD}": 1}
    assert len(receiver.batches) == 2
