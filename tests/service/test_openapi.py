"""The OpenAPI document, against the service."""

import subprocess

from service.openapi import as_yaml
from tests.support.paths import ROOT
from tests.support.processes import BIN, environment


def test_the_openapi_file_is_current():
    assert (ROOT / "openapi.yaml").read_text() == as_yaml(), "run `make openapi`"


def test_schemathesis_finds_no_500_and_no_reply_outside_the_schema(service, tmp_path):
    # Most requests go to a model that exists, or they would all end at 404.
    (tmp_path / "schemathesis.toml").write_text('[parameters]\nref = "loans"\nversion = "1"\n')
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    command = [BIN / "schemathesis", "run", ROOT / "openapi.yaml", "--url", service.url]
    command += ["--checks", f"{checks},response_schema_conformance", "--seed", "1"]
    command += ["--max-examples", "20", "--phases", "examples,coverage,fuzzing"]
    command += ["--suppress-health-check", "filter_too_much"]  # few drawn bodies are valid
    done = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]
    assert '"crashed"' not in service.log.read_text()
