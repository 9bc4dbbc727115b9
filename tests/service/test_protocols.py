"""Other people's clients, unmodified."""

import subprocess

import httpx
import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from benchmarks.processes import BIN, HOST, environment, free_port, running
from service.openapi import as_yaml
from tests.support.paths import ROOT
from tests.support.tables import loans

FRESH = loans(40, 3).drop("outcome")


@pytest.fixture
def client(service):
    with triton.InferenceServerClient(f"{HOST}:{service.port}") as client:
        yield client


def tensors(table, binary=True, shape=(-1,)):
    arrays = {column.name: column.to_numpy().reshape(shape) for column in table}
    return [
        triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(
            array, binary
        )
        for name, array in arrays.items()
    ]


def test_triton_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("loans") and not client.is_model_ready("theirs")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    about = client.get_model_metadata("loans", "2")
    assert (about["versions"], [each["name"] for each in about["inputs"]]) == (["2"], FRESH.columns)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_triton_infers(client, fitted, binary, shape):
    outputs = None if binary else [triton.InferRequestedOutput("probabilities", binary_data=False)]
    result = client.infer(
        "loans@champion",
        tensors(FRESH, binary, shape),
        outputs=outputs,
        request_id="r1",
        request_compression_algorithm="gzip" if len(shape) == 2 else None,
    )
    assert np.array_equal(result.as_numpy("probabilities"), fitted.predict_proba(FRESH))
    assert result.get_response().items() >= {"id": "r1", "model_version": "1"}.items()


def test_triton_hears_of_errors_and_warnings(client):
    with pytest.raises(InferenceServerException, match="'age' is absent"):
        client.infer("loans", tensors(FRESH.drop("age")))
    odd = tensors(FRESH.with_columns(FRESH["region"].clone().scatter(1, "mars")))
    assert b"mars" in client.infer("loans", odd).as_numpy("warnings")[1]
    with pytest.raises(InferenceServerException, match="mars"):
        client.infer("loans", odd, parameters={"strict": True})


def test_our_invocations_answer_as_mlflows_own_server_does(http, store, tmp_path, fitted):
    port, rows = free_port(), FRESH.to_dicts()
    command = [BIN / "mlflow", "models", "serve", "-m", "models:/loans@champion"]
    command += ["--env-manager", "local", "--host", HOST, "--port", port]
    requests = [
        {"json": {"dataframe_split": {"columns": FRESH.columns, "data": FRESH.rows()}}},
        {"json": {"dataframe_records": rows}},
        {"json": {"instances": rows}},
        {"json": {"inputs": FRESH.to_dict(as_series=False)}},
        {"content": FRESH.write_csv(), "headers": {"content-type": "text/csv"}},
    ]
    env = {"MLFLOW_TRACKING_URI": f"sqlite:///{store}/mlflow.db"}
    with running(command, port, tmp_path, env) as server:
        server.wait_for("/ping")
        for request in requests:
            theirs = httpx.post(f"{server.url}/invocations", **request).json()
            ours = http.post("/v1/models/loans/invocations", **request).json()
            assert ours["predictions"] == theirs["predictions"]
            assert [p["bad"] for p in ours["predictions"]] == fitted.predict_proba(FRESH)[
                :, 0
            ].tolist()
    refused = http.post("/v1/models/loans/invocations", json={"rows": rows}).json()
    assert refused["error_code"] == "BAD_REQUEST"
    assert "PET_DEFAULT_MODEL" in http.post("/invocations", **requests[0]).json()["message"]


def test_the_openapi_file_is_current():
    assert (ROOT / "openapi.yaml").read_text() == as_yaml(), "run `make openapi`"


def test_schemathesis_finds_no_500_and_no_reply_outside_the_schema(service, tmp_path):
    # Most requests go to a model that exists, or they would all end at 404.
    (tmp_path / "schemathesis.toml").write_text('[parameters]\nref = "loans"\nversion = "1"\n')
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    command = [BIN / "schemathesis", "run", ROOT / "openapi.yaml", "--url", service.url]
    command += ["--checks", f"{checks},response_schema_conformance", "--seed", "1"]
    command += ["--max-examples", "20", "--phases", "examples,coverage,fuzzing"]
    done = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]
    assert '"crashed"' not in service.log.read_text()
