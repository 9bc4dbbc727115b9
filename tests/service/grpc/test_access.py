"""Keys over gRPC: every method against every right, hidden models and rates."""

import itertools
import subprocess
import sys
import threading

from tritonclient.grpc import service_pb2 as messages

from tests.service.grpc.conftest import MOST_BYTES
from tests.service.test_access import ANY_KEY, PUBLIC, RIGHTS
from tests.support.tables import ROW

# Each method has the sets of rights that open it on a bare name.
NEEDS = {
    "ServerLive": PUBLIC,
    "ServerReady": PUBLIC,
    "ServerMetadata": ANY_KEY,
    "ModelReady": [{"score"}, {"describe"}],
    "ModelMetadata": [{"describe"}],
    "ModelInfer": [{"score"}],
}
LIST_METHODS = """
from open_inference.grpc.protocol import DESCRIPTOR
print(*DESCRIPTOR.services_by_name["GRPCInferenceService"].methods_by_name)
"""


def request_for(method, name="loans", version=""):
    if method == "ModelInfer":
        request = messages.ModelInferRequest(model_name=name, model_version=version)
        for column, cell in ROW.items():
            contents = {"bytes_contents": [str(cell).encode()]}
            request.inputs.add(name=column, datatype="BYTES", shape=[1], contents=contents)
        return request
    named = {"name": name, "version": version} if method.startswith("Model") else {}
    return getattr(messages, f"{method}Request")(**named)


def test_every_method_against_every_right(both):
    mixes = [set(mix) for n in range(1, 5) for mix in itertools.combinations(sorted(RIGHTS), n)]
    mixes = [mix for mix in mixes if mix - {"metrics"} != {"choose"}]
    callers = [(mix, both.key(f"k{at}", may=list(mix))) for at, mix in enumerate(mixes)]
    both.knows(callers[-1][1])
    methods = subprocess.check_output([sys.executable, "-c", LIST_METHODS], text=True).split()
    assert sorted(methods) == sorted(NEEDS)
    refs = ("loans", ""), ("loans", "1"), ("loans@champion", "")
    for method, ref in itertools.product(methods, refs):
        needs = NEEDS[method]
        request = request_for(method, *ref)
        further = set() if ref == refs[0] else {"choose"}
        for wrong in {}, {"authorization": "Bearer pet_wrong"}, {"authorization": "Bearer"}:
            status, _ = both.call(method, request, wrong)
            assert status == ("OK" if needs == PUBLIC else "UNAUTHENTICATED"), method
        for mix, headers in callers:
            is_allowed = isinstance(needs, str) or any(each | further <= mix for each in needs)
            status, _ = both.call(method, request, headers)
            assert status == ("OK" if is_allowed else "PERMISSION_DENIED"), (method, ref, mix)


def test_own_priors_need_choose(both):
    request = request_for("ModelInfer")
    request.parameters["priors"].string_param = '{"bad": 0.1, "good": 0.9}'
    status, error = both.call("ModelInfer", request, both.knows(both.key("scorer")))
    assert status == "PERMISSION_DENIED" and "'choose'" in error.details()


def test_a_model_outside_the_keys_looks_absent(both):
    other = both.knows(both.key("other", ["tried"], list(RIGHTS)))
    for method in "ModelMetadata", "ModelInfer":
        status, hidden = both.call(method, request_for(method), other)
        _, absent = both.call(method, request_for(method, "leans"), both.root)
        assert status == absent.code().name == "NOT_FOUND"
        assert hidden.details() == absent.details().replace("leans", "loans")
    assert both.call("ModelReady", request_for("ModelReady"), other) == ("OK", b"")


def test_a_keys_rate_covers_both_transports(both):
    slow = both.knows(both.key("slow", rate=0.01))
    status, error = both.call("ServerMetadata", b"", slow)
    assert status == "RESOURCE_EXHAUSTED"
    assert 90 <= int(dict(error.trailing_metadata())["retry-after"]) <= 100
    assert both.get("/version", slow).status_code == 429


def test_no_message_is_read_without_a_key(both):
    """The answer comes while the message is still unsent."""
    answered = threading.Event()

    def late():
        answered.wait(30)
        yield bytes(MOST_BYTES)

    for method, status in ("ModelInfer", "UNAUTHENTICATED"), ("ServerLive", "OK"):
        send = both.channel.stream_unary(f"/inference.GRPCInferenceService/{method}")
        assert send.future(late(), timeout=20).code().name == status
    answered.set()
