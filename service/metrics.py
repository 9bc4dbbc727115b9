"""Prometheus metrics. Under several workers, any one of them reports for all."""

import json
import mmap
import os
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from pet.scoring.query import EncodedRows, Query
from pet.scoring.results import Results
from pet.tables.encoding import OUT_OF_RANGE, UNSEEN_CATEGORY
from registry.artifact import Version

STALE_SECONDS = 5  # a worker that has not written for this long is gone
BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
SCORE_BUCKETS = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
# Past these, a label is "other".
MAX_SERIES = 5000  # by model or feature
MAX_MODELS = 500
MAX_VERSIONS = 200
MAX_ACTIONS = 20  # for each version, stored and from callers apart
MAX_ACTION_LENGTH = 60
MAX_CLASSES = 10
# Requests and probabilities wait to be counted with others, which is far quicker.
MAX_WAITING = 256
MAX_WAITING_VALUES = 100_000

# Each has its labels and its description.
_COUNTERS = {
    "requests": ("route status", "Requests answered."),
    "caller_requests": ("caller status", "Requests with a named key."),
    "model_requests": ("model status", "Requests for a model that exists."),
    "rejects": ("model", "Bad rows that were listed, under the option `rejects`."),
    "rows": ("model", "Rows scored."),
    "version_rows": ("model version", "Rows scored."),
    "actions": ("model version costs action", "Actions chosen."),
    "missing_values": ("model feature", "Missing values in rows."),
    "unseen_values": ("model feature", "Categories new to a model."),
    "out_of_range_values": ("model feature", "Numbers far outside the training range."),
    "reload_failures": ("model", "Failed attempts to load a version."),
    "lost_records": ("model", "Rows answered, but not in the decision log."),
    "canary_fallbacks": ("model", "A canary's requests that the champion answered."),
}
_WARNING_COUNTERS = {UNSEEN_CATEGORY: "unseen_values", OUT_OF_RANGE: "out_of_range_values"}
# Each first says how the workers' values combine: the worst speaks for all, or they add up.
_GAUGES: dict[str, tuple[Callable[[list[float]], float], str, str]] = {
    "live_version": (min, "model alias", "The version that a name is answered with."),
    "seconds_since_confirmed": (max, "model alias", "Since the registry said where a name points."),
    "reload_failing": (max, "model alias", "1 if the name points to a version that does not load."),
    "canary_share": (max, "model", "The canary's share of the requests to the bare name."),
    "canary_loaded": (min, "model", "0 if the champion is answering in the canary's place."),
    "registry_up": (min, "", "1 if the registry answers."),
    "cache_writable": (min, "", "1 if the folder for copies of models can be written."),
    "memory_bytes": (sum, "", "The workers' resident memory, without the files that they share."),
    "workers": (sum, "", "Workers that are running."),
}
Answer = tuple[np.ndarray, np.ndarray | None]  # probabilities, and any actions
GaugeReading = tuple[str, Sequence[str], float]  # the gauge, its labels and its value


def _observe_all(
    histogram: prometheus.Histogram, scores: np.ndarray, edges: Sequence[float]
) -> None:
    """`observe` for an array. The library has no public way, and a long loop is far too slow."""
    scores = np.ascontiguousarray(scores)
    below = [np.count_nonzero(scores <= edge) for edge in edges]
    for bucket, count in zip(histogram._buckets, np.diff([0, *below, len(scores)]), strict=True):
        bucket.inc(int(count))
    histogram._sum.inc(float(scores.sum()))


def _drained(waiting: deque[tuple[Any, Any]]) -> dict[Any, list[Any]]:
    """Empty a queue of keys and values into a list for each key."""
    found = defaultdict(list)
    for _ in range(len(waiting)):
        key, value = waiting.popleft()
        found[key].append(value)
    return found


def _worker_readings() -> Iterator[GaugeReading]:
    yield "workers", [], 1
    with suppress(OSError):  # only Linux has it
        _, resident, shared, *_ = map(int, Path("/proc/self/statm").read_bytes().split())
        yield "memory_bytes", [], (resident - shared) * mmap.PAGESIZE


class _Answering(NamedTuple):
    """What answers must share to be counted together."""

    model: str
    version: int
    classes: tuple[str, ...]
    costs: str
    actions: tuple[str, ...]


class _Seen(NamedTuple):
    """A registry's metrics, without the samples of some models, or of any caller."""

    registry: prometheus.CollectorRegistry
    sees: Callable[[str], bool]

    def collect(self) -> Iterator[prometheus.Metric]:
        for family in self.registry.collect():
            family.samples = [
                sample
                for sample in family.samples
                if "caller" not in sample.labels
                and ("model" not in sample.labels or self.sees(sample.labels["model"]))
            ]
            yield family


class Metrics:
    """One worker's counters, histograms and gauges."""

    def __init__(self) -> None:
        folder = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
        self.folder = Path(folder) if folder else None
        self.registry = prometheus.CollectorRegistry()
        prometheus.disable_created_metrics()
        own = None if folder else self.registry
        self._metrics: dict[str, Any] = {
            name: prometheus.Counter(f"pet_{name}", text, labels.split(), registry=own)
            for name, (labels, text) in _COUNTERS.items()
        }
        for name, labels, text, buckets in (
            ("request_seconds", "route", "Time to answer.", BUCKETS),
            ("model_request_seconds", "model", "Time to answer.", BUCKETS),
            ("score", "model version class", "Probabilities answered.", SCORE_BUCKETS),
        ):
            self._metrics[name] = prometheus.Histogram(
                f"pet_{name}", text, labels.split(), registry=own, buckets=buckets
            )
        self._series = cache(lambda name, *labels: self._metrics[name].labels(*labels))
        self._timings = deque[tuple[tuple[str, int, str | None, str | None], float]]()
        self._answers = deque[tuple[_Answering, tuple[int, list[Answer]]]]()
        self._n_values = 0
        self._lock = threading.Lock()
        self._admitted = defaultdict[object, set[object]](set)
        self._readings: list[GaugeReading] = []
        if folder:
            MultiProcessCollector(self.registry)
        self.registry.register(self)

    def _admits(self, group: object, member: object, most: int) -> bool:
        """Whether it is among the first of its group, which get series of their own."""
        members = self._admitted[group]
        if len(members) < most:
            members.add(member)
        return member in members

    def count(self, name: str, *labels: str, n: int = 1) -> None:
        """Add to a counter that is kept by model, or by model and feature."""
        if not self._admits("series", (name, labels), MAX_SERIES):
            labels = ("other",) * len(labels)
        self._series(name, *labels).inc(n)

    def knows(self, model: str | None) -> bool:
        """Whether a name has answered or failed to load, and so is no caller's invention."""
        has_failed = ("reload_failures", (model,)) in self._admitted["series"]
        return has_failed or model in self._admitted["models"]

    def count_request(
        self, route: str, status: int, seconds: float, caller: str | None, model: str | None
    ) -> None:
        self._timings.append(((route, status, caller, model), seconds))
        if len(self._timings) >= MAX_WAITING:
            self.flush()

    def count_scored(
        self, version: Version, query: Query, rows: list[EncodedRows], results: Sequence[Results]
    ) -> None:
        n_rows = 0
        for read in rows:
            n_rows += read.encoded.matrix.shape[1]
            if read.encoded.may_have_gaps:
                self._count_gaps(version.name, query.model.schema.names, read)
        costs = "request" if query.has_own_costs else "stored"
        actions = tuple(query.costs.actions) if query.costs else ()
        key = _Answering(version.name, version.number, query.model.classes, costs, actions)
        # A ranking's best rows would skew the distribution.
        answers = [] if query.ranking else [(each.probabilities, each.chosen) for each in results]
        self._answers.append((key, (n_rows, answers)))
        self._n_values += n_rows * len(key.classes)  # a race between threads only moves a flush
        if self._n_values > MAX_WAITING_VALUES:
            self.flush()

    def flush(self) -> None:
        """Count the requests and answers that wait."""
        with self._lock:
            self._n_values = 0
            for (route, status, caller, model), times in _drained(self._timings).items():
                self._count_requests(route, status, caller, model, np.array(times))
            for key, requests in _drained(self._answers).items():
                answers = [answer for _, own in requests for answer in own]
                self._count_answers(key, sum(n_rows for n_rows, _ in requests), answers)

    def _count_requests(
        self, route: str, status: int, caller: str | None, model: str | None, times: np.ndarray
    ) -> None:
        self._series("requests", route, status).inc(len(times))
        _observe_all(self._series("request_seconds", route), times, BUCKETS)
        if caller:
            self.count("caller_requests", caller, str(status), n=len(times))
        if model:
            label = model if self._admits("models", model, MAX_MODELS) else "other"
            self._series("model_requests", label, status).inc(len(times))
            _observe_all(self._series("model_request_seconds", label), times, BUCKETS)

    def _count_answers(self, key: _Answering, n_rows: int, answers: list[Answer]) -> None:
        self.count("rows", key.model, n=n_rows)
        version = key.model, key.version
        if not self._admits("versions", version, MAX_VERSIONS):
            self._series("version_rows", "other", "other").inc(n_rows)
            return
        self._series("version_rows", *version).inc(n_rows)
        if not answers:
            return
        probabilities, chosen = zip(*answers, strict=True)
        for name, scores in zip(
            key.classes[:MAX_CLASSES], np.vstack(probabilities).T, strict=False
        ):
            _observe_all(self._series("score", *version, name), scores, SCORE_BUCKETS)
        if key.actions:
            self._count_actions((*version, key.costs), key.actions, np.concatenate(chosen))

    def exposition(self, sees: Callable[[str], bool] | None = None) -> bytes:
        """All the metrics, or without those of the models that a caller is not to see."""
        self.flush()
        return prometheus.generate_latest(_Seen(self.registry, sees) if sees else self.registry)

    def _count_gaps(self, model: str, features: Sequence[str], read: EncodedRows) -> None:
        for found in read.encoded.warnings:
            if counter := _WARNING_COUNTERS.get(found.kind):
                self.count(counter, model, found.feature.name, n=len(found.rows))
        counts = np.isnan(read.encoded.matrix[: len(features)]).sum(axis=1).tolist()
        for feature, n in zip(features, counts, strict=True):
            if n:
                self.count("missing_values", model, feature, n=n)

    def _count_actions(
        self, labels: tuple[object, ...], actions: Sequence[str], chosen: np.ndarray
    ) -> None:
        for action, n in zip(actions, np.bincount(chosen).tolist(), strict=False):
            if n:
                is_fit = len(action) <= MAX_ACTION_LENGTH and action.isprintable()
                is_named = is_fit and self._admits(labels, action, MAX_ACTIONS)
                self._series("actions", *labels, action if is_named else "other").inc(n)

    def set_gauges(self, readings: list[GaugeReading]) -> None:
        """Replace all gauges. Workers share them by files, as the library's cannot drop a label."""
        self.flush()  # so that any worker reports the counts of all
        self._readings = [*readings, *_worker_readings()]
        if self.folder:
            with suppress(OSError):
                draft = self.folder / f"{os.getpid()}.draft"
                draft.write_text(json.dumps(self._readings))
                draft.replace(draft.with_suffix(".json"))

    def collect(self) -> Iterator[GaugeMetricFamily]:
        readings = list(self._readings)
        for path in self.folder.glob("*.json") if self.folder else ():
            if path.stem != str(os.getpid()) and time.time() - path.stat().st_mtime < STALE_SECONDS:
                readings += json.loads(path.read_bytes())
        for name, (combine, label_names, text) in _GAUGES.items():
            by_labels = defaultdict(list)
            for gauge, labels, value in readings:
                if gauge == name:
                    by_labels[tuple(labels)].append(value)
            family = GaugeMetricFamily(f"pet_{name}", text, labels=label_names.split())
            for labels, values in by_labels.items():
                family.add_metric(labels, combine(values))
            yield family
