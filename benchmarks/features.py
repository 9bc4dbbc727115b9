"""Every feature's processor time, through Python, the command and HTTP, on generated tables.

The command runs in this process, so its start-up is left out. HTTP's time is the service's own.
"""

import argparse
import cProfile
import gc
import io
import json
import os
import pstats
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial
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
from pet.warming import compile_kernels
from pet_cli.main import app
from tests.support.generated import draw_table
from tests.support.processes import pet_service

Call = Callable[[], Any]
INTERFACES = ("Python", "command", "HTTP")
SMALL, SMALL_LABELLED = 10, 500
LEAST_SECONDS = {"Python": 0.02, "command": 0.02, "HTTP": 0.1}  # another process's clock is coarse


@dataclass(frozen=True)
class Shape:
    name: str
    n_columns: int
    n_classes: int
    n_training: int
    n_large: int


SHAPES = Shape("tall", 12, 2, 20_000, 50_000), Shape("wide", 200, 10, 2_000, 2_000)
FORMATS: dict[str, tuple[Callable[[pl.DataFrame, Path], Any], str | None]] = {
    "csv": (pl.DataFrame.write_csv, "text/csv"),
    "parquet": (pl.DataFrame.write_parquet, "application/vnd.apache.parquet"),
    "arrow": (pl.DataFrame.write_ipc, "application/vnd.apache.arrow.file"),
    "jsonl": (pl.DataFrame.write_ndjson, "application/x-ndjson"),
    "json": (pl.DataFrame.write_json, None),
    "xlsx": (pl.DataFrame.write_excel, None),
}
# The large input of a feature that says much about each row is smaller by this factor.
FEWER = {"leaves": 100, "rules": 500, "reasons": 20, "xlsx in": 10, "xlsx out": 10, "gaps": 10}


def run_command(*words: object) -> None:
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        status = app([str(word) for word in words], standalone_mode=False)
    if status not in (None, 0, 3):  # 3: monitoring found something
        raise RuntimeError(f"pet {words[0]} ended with status {status}")


def _whatever_the_verdict(promote: Call) -> None:
    with suppress(registry.RefusedError):
        promote()


class Bench:
    """One shape's registered models, and the calls that use each feature on some rows."""

    def __init__(self, shape: Shape, folder: Path, client: httpx.Client) -> None:
        self.name, self.folder, self.client = shape.name, folder, client
        train = draw_table(shape.n_training, shape.n_columns, shape.n_classes, 1)
        for seed in (0, 1):
            fitted = pet.learner(random_state=seed).fit(train.drop("class"), train["class"])
            registry.log_model(fitted, self.name)
        self.model = registry.load_model(f"{self.name}@v1")
        random, size = np.random.default_rng(2), shape.n_large
        self.table = draw_table(size, shape.n_columns, shape.n_classes, 2).with_columns(
            amount=random.integers(100, 5000, size), branch=random.integers(size // 50, size=size)
        )
        loss = {"column": "amount", "times": 0.5}
        self.costs = {
            "accept": {name: loss if name == "c1" else 0 for name in self.model.classes},
            "review": dict.fromkeys(self.model.classes, 100),
            "decline": {name: 0 if name == "c1" else 600 for name in self.model.classes},
        }
        (folder / "costs.json").write_text(json.dumps(self.costs))
        self.ruled = f"{self.name}@v{self._store_policy()}"
        registry.promote(self.name, 1)

    def _store_policy(self) -> int:
        """Ten rules, of which one reads a column that is no feature, with points and grades."""
        numbers = [each.name for each in self.model.schema.features if each.is_numeric]
        rules = [
            {"name": f"rule {at}", "when": [[name, ">", 3], ["p_c1", ">", 0.2]], "action": "review"}
            for at, name in zip(range(10), cycle(["branch", *numbers]))
        ]
        policy = {"class": "c1", "costs": self.costs, "rules": rules, "grades": {"A": 0.1, "B": 1}}
        policy["points"] = {"score": 600, "odds": 50, "double": 20}
        return registry.set_policy(f"{self.name}@v1", rows=self.table, policy=policy)

    def _file(self, rows: pl.DataFrame, suffix: str = "parquet") -> Path:
        FORMATS[suffix][0](rows, path := self.folder / f"rows.{suffix}")
        return path

    def _post(
        self, path: str, body: Any, media: str = "application/json", accept: str = ""
    ) -> Call:
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"content-type": media, "accept": accept or "application/json"}
        return lambda: self.client.post(path, content=content, headers=headers).raise_for_status()

    def queries(self, n_rows: int) -> dict[str, tuple[str, dict[str, Any]]]:
        """For each kind of question, its method and options."""
        ranking, costs = {"class": "c1"}, {"costs": self.costs}
        budget = {"value": "amount", "cost": "amount", "budget": 250 * n_rows}
        return {
            "score": ("score", {}),
            "gaps": ("score", {}),
            "rank": ("rank", ranking),
            "groups": ("rank", ranking | {"group": "branch", "top": 3}),
            "budget": ("rank", ranking | budget),
            "net": ("rank", ranking | {"value": "amount", "cost": "branch", "net": True}),
            "rejects": ("score", {"rejects": True}),
            "policy": ("decide", {}),
            "decide": ("decide", costs),
            "capacity": ("decide", costs | {"capacity": {"review": 0.1}}),
            "evidence": ("score", {"evidence": True}),
            "reasons": ("score", {"reasons": ranking}),
            "leaves": ("leaves", {}),
            "rules": ("leaves", {"rules": True}),
        }

    def _flags(self, options: dict[str, Any]) -> Iterator[object]:
        spelled = {"costs": self.folder / "costs.json", "capacity": "review=10%", "reasons": "c1"}
        for name, value in options.items():
            if name == "rejects":
                value = self.folder / "rejects.parquet"
            yield from [f"--{name}"] if value is True else [f"--{name}", spelled.get(name, value)]

    def _query(self, feature: str, rows: pl.DataFrame) -> dict[str, Call]:
        """From pandas to a table (or records, for leaves); Parquet to Parquet; JSON to JSON."""
        method, options = self.queries(len(rows))[feature]
        if feature == "gaps":
            names = self.model.schema.names
            kept = np.random.default_rng(3).random((len(names), len(rows))) < 0.5
            rows = rows.with_columns(
                pl.when(pl.Series(k)).then(pl.col(n)) for n, k in zip(names, kept, strict=True)
            )
        if feature == "rejects":  # a bad cell in a tenth of the rows
            name = next(each.name for each in self.model.schema.features if each.is_numeric)
            cells = pl.when(pl.int_range(len(rows)) % 10 == 0).then(np.inf).otherwise(pl.col(name))
            rows = rows.with_columns(cells.alias(name))
        ref = self.ruled if feature == "policy" else self.name
        keywords = {name + "_" * (name == "class"): value for name, value in options.items()}
        ask = partial(getattr(registry.load_model(ref), method), rows.to_pandas(), **keywords)
        post = self._post(f"/v1/models/{ref}/{method}", {"rows": rows.to_dicts()} | options)
        if method == "leaves":
            return {"Python": lambda: ask().records(), "HTTP": post}
        out = self.folder / "out.parquet"
        words = method, ref, self._file(rows), *self._flags(options), "-o", out
        command = partial(run_command, *words)
        return {"Python": lambda: ask().to_frame(), "command": command, "HTTP": post}

    def _format(self, feature: str, rows: pl.DataFrame) -> dict[str, Call]:
        """Scoring, with Parquet at the other end."""
        suffix, way = feature.split()
        source, sink = (suffix, "parquet") if way == "in" else ("parquet", suffix)
        file, out = self._file(rows, source), self.folder / f"out.{sink}"
        calls: dict[str, Call] = {
            "command": partial(run_command, "score", self.name, file, "-o", out)
        }
        if (media := FORMATS[source][1]) and (accept := FORMATS[sink][1]):
            path = f"/v1/models/{self.name}/score"
            calls["HTTP"] = self._post(path, file.read_bytes(), media, accept)
        return calls

    def _protocol(self, feature: str, rows: pl.DataFrame) -> dict[str, Call]:
        rows = rows.select(self.model.schema.names)
        if feature == "MLflow's protocol":
            body = {"dataframe_split": {"columns": rows.columns, "data": rows.rows()}}
            return {"HTTP": self._post(f"/v1/models/{self.name}/invocations", body)}
        inputs = [
            {"name": column.name, "shape": [len(rows)], "data": column.to_list()}
            | {"datatype": "BYTES" if column.dtype == pl.String else "FP64"}
            for column in rows
        ]
        return {"HTTP": self._post(f"/v2/models/{self.name}/infer", {"inputs": inputs})}

    def _judgement(self, feature: str, rows: pl.DataFrame) -> dict[str, Call]:
        file, frame = self._file(rows), rows.to_pandas()
        if feature == "promote":
            call: Callable[..., Any] = partial(
                registry.promote, self.name, 2, data=frame, dry_run=True
            )
            command = partial(run_command, feature, self.name, 2, "--data", file, "--dry-run")
            pairs = ("Python", call), ("command", command)
            return {name: partial(_whatever_the_verdict, each) for name, each in pairs}
        if feature == "monitor":
            return {"command": partial(run_command, feature, self.name, file)}
        command = partial(run_command, "evaluate", self.name, file)
        call = partial(pet.evaluate, self.model, frame, frame["class"])
        if feature == "fairness":
            by = "amount+branch"
            return {
                "Python": partial(call, by=by, costs=self.costs),
                "command": partial(command, "--by", by, "--costs", self.folder / "costs.json"),
            }
        if feature == "pack":
            page = self.folder / "pack.html"
            return {
                "Python": lambda: call().report(),
                "command": partial(command, "--report", page),
            }
        return {"Python": call, "command": command}

    def features(self) -> Iterator[tuple[str, int, Callable[[str, pl.DataFrame], dict[str, Call]]]]:
        """Each feature's name, the size of its small input, and what prepares its calls."""
        yield from ((name, SMALL, self._query) for name in self.queries(0))
        for suffix in FORMATS:
            ways = ("in",) if suffix == "parquet" else ("in", "out")  # "in" has it at both ends
            yield from ((f"{suffix} {way}", SMALL, self._format) for way in ways)
        for name in ("MLflow's protocol", "Open Inference Protocol"):
            yield name, SMALL, self._protocol
        for name in ("evaluate", "fairness", "pack", "promote", "monitor"):
            yield name, SMALL_LABELLED, self._judgement


def seconds_a_call(call: Call, clock: Callable[[], float], least: float) -> float:
    started, n_calls = clock(), 0
    while not n_calls or clock() - started < least:
        call()
        n_calls += 1
    return (clock() - started) / n_calls


def measure(bench: Bench, service: psutil.Process, only: list[str]) -> dict[str, list[str]]:
    """For each feature, the large input's size and a cell for each interface."""

    def service_clock() -> float:
        return float(sum(sum(p.cpu_times()[:2]) for p in (service, *service.children(True))))

    found = {}
    for feature, n_small, prepare in bench.features():
        if only and feature not in only:
            continue
        n_large = max(2 * SMALL, len(bench.table) // FEWER.get(feature, 1))
        figures: dict[str, list[str]] = {interface: [] for interface in INTERFACES}
        for n_rows, unit in ((n_small, 1e3), (n_large, 1e6 / n_large)):
            for interface, call in prepare(feature, bench.table.head(n_rows)).items():
                if n_rows == n_small:
                    call()  # what is done only once is not the feature's cost
                clock = service_clock if interface == "HTTP" else time.process_time
                figure = unit * seconds_a_call(call, clock, LEAST_SECONDS[interface])
                figures[interface].append(f"{float(f'{figure:.2g}'):,g}")
        found[feature] = [f"{n_large:,}", *map(" / ".join, figures.values())]
    return found


def profile(bench: Bench, only: list[str]) -> None:
    for feature, n_small, prepare in bench.features():
        if feature in only:
            for n_rows in (n_small, max(2 * SMALL, len(bench.table) // FEWER.get(feature, 1))):
                calls = prepare(feature, bench.table.head(n_rows))
                with cProfile.Profile() as profiler:
                    next(calls[interface] for interface in INTERFACES if interface in calls)()
            print(f"\n### {feature}, {bench.name}")
            pstats.Stats(profiler).sort_stats("cumulative").print_stats("pet|registry", 16)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[], help="features, as the table names them")
    parser.add_argument("--profile", action="store_true", help="profile those on the large input")
    given = parser.parse_args()
    compile_kernels()
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(PET_HOME=home, MLFLOW_TRACKING_URI="", MLFLOW_REGISTRY_URI="")
        with httpx.Client(timeout=120) as client:
            benches = []
            for shape in SHAPES:
                (folder := Path(home, shape.name)).mkdir()
                benches.append(Bench(shape, folder, client))
            with pet_service(Path(home)) as server:
                client.base_url, service = server.url, psutil.Process(server.process.pid)
                gc.freeze()  # or one sweep of every import lands on some feature, by chance
                found = [measure(bench, service, given.only) for bench in benches]
                for bench in benches if given.profile else ():
                    profile(bench, given.only)
    header = [f"{shape.name}: {name}" for shape in SHAPES for name in ("large", *INTERFACES)]
    rows = [[name, *(cell for cells in found for cell in cells[name])] for name in found[0]]
    print_table("ms for a small input / µs a row of a large one", ["", *header], rows)


if __name__ == "__main__":
    main()
