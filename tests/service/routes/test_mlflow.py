"""MLflow's formats, against its own scoring server."""

import httpx

from tests.support.processes import BIN, HOST, free_port, running
from tests.support.tables import loans

FRESH = loans(40, 3).drop("outcome")


def test_our_invocations_answer_as_mlflows_own_server_does(local, store, tmp_path, fitted):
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
            ours = local.post("/v1/models/loans/invocations", **request).json()
            assert ours["predictions"] == theirs["predictions"]
            assert [p["bad"] for p in ours["predictions"]] == fitted.predict_proba(FRESH)[
                :, 0
            ].tolist()
    refused = local.post("/v1/models/loans/invocations", json={"rows": rows}).json()
    assert refused["error_code"] == "BAD_REQUEST"
    assert "PET_DEFAULT_MODEL" in local.post("/invocations", **requests[0]).json()["message"]
