"""PostgreSQL and an S3 server, on loopback."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import pytest

from pet.sources.addresses import location_of
from tests.support.paths import ROOT
from tests.support.processes import HOST, Server, eventually, free_port, running

PASSWORD = "hunter2-Zq"  # of the role `ann`; the role `mlflow` needs none


def _require(program: Path | str | None, name: str) -> Path:
    if program is None:
        assert not os.environ.get("CI"), f"CI must install {name}"
        pytest.skip(f"{name} is not installed")
    return Path(program)


@contextmanager
def postgres_server() -> Iterator[int]:
    """Yields the port."""
    found = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    programs = _require(found, "PostgreSQL")
    folder, port = Path(tempfile.mkdtemp()), free_port()
    user = "postgres" if os.getuid() == 0 else None  # it refuses to run as root
    if user:
        shutil.chown(folder, user)

    def call(program: str, *arguments: Path | str) -> None:
        command: list[Path | str] = [programs / program, "-D", folder / "data", *arguments]
        subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    call("initdb", "-U", "mlflow", "-A", "trust", "-E", "UTF8", "--no-sync")
    rules = f"host all ann {HOST}/32 scram-sha-256\nhost all mlflow {HOST}/32 trust\n"
    (folder / "data/pg_hba.conf").write_text(rules)
    call("pg_ctl", "-l", folder / "log", "-o", f"-h {HOST} -p {port} -k {folder} -F", "start")
    try:
        admin = f"postgresql://mlflow@{HOST}:{port}/postgres"
        execute(admin, f"create role ann login superuser password '{PASSWORD}'")
        yield port
    finally:
        call("pg_ctl", "-m", "immediate", "stop")
        shutil.rmtree(folder)


def execute(address: str, statement: str) -> Any:
    """Run a statement on PostgreSQL, and give its rows if it has any."""
    import psycopg2

    connection = psycopg2.connect(address)
    connection.autocommit = True
    try:
        cursor = connection.cursor()
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else None
    finally:
        connection.close()


@contextmanager
def s3_server(folder: Path) -> Iterator[Server]:
    """SeaweedFS, which takes the keys of `s3_settings`."""
    path = f"{ROOT / '.venv/seaweedfs/bin'}{os.pathsep}{os.environ['PATH']}"
    weed = _require(shutil.which("weed", path=path), "SeaweedFS")
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    command = [
        *(weed, "server", "-s3", f"-dir={folder}", f"-ip={HOST}", f"-ip.bind={HOST}"),
        *(f"-s3.ip.bind={HOST}", "-s3.port.iceberg=0", "-master.telemetry=false"),
        *("-master.volumeSizeLimitMB=64", "-volume.max=100", "-master.raftHashicorp"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    settings = s3_settings(f"http://{HOST}:{ports['s3.port']}")
    settings["WEED_MASTER_VOLUME_GROWTH_COPY_1"] = "1"  # or the first write waits for more volumes
    with running(command, ports["s3.port"], folder, settings) as server:
        eventually(lambda: httpx.get(server.url).status_code, pause=0.2)
        yield server


def s3_settings(url: str) -> dict[str, str]:
    """The environment in which no client asks anything but this server."""
    return {
        "AWS_ENDPOINT_URL": url,
        "AWS_ENDPOINT_URL_S3": url,
        "MLFLOW_S3_ENDPOINT_URL": url,
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def put(address: str, data: bytes) -> str:
    """Store an object, and give its address back."""
    path: Any = location_of(address)
    with path.file_system.open_output_stream(path.key, compression=None) as file:
        file.write(data)
    return address
