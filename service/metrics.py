"""Prometheus metrics. Under several workers, any one of them reports for all."""

import json
import os
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    disable_created_metrics,
    generate_latest,
    multiprocess,
)
from prometheus_client.core import GaugeMetricFamily

from pet.scoring.query import EncodedRows, Query
from pet.scoring.results import Results
from pet.tables.encoding import OUT_OF_RANGE, UNSEEN_CATEGORY, Encoded
from registry.artifact import Version

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
MAX_SERIES = 5000  # past this, a new model or feature is counted under "other"
STALE_SECONDS = 5  # a worker that has not written for this long is gone
BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
SCORE_BUCKETS = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
MAX_VERSIONS, MAX_CLASSES = 200, 10  # that get series of their own
MAX_ACTIONS, MAX_ACTION_LENGTH = 20, 60  # for each version, stored and from callers apart
MAX_WAITING, MAX_WAITING_VALUES = 512, 2**17  # answers and their probabilities
# The worst worker speaks for all.
_GAUGES = {
    "pet_live_version": (min, "The version that a name is answered with."),
    "pet_seconds_since_confirmed": (max, "Since the registry last said where a name points."),
    "pet_reload_failing": (max, "1 if the name points to a version that does not load."),
}
_CANARY_GAUGES = {
    "pet_canary_share": (max, "The canary's share of the requests to the bare name."),
    "pet_canary_loaded": (min, "0 if the champion is answering in the canary's place."),
}
_FLAGS = {
    "registry_up": "1 if the registry answers.",
    "cache_writable": "1 if the folder for copies of models can be written.",
}


class AnswerCounts:
    """Each version's rows, scores and actions.

    Small answers wait in a queue and are counted together by `flush`: counting each alone would
    cost more than all the rest of a one-row request.
    """

    def __init__(
        self, registry: CollectorRegistry | None, count_rows: Callable[[str, int], None]
    ) -> None:
        self._count_rows = count_rows
        labels = ("model", "version")
        self._rows = Counter("pet_version_rows", "Rows scored.", labels, registry=registry)
        self._scores = Histogram(
            "pet_score", "Probabilities answered.", [*labels, "class"], registry=registry,
            buckets=SCORE_BUCKETS,
        )  # fmt: skip
        self._actions = Counter(
            "pet_actions", "Actions chosen.", [*labels, "costs", "action"], registry=registry
        )
        self._versions: set[tuple[str, int]] = set()
        self._named: defaultdict[tuple[Any, ...], set[str]] = defaultdict(set)
        self._waiting: deque[tuple[Any, ...]] = deque()
        self._lock = threading.Lock()
        self._n_values = 0

    def add(self, version: Version, query: Query, n_rows: int, results: list[Results]) -> None:
        costs = query.costs
        source = "request" if costs and getattr(query.options, "costs", None) else "stored"
        actions = tuple(costs.actions) if costs else ()
        kind = version.name, version.number, query.model.classes, source, actions
        # A ranking holds only its best rows, which would skew the distribution.
        parts = [] if query.ranking else [(each.probabilities, each.chosen) for each in results]
        n_values = n_rows * len(query.model.classes)
        if n_values > MAX_WAITING_VALUES:
            self._count(*kind, n_rows, parts)
            return
        self._waiting.append((kind, n_rows, parts))
        self._n_values += n_values  # a race between threads only moves a flush
        if len(self._waiting) >= MAX_WAITING or self._n_values > MAX_WAITING_VALUES:
            self.flush()

    def flush(self) -> None:
        with self._lock:
            self._n_values = 0
            waiting = [self._waiting.popleft() for _ in range(len(self._waiting))]
        rows = defaultdict[Any, int](int)
        parts_of = defaultdict[Any, list[Any]](list)
        for kind, n_rows, parts in waiting:
            rows[kind] += n_rows
            parts_of[kind] += parts
        for (name, number, classes, source, actions), n_rows in rows.items():
            parts = parts_of[name, number, classes, source, actions]
            if parts:
                scores, chosen = zip(*parts, strict=True)
                parts = [(np.concatenate(scores), np.concatenate(chosen) if actions else None)]
            self._count(name, number, classes, source, actions, n_rows, parts)

    def _admits(self, known: set[Any], new: Any, most: int) -> bool:
        with self._lock:
            if len(known) < most:
                known.add(new)
            return new in known

    def _count(
        self,
        name: str,
        number: int,
        classes: Sequence[str],
        source: str,
        actions: Sequence[str],
        n_rows: int,
        parts: list[Any],
    ) -> None:
        self._count_rows(name, n_rows)
        if not self._admits(self._versions, (name, number), MAX_VERSIONS):
            self._rows.labels("other", "other").inc(n_rows)
            return
        self._rows.labels(name, number).inc(n_rows)
        for probabilities, chosen in parts:
            for place, label in enumerate(classes[:MAX_CLASSES]):
                _observe_all(
                    self._scores.labels(name, number, label), probabilities[:, place], SCORE_BUCKETS
                )
            if chosen is None:
                continue
            named = self._named[name, number, source]
            counts = np.bincount(chosen)
            for place in np.flatnonzero(counts).tolist():
                action = actions[place]
                is_fit = len(action) <= MAX_ACTION_LENGTH and action.isprintable()
                label = action if is_fit and self._admits(named, action, MAX_ACTIONS) else "other"
                self._actions.labels(name, number, source, label).inc(int(counts[place]))


def _observe_all(histogram: Histogram, scores: np.ndarray, edges: Sequence[float]) -> None:
    """`observe` for an array. The library has no public way, and a loop is far too slow."""
    scores = np.ascontiguousarray(scores)
    below = [np.count_nonzero(scores <= edge) for edge in edges]
    for bucket, count in zip(histogram._buckets, np.diff([0, *below, len(scores)]), strict=True):
        bucket.inc(int(count))
    histogram._sum.inc(float(scores.sum()))


def _worst(
    gauges: dict[str, Any], labels: list[str], readings: list[Any]
) -> Iterator[GaugeMetricFamily]:
    """A reading is one worker's values of the labels, and of each of the gauges."""
    by_labels = defaultdict(list)
    for values, seen in readings:
        by_labels[values].append(seen)
    for place, (metric, (worst, text)) in enumerate(gauges.items()):
        family = GaugeMetricFamily(metric, text, labels=labels)
        for values, workers in by_labels.items():
            family.add_metric(values, worst(each[place] for each in workers))
        yield family


class Metrics:
    """One worker's counters and gauges."""

    def __init__(self) -> None:
        self.folder = Path(path) if (path := os.environ.get(SHARED_FOLDER)) else None
        self.registry = CollectorRegistry()
        disable_created_metrics()
        own = None if self.folder else self.registry

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"pet_{name}", text, labels, registry=own)

        self._requests = counter("requests", "Requests answered.", "route", "status")
        self._rows = counter("rows", "Rows scored.", "model")
        self._missing = counter("missing_values", "Missing values in rows.", "model", "feature")
        self._odd = {
            kind: counter(name, text, "model", "feature")
            for kind, name, text in (
                (UNSEEN_CATEGORY, "unseen_values", "Categories new to a model."),
                (OUT_OF_RANGE, "out_of_range_values", "Numbers far outside the training range."),
            )
        }
        self._failures = counter("reload_failures", "Failed attempts to load a version.", "model")
        self._lost = counter("lost_records", "Rows answered, but not in the decision log.", "model")
        self._fallbacks = counter(
            "canary_fallbacks", "A canary's requests that the champion answered.", "model"
        )
        self.answers = AnswerCounts(own, lambda model, n: self._child(self._rows, model).inc(n))
        self._timings: deque[tuple[str, int, float]] = deque()
        self._lock = threading.Lock()
        self._seconds = Histogram(
            "pet_request_seconds", "Time to answer.", ["route"], registry=own, buckets=BUCKETS
        )
        self._children: dict[tuple[Any, ...], Any] = {}
        self._state: dict[str, Any] = dict.fromkeys(_FLAGS, True) | {"names": [], "canaries": []}
        if self.folder:
            multiprocess.MultiProcessCollector(self.registry)
        self.registry.register(self)

    def _child(self, metric: Any, *labels: Any) -> Any:
        """A metric's series, cached: `labels` locks and converts on every call."""
        key = id(metric), *labels
        if (child := self._children.get(key)) is None:
            if len(self._children) >= MAX_SERIES and metric not in (self._requests, self._seconds):
                return metric.labels(*["other"] * len(labels))
            child = self._children[key] = metric.labels(*labels)
        return child

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._timings.append((route, status, seconds))
        if len(self._timings) >= MAX_WAITING:
            self.flush()

    def count_scored(
        self, version: Version, query: Query, rows: list[EncodedRows], results: list[Results]
    ) -> None:
        n_rows = 0
        for batch in rows:
            if batch.encoded.may_have_gaps:
                self._count_gaps(version.name, query.model.schema.names, batch.encoded)
            n_rows += batch.encoded.matrix.shape[1]
        self.answers.add(version, query, n_rows, results)

    def flush(self) -> None:
        """Count the requests and answers that wait."""
        with self._lock:
            timings = [self._timings.popleft() for _ in range(len(self._timings))]
        by_kind = defaultdict(list)
        for route, status, seconds in timings:
            by_kind[route, status].append(seconds)
        for (route, status), times in by_kind.items():
            self._child(self._requests, route, status).inc(len(times))
            _observe_all(self._child(self._seconds, route), np.array(times), BUCKETS)
        self.answers.flush()

    def count_canary_fallback(self, model: str) -> None:
        self._child(self._fallbacks, model).inc()

    def count_lost_records(self, model: str, n: int) -> None:
        self._child(self._lost, model).inc(n)

    def _count_gaps(self, name: str, features: Sequence[str], encoded: Encoded) -> None:
        counts = np.isnan(encoded.matrix).sum(axis=1).tolist()
        for found in encoded.warnings:
            if found.kind in self._odd:
                self._child(self._odd[found.kind], name, found.feature.name).inc(len(found.rows))
        for feature, count in zip(features, counts, strict=True):
            if count:
                self._child(self._missing, name, feature).inc(count)

    def count_reload_failure(self, model: str) -> None:
        self._child(self._failures, model).inc()

    def share_state(
        self,
        names: list[tuple[str, str, int, float, int]],
        canaries: list[tuple[str, float, int]],
        registry_up: bool,
        writable: bool,
    ) -> None:
        """Publish the gauges: each alias's model, name, version, time confirmed and failure flag.

        Each canary has its model, its share and whether it is loaded.
        They go through files of our own, since the library's cannot drop a label.
        """
        self._state = {
            "registry_up": registry_up,
            "cache_writable": writable,
            "names": names,
            "canaries": canaries,
        }
        if self.folder:
            with suppress(OSError):
                draft = self.folder / f"{os.getpid()}.draft"
                draft.write_text(json.dumps(self._state))
                draft.replace(draft.with_suffix(".json"))

    def _states(self) -> Iterator[dict[str, Any]]:
        yield self._state
        for path in self.folder.glob("*.json") if self.folder else ():
            if path.stem != str(os.getpid()) and time.time() - path.stat().st_mtime < STALE_SECONDS:
                yield json.loads(path.read_bytes())

    def collect(self) -> Iterator[GaugeMetricFamily]:
        states = list(self._states())
        now = time.time()
        names = [
            ((name, alias), (version, now - confirmed, failing))
            for state in states
            for name, alias, version, confirmed, failing in state["names"]
        ]
        canaries = [((name,), seen) for state in states for name, *seen in state["canaries"]]
        yield from _worst(_GAUGES, ["model", "alias"], names)
        yield from _worst(_CANARY_GAUGES, ["model"], canaries)
        for flag, text in _FLAGS.items():
            yield GaugeMetricFamily(f"pet_{flag}", text, int(all(state[flag] for state in states)))

    def exposition(self) -> bytes:
        self.flush()
        return generate_latest(self.registry)
