"""HTTP beside `mlflow models serve` and MLServer. Servers run on one core, and wrk on another."""

import io
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import polars as pl
import psutil

import pet
import registry
from benchmarks.command_line import print_table
from service.keys import add_key
from tests.support.datasets import Dataset, load, numbered
from tests.support.processes import BIN, HOST, PET, Server, environment, free_port, running

SECONDS, ROUNDS, BODIES = 5, 3, 200
N_WORDS = 50
COSTS = {"offer": {"<=50K": 1, ">50K": -4}, "skip": {"<=50K": 0, ">50K": 0}}
GRADES = {"A": 0.01, "B": 0.03, "C": 0.1, "D": 0.3, "E": 1}
Target = tuple[str, str, Sequence[Any]]  # a name, a URL, and the bodies to send in turn

_WRK = """
local requests, at = {}, 0
local headers = {["Content-Type"] = "application/json", Authorization = io.lines("authorization")()}
init = function()
  for body in io.lines("bodies") do
    table.insert(requests, wrk.format("POST", nil, headers, body))
  end
end
request = function() at = at % #requests + 1; return requests[at] end
"""
# MLServer's environment has its own scikit-learn, so its forest is fitted there.
_FIT_FOREST = """
import joblib, numpy, sklearn.ensemble
forest = sklearn.ensemble.RandomForestClassifier(100, random_state=0)
joblib.dump(forest.fit(numpy.load("x.npy"), numpy.load("y.npy")), "model.joblib")
"""


def _key(folder: Path) -> dict[str, str]:
    """The header with the service's key. Every server is sent it."""
    return {"authorization": (folder / "authorization").read_text()}


def _load(folder: Path, url: str, bodies: Sequence[Any], seconds: int) -> str:
    """What wrk reports."""
    (folder / "bodies").write_text("\n".join(map(json.dumps, bodies)))
    (folder / "post.lua").write_text(_WRK)
    command = f"taskset -c 1 wrk -t1 -c8 -d{seconds} --timeout 30 --latency -s post.lua".split()
    out = subprocess.check_output([*command, url], cwd=folder, text=True)
    if "Non-2xx" in out:
        raise RuntimeError(out)
    return out


def _warm(folder: Path, url: str, body: Any) -> None:
    """Have the model loaded, before anything is measured."""
    httpx.post(url, json=body, headers=_key(folder), timeout=60).raise_for_status()


def _wrk(folder: Path, url: str, bodies: Sequence[Any]) -> tuple[float, float]:
    """Requests a second, and the 99th percentile in milliseconds."""
    _warm(folder, url, bodies[0])
    out = _load(folder, url, bodies, SECONDS)
    found = re.search(r"99%\s+([\d.]+)(us|ms|s).*Requests/sec:\s+([\d.]+)", out, re.DOTALL)
    if not found:
        raise RuntimeError(out)
    time.sleep(1)  # for the requests that wrk left behind
    return float(found[3]), float(found[1]) * {"us": 1e-3, "ms": 1, "s": 1e3}[found[2]]


def _race(title: str, folder: Path, targets: Sequence[Target]) -> None:
    found = np.array([[_wrk(folder, *target[1:]) for target in targets] for _ in range(ROUNDS)])
    ratios = np.median(found[:, :1, 0] / found[:, :, 0], axis=0)
    rows = [
        [name, f"{rate:,.0f}", f"{ratio:.2f}", f"{slowest:.1f}"]
        for (name, *_), (rate, slowest), ratio in zip(
            targets, np.median(found, axis=0), ratios, strict=True
        )
    ]
    print_table(title, ["server", "requests a second", "ours over theirs", "99%, ms"], rows)


def _processor_time(folder: Path, server: Server, path: str, bodies: Sequence[Any]) -> float:
    """The server's microseconds a request, which a busy machine disturbs less than its rate."""
    _warm(folder, server.url + path, bodies[0])
    process = psutil.Process(server.process.pid)
    before = sum(process.cpu_times()[:2])
    n_requests = re.findall(r"(\d+) requests in", _load(folder, server.url + path, bodies, 1))[0]
    return 1e6 * (sum(process.cpu_times()[:2]) - before) / int(n_requests)


def beside_bare_route(
    folder: Path, ours: Server, bare: Server, rows: list[Any], rounds: int
) -> None:
    """`adult` is the default model, and the others are those of `log_policies`."""
    requests: Sequence[tuple[int, str, str, dict[str, Any]]] = (
        (1, "score", "adult/score", {}),
        (1, "decide, with costs", "adult/decide", {"costs": COSTS}),
        (1, "decide, by a stored policy", "adult-policy@v1/decide", {}),
        (1, "decide, by one with ten rules", "adult-ruled@v1/decide", {}),
        (1, "decide, by one with a capacity", "adult-capped@v1/decide", {}),
        (1000, "score", "adult/score", {}),
        (1000, "decide, with costs", "adult/decide", {"costs": COSTS}),
    )
    sides = []
    for size, _, path, options in requests:
        starts = range(0, len(rows) - size + 1, size)[:BODIES]
        bodies = [{"rows": rows[at : at + size]} | options for at in starts]
        sides += [(ours, f"/v1/models/{path}", bodies), (bare, "/score", bodies)]
    times = np.array([[_processor_time(folder, *side) for side in sides] for _ in range(rounds)])
    own, theirs = times[:, ::2].T, times[:, 1::2].T
    lines = [
        [size, title, f"{np.median(a):,.0f}", f"{np.median(b):,.0f}", f"{np.median(b / a):.0%}"]
        for (size, title, *_), a, b in zip(requests, own, theirs, strict=True)
    ]
    header = ["rows", "request", "petserve", "a route that only parses", "share of its rate"]
    print_table("Processor time, microseconds a request", header, lines)
    print(f"\nTen rules with grades add {np.median(own[3] / own[2]) - 1:.0%} to a stored policy.")


def log_reviews(data: Path) -> list[list[Any]]:
    """Log `reviews` with a text and `reviews-plain` without. Gives each one's bodies."""
    table = pl.read_parquet(data / "text/clothing_reviews.parquet").drop("title")
    train, test = Dataset("reviews", table.drop("class"), table["class"].to_numpy()).split()
    words = pl.col("review_text").str.extract_all(r"\S+")
    rows = test.features.filter(words.list.len() >= N_WORDS).head(BODIES)
    rows = rows.with_columns(words.list.head(N_WORDS).list.join(" "))
    bodies = []
    for name, without in (("reviews", []), ("reviews-plain", ["review_text"])):
        registry.log_model(pet.learner().fit(train.features.drop(without), train.labels), name)
        bodies.append([{"rows": [row]} for row in rows.drop(without).to_dicts()])
    return bodies


def with_and_without_text(folder: Path, ours: Server, data: Path, rounds: int) -> None:
    paths = [f"/v1/models/{name}@v1/score" for name in ("reviews", "reviews-plain")]
    sides = list(zip(paths, log_reviews(data), strict=True))
    times = np.array(
        [[_processor_time(folder, ours, *side) for side in sides] for _ in range(rounds)]
    )
    ratio = np.median(times[:, 0] / times[:, 1])
    line = [*(f"{t:,.0f}" for t in np.median(times, axis=0)), f"{ratio:.2f}"]
    header = [f"with {N_WORDS} words of text", "without the column", "ratio"]
    print_table("Processor time, microseconds for one row of clothing_reviews", header, [line])


def log_policies(model: pet.Model, rows: Any) -> None:
    registry.log_model(model.with_policy(COSTS), "adult-policy")
    registry.log_model(model.with_policy(COSTS, {"offer": 0.1}, rows), "adult-capped")
    numbers = [feature.name for feature in model.schema.features if feature.is_numeric]
    # No row meets the second condition, so each goes through all the rules.
    rules = [
        {"name": f"rule {at}", "when": [[name, ">=", 0], ["p_>50K", ">", 1]], "action": "skip"}
        for at, name in zip(range(10), cycle(numbers))
    ]
    terms = {"class": ">50K", "costs": COSTS, "rules": rules}
    scale = {"points": {"score": 600, "odds": 50, "double": 20}, "grades": GRADES}
    registry.log_model(model.with_policy(policy=terms | scale), "adult-ruled")


@contextmanager
def _on_one_core(folder: Path, command: Sequence[object], port: int, path: str) -> Iterator[Server]:
    with running(["taskset", "-c", "0", *command], port, folder) as server:
        server.wait_for(path)
        yield server


def _mlserver(folder: Path, program: Path, port: int) -> list[object]:
    subprocess.run([program.parent / "python", "-c", _FIT_FOREST], cwd=folder, check=True)
    ports = {"http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
    model = {"name": "adult", "implementation": "mlserver_sklearn.SKLearnModel"}
    (folder / "settings.json").write_text(json.dumps({"host": HOST, "parallel_workers": 0} | ports))
    (folder / "model-settings.json").write_text(json.dumps(model))
    return [program, "start", folder]


def _mlflow_serve(folder: Path, rows: np.ndarray, labels: np.ndarray, port: int) -> list[object]:
    import mlflow.sklearn
    from sklearn.ensemble import RandomForestClassifier

    mlflow.sklearn.save_model(
        RandomForestClassifier(100, random_state=0).fit(rows, labels),
        str(folder / "forest"),
        serialization_format="cloudpickle",
        pyfunc_predict_fn="predict_proba",
        pip_requirements=[],
    )
    where = "--env-manager", "local", "--host", HOST, "--port", port
    return [BIN / "mlflow", "models", "serve", "-m", folder / "forest", *where]


def _tables_to_rank(folder: Path, url: str, model: pet.Model, table: pl.DataFrame) -> None:
    rows = []
    for media, write in (
        ("arrow.stream", table.write_ipc_stream),
        ("parquet", table.write_parquet),
    ):
        write(body := io.BytesIO())
        media = f"application/vnd.apache.{media}"
        for top, accept in ((1000, "application/json"), (None, media), (None, "application/json")):
            query: dict[str, Any] = {"class": ">50K"} | ({"top": top} if top else {})
            headers, ratios = {"content-type": media, "accept": accept} | _key(folder), []
            with httpx.Client(headers=headers, params=query, timeout=60) as client:
                for _ in range(7):
                    started = time.perf_counter()
                    model.rank(table, ">50K", top=top)
                    middle = time.perf_counter()
                    client.post(url, content=body.getvalue()).raise_for_status()
                    ratios.append((middle - started) / (time.perf_counter() - middle))
            kinds = (re.split("[./]", kind.removesuffix(".stream"))[-1] for kind in (media, accept))
            rows.append([*kinds, top or "all", f"{np.median(ratios):.0%}"])
    print_table("100,000 rows to rank", ["body", "reply", "listed", "of the in-process rate"], rows)


def _start_up(folder: Path, body: Any) -> None:
    seconds = []
    for _ in range(ROUNDS):
        port, started = free_port(), time.perf_counter()
        subprocess.run([sys.executable, "-c", "import mlflow, fastapi, numba"], env=environment())
        middle = time.perf_counter()
        with running([*PET, "serve", "--port", port], port, folder) as server:
            server.wait_for("/health/live")
            httpx.post(f"{server.url}/v1/models/adult/score", json=body).raise_for_status()
            seconds.append((middle - started, time.perf_counter() - middle))
    imports, answer = np.median(seconds, axis=0)
    started, cold = time.perf_counter(), environment({"NUMBA_CACHE_DIR": str(folder / "kernels")})
    command = sys.executable, "-m", "service.models.warming"
    subprocess.run(command, env=cold, capture_output=True, check=True)
    row = [f"{x:.1f}" for x in (imports, answer, answer / imports, time.perf_counter() - started)]
    header = ["the imports", "`pet serve` to first answer", "ratio", "compiling every kernel"]
    print_table("Starting, in seconds", header, [row])


def _with_key(folder: Path) -> list[object]:
    """The command that serves with a named key, whose rate is counted but never reached."""
    keys = folder / "keys.json"
    secret, _ = add_key(keys, "benchmark", ["adult*", "reviews*"], ["score", "choose"], rate=1e6)
    (folder / "authorization").write_text(f"Bearer {secret}")
    return ["env", f"PET_KEYS_FILE={keys}", *PET, "serve"]


def measure(data: Path, mlserver: Path | None, is_whole: bool = True, rounds: int = 5) -> None:
    """Unless `is_whole`, only the table beside the bare route."""
    whole = load(data, "adult")
    train, test = whole.split()
    fit_on, matrix = numbered(train, test)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ.update(PET_HOME=str(folder), MLFLOW_TRACKING_URI="", MLFLOW_REGISTRY_URI="")
        np.save(folder / "x.npy", fit_on)
        np.save(folder / "y.npy", train.labels)
        default = pet.learner(n_jobs=2).fit(train.features, train.labels)
        registry.log_model(default, "adult")
        subprocess.run([*PET, "promote", "adult", "1"], check=True, capture_output=True)
        if is_whole:
            _start_up(folder, {"rows": test.features.head(1).to_dicts()})

        def start(command: Sequence[object], port: int, path: str = "/health/ready") -> Server:
            return stack.enter_context(_on_one_core(folder, command, port, path))

        service = start([*_with_key(folder), "--port", port := free_port()], port)
        uvicorn = [BIN / "uvicorn", "benchmarks.bare_route:app", "--no-access-log", "--host", HOST]
        route = start([*uvicorn, "--app-dir", Path.cwd(), "--port", port := free_port()], port)
        log_policies(default.model_, train.features)
        beside_bare_route(folder, service, route, test.features.head(10_000).to_dicts(), rounds)
        if not is_whole:
            return
        with_and_without_text(folder, service, data, rounds)
        hundred = pet.learner(n_estimators=100, n_jobs=2).fit(train.features, train.labels)
        registry.log_model(hundred, "adult")
        ours, bare = service.url, route.url
        theirs = start(
            _mlflow_serve(folder, fit_on, train.labels, port := free_port()), port, "/ping"
        ).url
        if mlserver:
            command = _mlserver(folder, mlserver.absolute(), port := free_port())
            seldon = start(command, port, "/v2/models/adult/ready").url

        for size, ref, count in ((1, "adult", BODIES), (1000, "adult@v2", 10)):
            parts = [slice(at * size, (at + 1) * size) for at in range(count)]
            named = [{"rows": test.features[part].to_dicts()} for part in parts]
            arrays = [matrix[part].tolist() for part in parts]
            targets: list[Target] = [
                ("petserve", f"{ours}/v1/models/{ref}/score", named),
                ("a route that only parses", f"{bare}/score", named),
                ("`mlflow models serve`", f"{theirs}/invocations", [{"inputs": a} for a in arrays]),
            ]
            if mlserver:
                tensor = {"name": "x", "datatype": "FP32", "shape": [size, matrix.shape[1]]}
                asked = {"outputs": [{"name": "predict_proba"}]}
                bodies = [{"inputs": [tensor | {"data": array}]} | asked for array in arrays]
                targets.append(("MLServer", f"{seldon}/v2/models/adult/infer", bodies))
            _race(f"{size:,} JSON row{'s' * (size > 1)} a request", folder, targets)
        table = whole.features.sample(100_000, with_replacement=True, seed=0)
        _tables_to_rank(folder, f"{ours}/v1/models/adult/rank", default.model_, table)
