"""One real service with keys. Its stubs and Triton's cannot be in the same process."""

import json
from dataclasses import dataclass
from pathlib import Path

import grpc
import httpx
import pytest
import tritonclient.grpc as triton
from tritonclient.utils import np_to_triton_dtype

import registry
from service.keys import add_key
from tests.support.processes import HOST, Server, eventually, free_port, pet_service
from tests.support.stores import champion, force
from tests.support.tables import loans

FRESH = loans(40, 3).drop("outcome")
DECIDABLE = FRESH.with_columns(exposure=FRESH["amount"] * 0.9)
POLICY = {
    "class": "bad",
    "costs": {
        "approve": {"good": 0, "bad": {"column": "exposure"}},
        "decline": {"good": 900, "bad": 0},
    },
    "rules": [{"name": "young", "when": [["age", "<", 30]], "action": "decline"}],
    "points": {"score": 600, "odds": 50, "double": 20},
    "grades": {"A": 0.1, "B": 0.3, "C": 1},
}
MOST_BYTES = 2**21


def tensors(table, client=triton):
    arrays = {column.name: column.to_numpy() for column in table}
    return [
        client.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(
            array
        )
        for name, array in arrays.items()
    ]


@dataclass
class Both:
    """A service on both transports. `root` has the header of a key with every right."""

    http: Server
    address: str
    folder: Path
    channel: grpc.Channel
    root: dict

    def key(self, name, models=("*",), may=("score",), rate=None):
        secret = add_key(self.folder / "keys.json", name, models, may, rate)[0]
        return {"authorization": f"Bearer {secret}"}

    def knows(self, headers):
        eventually(lambda: self.call("ServerMetadata", b"", headers)[0] == "OK", 10, 0.02)
        return headers

    def call(self, method, message, headers, **more):
        """The status's name, and the reply's bytes or else the error."""
        send = self.channel.unary_unary(f"/inference.GRPCInferenceService/{method}")
        data = message if isinstance(message, bytes) else message.SerializeToString()
        try:
            return "OK", send(data, metadata=list(headers.items()), timeout=30, **more)
        except grpc.RpcError as error:
            return error.code().name, error

    def get(self, path, headers=None):
        return httpx.get(self.http.url + path, headers=headers or self.root)

    def logged(self, request_id):
        lines = map(json.loads, self.http.log.read_text().splitlines())
        return [line for line in lines if line.get("request_id") == request_id]


@pytest.fixture(scope="session")
def with_policy():
    return champion().model_.with_policy(policy=POLICY, rows=DECIDABLE)


@pytest.fixture(scope="session")
def both(new_home, with_policy):
    """`loans` has the policy, and `tried` has none, and a canary with half of its callers."""
    folder = new_home()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PET_HOME", str(folder))
        nothing = {"importance": [], "effects": [], "tree": None}
        patch.setattr("pet.report.page._explanation", lambda *_: nothing)
        registry.log_model(with_policy, "loans")
        for _ in range(2):
            registry.log_model(champion(), "tried")
        force("loans", 1)
        force("tried", 1)
        registry.canary("tried", 2, share="50%")
    add_key(folder / "keys.json", "first", ["*"], ["score"], None)
    port = free_port()
    env = {
        "PET_HOME": str(folder),
        "PET_GRPC_PORT": str(port),
        "PET_API_KEYS": "root",
        "PET_KEYS_FILE": str(folder / "keys.json"),
        "PET_DECISION_LOG": str(folder / "log"),
        "PET_MAX_BODY_BYTES": str(MOST_BYTES),
        "PET_MAX_ROWS": "5000",
    }
    address = f"{HOST}:{port}"
    with pet_service(folder, env=env) as server, grpc.insecure_channel(address) as channel:
        yield Both(server, address, folder, channel, {"authorization": "Bearer root"})


@pytest.fixture
def client(both):
    with triton.InferenceServerClient(both.address) as client:
        yield client
