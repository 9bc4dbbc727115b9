"""What the decision log costs the service: python -m benchmarks.logging_rate

Two one-worker services, with the log off and on, take the same requests in alternating rounds. The
measure is each one's processor time, which a busy machine disturbs less than the clock. The
logging service is also charged the time that it takes to settle what it wrote.
"""

import http.client
import io
import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.monitoring import loans
from pet.decision_log.compaction import settle_all
from pet.decision_log.reading import read_log
from tests.support.processes import HOST, PET, Server, environment, pet_service

ROUNDS = 15
JSON, PARQUET = "application/json", "application/vnd.apache.parquet"
# Rows, type, and requests a round. Each case fits in one segment, or the service would begin to
# settle it meanwhile, and that work would count twice.
CASES = ((1, JSON, 1000), (1000, JSON, 40), (50_000, PARQUET, 1))


def _body(rows: pl.DataFrame, media: str) -> bytes:
    if media == JSON:
        return json.dumps({"rows": rows.to_dicts()}).encode()
    rows.write_parquet(out := io.BytesIO())
    return out.getvalue()


def _seconds(server: Server, body: bytes, media: str, n_requests: int) -> float:
    process = psutil.Process(server.process.pid)
    connection = http.client.HTTPConnection(HOST, server.port)
    before = sum(process.cpu_times()[:2])
    for _ in range(n_requests):
        headers = {"content-type": media, "accept": media}
        connection.request("POST", "/v1/models/loans@v1/score", body, headers)
        reply = connection.getresponse()
        text = reply.read()
        assert reply.status == 200, text
    connection.close()
    return float(sum(process.cpu_times()[:2]) - before)


def _settling_seconds(log: Path, n_rows: int) -> float:
    """On a copy, which has no live writer."""
    copy = shutil.copytree(log, log.with_name("copy"))
    before = time.process_time()
    settle_all(copy)
    seconds = time.process_time() - before
    assert sum(map(len, read_log(copy, "loans", columns=["time"]))) == n_rows
    shutil.rmtree(copy)
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        log, env = folder / "log", {"PET_HOME": str(folder / "home"), "PET_DECISION_LOG": ""}
        loans(5000, np.random.default_rng(0)).write_csv(folder / "loans.csv")
        train = [*PET, "train", "loans.csv", "--target", "outcome", "--name", "loans"]
        subprocess.run(train, cwd=folder, env=environment(env), check=True, capture_output=True)
        with (
            pet_service(folder, env=env, until="live") as off,
            pet_service(folder, env=env | {"PET_DECISION_LOG": str(log)}, until="live") as on,
        ):
            print("| Request | Log off, ms | Log on, ms | Settling, ms | Rate kept |")
            for n_rows, media, n_requests in CASES:
                rows = loans(n_rows, np.random.default_rng(1)).drop("outcome")
                body, total = _body(rows, media), ROUNDS * n_requests
                for server in (off, on):
                    _seconds(server, body, media, 3)
                _settling_seconds(log, 3 * n_rows)
                shutil.rmtree(log)
                rounds = [
                    [_seconds(server, body, media, n_requests) for server in (off, on)]
                    for _ in range(ROUNDS)
                ]
                plain, logged = map(sum, zip(*rounds, strict=True))
                settling = _settling_seconds(log, total * n_rows)
                shutil.rmtree(log)
                times = " | ".join(f"{1000 * s / total:.3g}" for s in (plain, logged, settling))
                print(f"| {n_rows:,} as {media} | {times} | {plain / (logged + settling):.0%} |")


if __name__ == "__main__":
    main()
