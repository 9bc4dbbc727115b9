"""Starting and stopping a service that has a gRPC port."""

import signal
import socket
import subprocess
import sys
import threading

import grpc
import pytest
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException

from tests.service.grpc.conftest import FRESH, tensors
from tests.service.grpc.test_access import request_for
from tests.support.processes import HOST, PET, eventually, free_port, pet_service


def test_a_missing_extra_is_named(in_store, run, monkeypatch):
    monkeypatch.setattr("os.environ", {"PET_HOME": str(in_store)})
    monkeypatch.setitem(sys.modules, "open_inference.grpc.service", None)
    assert "'.[grpc]'" in run("serve", "--port", 0, "--grpc-port", 0, ok=False).err


@pytest.mark.thorough
@pytest.mark.parametrize("is_own", [False, True])
def test_a_taken_port_is_refused(in_store, both, is_own):
    port = str(free_port()) if is_own else both.address.partition(":")[2]
    command = [*PET, "serve", "--port", port if is_own else "0", "--grpc-port", port]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and f"cannot listen on {HOST}:{port}" in done.stderr


@pytest.mark.thorough
@pytest.mark.parametrize("workers", [1, 2])
def test_without_keys_on_loopback_and_calls_in_progress_finish(in_store, tmp_path, workers):
    port = free_port()
    address = f"{HOST}:{port}"
    go_on = threading.Event()

    def slowly():
        go_on.wait(60)
        yield request_for("ModelInfer").SerializeToString()

    def is_refused():
        try:
            return not client.is_server_live()
        except InferenceServerException:
            return True

    with (
        pet_service(tmp_path, "--grpc-port", port, "--workers", workers) as server,
        triton.InferenceServerClient(address) as client,
        grpc.insecure_channel(address) as channel,
        socket.create_connection((HOST, server.port)) as unfinished,
    ):
        # HTTP is still draining when gRPC must stop taking calls.
        unfinished.sendall(b"POST /v1/models/loans/score HTTP/1.1\r\nHost: localhost\r\n")
        unfinished.sendall(b"Content-Length: 9\r\n\r\n")
        method = "/inference.GRPCInferenceService/ModelInfer"
        call = channel.stream_unary(method).future(slowly(), timeout=60)
        assert client.infer("loans", tensors(FRESH)).as_numpy("probabilities").shape == (40, 2)
        server.process.send_signal(signal.SIGTERM)
        eventually(is_refused, 20)
        go_on.set()
        assert triton.service_pb2.ModelInferResponse.FromString(call.result()).model_version == "1"
        unfinished.close()
        assert server.process.wait(30) in (0, -signal.SIGTERM)
    assert "Traceback" not in server.log.read_text()
