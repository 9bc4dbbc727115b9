"""Inference over gRPC, and the outputs that it shares with REST, through Triton's own clients."""

import json
import os
import subprocess

import grpc
import httpx
import numpy as np
import polars as pl
import pytest
import tritonclient.grpc as triton
import tritonclient.http as triton_http
from tritonclient.grpc.service_pb2 import ModelInferRequest, ModelInferResponse
from tritonclient.utils import InferenceServerException

from pet.decision_log.reading import read_log
from service.models.cache import position
from tests.service.grpc.conftest import DECIDABLE, FRESH, MOST_BYTES, tensors
from tests.support.processes import HOST, eventually
from tests.support.service import samples

OF_POLICY = ["action", "rule", "grade", "points"]
FIELDS = {"INT64": "int64", "INT8": "int", "UINT16": "uint", "FP32": "fp32", "FP64": "fp64"}


@pytest.fixture(params=[triton, triton_http], ids=["grpc", "rest"])
def infer(request, both):
    """Gives each output that came back, as a list."""
    form = request.param
    address = both.address if form is triton else f"{HOST}:{both.http.port}"

    def infer(table, names=(), model="loans", **parameters):
        result = client.infer(
            model,
            tensors(table, form),
            outputs=[form.InferRequestedOutput(name) for name in names] or None,
            headers=dict(both.root),  # the HTTP client adds to it
            parameters=parameters,
        )
        reply = result.get_response(as_json=True) if form is triton else result.get_response()
        arrays = {each["name"]: result.as_numpy(each["name"]) for each in reply["outputs"]}
        return {
            name: [text.decode() for text in array] if array.dtype == object else array.tolist()
            for name, array in arrays.items()
        }

    with form.InferenceServerClient(address) as client:
        yield infer


def typed(table, **datatypes):
    request = ModelInferRequest(model_name="loans")
    for column in table:
        datatype = datatypes.get(column.name, "BYTES" if column.dtype == pl.String else "FP64")
        contents = request.inputs.add(name=column.name, datatype=datatype, shape=[len(table), 1])
        if datatype == "BYTES":
            contents.contents.bytes_contents.extend(map(str.encode, column))
        else:
            getattr(contents.contents, f"{FIELDS[datatype]}_contents").extend(column.to_numpy())
    return request


def test_health_and_metadata(both, client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("loans", headers=both.root)
    assert not client.is_model_ready("loans", "9", headers=both.root)
    assert client.get_server_metadata(both.root).name == "petserve"
    about = client.get_model_metadata("loans", "1", both.root)
    rest = both.get("/v2/models/loans").json()
    for side in "inputs", "outputs":
        listed = [[each.name, each.datatype, each.shape] for each in getattr(about, side)]
        assert listed == [list(each.values()) for each in rest[side]]
    assert [each.name for each in about.inputs] == DECIDABLE.columns
    assert [each.name for each in about.outputs][3:] == [*OF_POLICY, "rejected"]


def test_features_alone_get_the_usual_outputs(infer, fitted):
    found = infer(FRESH)
    assert list(found) == ["probabilities", "warnings", "decision_id"]
    assert found["probabilities"] == fitted.predict_proba(FRESH).tolist()
    priors = {"bad": 0.02, "good": 0.98}
    expected = fitted.model_.score(FRESH, priors=priors).probabilities
    assert infer(FRESH, priors=json.dumps(priors))["probabilities"] == expected.tolist()


@pytest.mark.parametrize("blanks", [[3], list(range(40))], ids=["one", "all"])
def test_empty_text_is_missing(both, infer, fitted, blanks):
    sent = FRESH.with_columns(FRESH["region"].clone().scatter(blanks, ""))
    expected = fitted.model_.score(sent.with_columns(pl.col("region").replace("", None)))
    assert infer(sent)["probabilities"] == expected.probabilities.tolist()
    reply = ModelInferResponse.FromString(both.call("ModelInfer", typed(sent), both.root)[1])
    assert reply.outputs[0].contents.fp64_contents == expected.probabilities.ravel().tolist()


def test_the_policys_outputs_are_pythons_and_an_action_is_logged(both, infer, with_policy):
    expected = with_policy.decide(DECIDABLE).to_frame().select(OF_POLICY).fill_null("")
    assert expected.select("action", "rule").n_unique() == 3
    found = infer(DECIDABLE, [*OF_POLICY, "decision_id"])
    graded = infer(FRESH, ["grade", "points", "decision_id"])
    decided, scored = found.pop("decision_id"), graded.pop("decision_id")
    assert found == expected.to_dict(as_series=False)
    assert graded == {name: found[name] for name in graded}
    records = pl.concat(read_log(both.folder / "log", "loans"), how="diagonal_relaxed")
    actions = dict(records.select("decision_id", "action").rows())
    assert [actions[each] for each in decided] == found["action"]
    assert {actions[each] for each in scored} == {None}
    with pytest.raises(InferenceServerException, match="'exposure' is absent"):
        infer(FRESH, ["action"])
    with pytest.raises(InferenceServerException, match="no output 'action'"):
        infer(FRESH, ["action"], "tried")


@pytest.mark.parametrize("bad", [[], [0, 7, 39], list(range(40))], ids=["none", "some", "all"])
def test_rejects_keep_their_places(infer, bad):
    names = ["probabilities", "warnings", *OF_POLICY]
    odd = DECIDABLE.with_columns(DECIDABLE["region"].clone().scatter(8, "mars"))
    whole = infer(odd, names)
    spoilt = odd.with_columns(odd["age"].cast(pl.String).scatter(bad, "old"))
    found = infer(spoilt, [*names, "decision_id", "rejected"], rejects=True)
    for name in names:
        blank = {"probabilities": [np.nan] * 2, "points": np.nan}.get(name, "")
        expected = [blank if row in bad else each for row, each in enumerate(whole[name])]
        np.testing.assert_equal(found[name], expected)
    assert [row for row, reason in enumerate(found["rejected"]) if "age: " in reason] == bad
    for row, name in enumerate(found["decision_id"]):
        assert name == "" if row in bad else name.endswith(f"-{row}")
    assert infer(spoilt, rejects=True)["rejected"] == found["rejected"]
    if bad:
        with pytest.raises(InferenceServerException, match="'old'"):
            infer(spoilt)


def test_a_reject_is_null_in_json_and_rest_takes_no_costs(both):
    rows = DECIDABLE.head(2).with_columns(age=pl.Series(["old", "40"]))
    inputs = [{"name": c.name, "shape": [2], "datatype": "BYTES", "data": [*c]} for c in rows]
    url = f"{both.http.url}/v2/models/loans/infer"
    reply = httpx.post(f"{url}?rejects=true", json={"inputs": inputs}, headers=both.root).json()
    assert [each is None for each in reply["outputs"][0]["data"]] == [True, True, False, False]
    assert reply["parameters"]["rows_rejected"] == 1
    body = {"inputs": inputs, "outputs": [{"name": "action"}]}
    refused = httpx.post(f"{url}?capacity=decline=0.5", json=body, headers=both.root)
    assert "use /decide" in refused.json()["error"]


@pytest.mark.parametrize("age", FIELDS)
def test_typed_contents_get_a_typed_reply(both, fitted, age):
    request = typed(FRESH, age=age)
    request.id = "r1"
    request.parameters["prior"].double_param = 0.1
    reply = ModelInferResponse.FromString(both.call("ModelInfer", request, both.root)[1])
    assert reply.outputs[0].contents.fp64_contents == fitted.predict_proba(FRESH).ravel().tolist()
    assert (reply.id, reply.model_version, reply.outputs[0].shape) == ("r1", "1", [40, 2])
    assert json.loads(reply.parameters["classes"].string_param) == ["bad", "good"]
    assert reply.parameters["warning"].string_param.startswith("ignored 'prior'")
    assert not reply.raw_output_contents


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda r: r.ClearField("inputs"), "no inputs"),
        (lambda r: r.inputs[0].ClearField("shape"), "its shape"),
        (lambda r: r.inputs[0].shape.__setitem__(1, -1), "its shape"),
        (lambda r: r.inputs[0].shape.__setitem__(0, 3), "different numbers of rows"),
        (lambda r: setattr(r.inputs[0], "datatype", "FP32"), "has 0 values"),
        (lambda r: setattr(r.inputs[0], "datatype", "FP16"), "cannot hold"),
        (lambda r: setattr(r.inputs[0], "name", "income"), "duplicate"),
        (lambda r: r.inputs[2].contents.bytes_contents.__setitem__(0, b"\xff"), "not UTF-8"),
        (lambda r: r.raw_input_contents.extend([bytes(320)] * 4), "and no contents"),
        (lambda r: r.parameters["strict"].SetInParent(), "strict"),
    ],
)
def test_a_faulty_request_is_refused_with_its_cause(both, spoil, said):
    spoil(request := typed(FRESH))
    status, error = both.call("ModelInfer", request, both.root)
    assert status == "INVALID_ARGUMENT" and said in error.details()


@pytest.mark.parametrize("raw", [b"\5\0\0\0nort", b"\5\0", b"\1\0\0\0\xff", bytes(8), b""])
def test_raw_text_must_fill_its_shape_exactly(both, raw):
    request = ModelInferRequest(model_name="loans", raw_input_contents=[raw])
    request.inputs.add(name="region", datatype="BYTES", shape=[1])
    status, error = both.call("ModelInfer", request, both.root)
    assert status == "INVALID_ARGUMENT" and error.details().startswith("input 'region'")


def test_limits(both):
    assert both.call("ModelInfer", b"\xff", both.root)[0] == "INVALID_ARGUMENT"
    assert both.call("ModelInfer", typed(pl.concat([FRESH] * 125)), both.root)[0] == "OK"
    status, error = both.call("ModelInfer", typed(pl.concat([FRESH] * 126)), both.root)
    assert status == "RESOURCE_EXHAUSTED" and "5,000 rows" in error.details()
    long = typed(FRESH)
    long.id = "x" * MOST_BYTES
    for compression in None, grpc.Compression.Gzip:
        status, _ = both.call("ModelInfer", long, both.root, compression=compression)
        assert status == "RESOURCE_EXHAUSTED"


def test_the_routing_key_chooses_the_canary(both, client):
    eventually(lambda: both.get("/v1/models/tried").json()["canary"]["loaded"])
    for key in map(str, range(20)):
        result = client.infer("tried", tensors(FRESH), headers=both.root | {"pet-routing-key": key})
        is_canary = position("tried", 2, key.encode()) < 0.5
        assert result.get_response().model_version == "12"[is_canary]


def test_a_call_is_in_the_logs_and_the_metrics(both):
    headers = both.knows(both.key("shop")) | {"x-request-id": "order-7"}
    assert both.call("ModelInfer", typed(FRESH), headers)[0] == "OK"
    [line] = both.logged("order-7")
    route = "/inference.GRPCInferenceService/ModelInfer"
    told = {"route": route, "status": 200, "caller": "shop", "model": "loans", "rows": 40}
    assert line.items() >= told.items()
    records = pl.concat(read_log(both.folder / "log", "loans"), how="diagonal_relaxed")
    assert records.filter(request_id="order-7")["caller"].to_list() == ["shop"] * 40
    assert samples(both.get("/metrics"))["pet_caller_requests_total", "shop", "200"] == 2


KSERVE = """
import asyncio, json, sys
import numpy as np
from kserve import InferenceGRPCClient, InferInput, InferRequest
from kserve.protocol.infer_type import RequestedOutput

async def main(address, columns):
    key = [("authorization", "Bearer root")]
    client = InferenceGRPCClient(address)
    assert await client.is_server_live() and await client.is_server_ready()
    assert await client.is_model_ready("loans", headers=key)
    for is_raw in True, False:
        inputs = []
        for name, cells in columns.items():
            is_text = isinstance(cells[0], str)
            inputs.append(InferInput(name, [len(cells)], "BYTES" if is_text else "FP64"))
            array = np.array(cells, object if is_text else float)
            inputs[-1].set_data_from_numpy(array, binary_data=is_raw)
        outputs = [RequestedOutput("probabilities"), RequestedOutput("action")]
        request = InferRequest("loans", inputs, request_outputs=outputs)
        chances, actions = (await client.infer(request, headers=key)).outputs
        texts = [x.decode() if isinstance(x, bytes) else x for x in actions.as_numpy()]
        print(json.dumps([chances.as_numpy().tolist(), texts]))

asyncio.run(main(sys.argv[1], json.load(sys.stdin)))
"""


@pytest.mark.skipif(
    not os.environ.get("KSERVE_PYTHON"),
    reason="KServe needs an environment of its own; KSERVE_PYTHON names its interpreter",
)
def test_kserves_own_client(both, with_policy):
    command = os.environ["KSERVE_PYTHON"], "-c", KSERVE, both.address
    columns = json.dumps(DECIDABLE.to_dict(as_series=False))
    out = subprocess.check_output(command, input=columns, text=True, timeout=120)
    decided = with_policy.decide(DECIDABLE)
    expected = [decided.probabilities.tolist(), decided.actions]
    assert list(map(json.loads, out.splitlines())) == [expected] * 2
