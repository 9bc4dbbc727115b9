"""A user who is no admin, on a real MLflow server with basic auth."""

import httpx
import pytest

import pet
import registry
from tests.support.processes import eventually, mlflow_server
from tests.support.service import LocalService
from tests.support.stores import fit_loans, force, mlflow_client

ADMIN, USER = ("admin", "an-admin-password"), ("analyst", "an-analyst-password")


@pytest.mark.thorough
def test_training_serving_and_deleting_without_being_an_admin(home, tmp_path, monkeypatch):
    (config := tmp_path / "auth.ini").write_text(
        f"[mlflow]\ndefault_permission = NO_PERMISSIONS\ndatabase_uri = sqlite:///{tmp_path}/a.db\n"
        f"admin_username = {ADMIN[0]}\nadmin_password = {ADMIN[1]}\n"
        "authorization_function = mlflow.server.auth:authenticate_request_basic_auth\n"
    )
    monkeypatch.setenv("MLFLOW_AUTH_CONFIG_PATH", str(config))
    monkeypatch.setenv("MLFLOW_FLASK_SERVER_SECRET_KEY", "only-for-this-test")
    with mlflow_server(tmp_path, options=["--app-name", "basic-auth"]) as server:
        user = dict(zip(("username", "password"), USER, strict=True))
        httpx.post(
            f"{server.url}/api/2.0/mlflow/users/create", json=user, auth=ADMIN
        ).raise_for_status()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", USER[0])
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", USER[1])
        for name in ("first", "loans"):
            force(name, registry.log_model(fit_loans("c4.4"), name))
        service = LocalService().step()
        assert service.score("first").status_code == 200

        mlflow_client().delete_registered_model("first")
        force("loans", registry.log_model(fit_loans("c4.4"), "loans"))
        assert [ref.name for ref in service.step().cache.entries] == ["loans"]
        assert eventually(lambda: service.score("first").status_code == 404)
        assert service.score().json()["version"] == 2

        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "a-wrong-password")
        assert service.step().score().json()["version"] == 2
        with pytest.raises(pet.PetError, match="MLFLOW_TRACKING_PASSWORD"):
            registry.load_model("loans")
        service.close()
