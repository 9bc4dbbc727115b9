"""The Open Inference Protocol, through Triton's own client."""

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.support.processes import HOST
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
