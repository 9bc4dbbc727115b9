"""Prometheus metrics. Under several workers, any one of them reports for all."""

import json
import os
import time
from collections.abc import Iterator, Sequence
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

from pet.decisions.query import EncodedRows, Query
from pet.decisions.results import Results
from pet.tables.encoding import OUT_OF_RANGE, UNSEEN_CATEGORY, Encoded
from registry.artifact import Version

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
MAX_SERIES = 5000  # past this, a new model or feature is counted under "other"
STALE_SECONDS = 5  # a worker that has not written for this long is gone
BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
# The worst worker speaks for all.
_GAUGES = {
    "pet_live_version": (min, "The version that a name is answered with."),
    "pet_seconds_since_confirmed": (max, "Since the registry last said where a name points."),
    "pet_reload_failing": (max, "1 if the name points to a version that does not load."),
}
_FLAGS = {
    "registry_up": "1 if the registry answers.",
    "cache_writable": "1 if the folder for copies of models can be written.",
}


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
        self._seconds = Histogram(
            "pet_request_seconds", "Time to answer.", ["route"], registry=own, buckets=BUCKETS
        )
        self._children: dict[tuple[Any, ...], Any] = {}
        self._state: dict[str, Any] = dict.fromkeys(_FLAGS, True) | {"names": []}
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
        self._child(self._requests, route, status).inc()
        self._child(self._seconds, route).observe(seconds)

    def count_scored(
        self, version: Version, query: Query, rows: list[EncodedRows], results: list[Results]
    ) -> None:
        for batch in rows:
            self._count_rows(version.name, query.model.schema.names, batch.encoded)

    def count_lost_records(self, model: str, n: int) -> None:
        self._child(self._lost, model).inc(n)

    def _count_rows(self, name: str, features: Sequence[str], encoded: Encoded) -> None:
        self._child(self._rows, name).inc(encoded.matrix.shape[1])
        if not encoded.may_have_gaps:
            return
        counts = np.count_nonzero(np.isnan(encoded.matrix), axis=1).tolist()
        for found in encoded.warnings:
            if found.kind in self._odd:
                self._child(self._odd[found.kind], name, found.feature.name).inc(len(found.rows))
        for feature, count in zip(features, counts, strict=True):
            if count:
                self._child(self._missing, name, feature).inc(count)

    def count_reload_failure(self, model: str) -> None:
        self._child(self._failures, model).inc()

    def share_state(
        self, names: list[tuple[str, str, int, float, int]], registry_up: bool, writable: bool
    ) -> None:
        """Publish the gauges: each alias's model, name, version, time confirmed and failure flag.

        They go through files of our own, since the library's cannot drop a label.
        """
        self._state = {"registry_up": registry_up, "cache_writable": writable, "names": names}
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
        by_name: dict[tuple[str, str], list[tuple[float, ...]]] = {}
        for name, alias, version, confirmed, failing in (n for s in states for n in s["names"]):
            seen = version, time.time() - confirmed, failing
            by_name.setdefault((name, alias), []).append(seen)
        for place, (metric, (worst, text)) in enumerate(_GAUGES.items()):
            family = GaugeMetricFamily(metric, text, labels=["model", "alias"])
            for labels, workers in by_name.items():
                family.add_metric(labels, worst(each[place] for each in workers))
            yield family
        for flag, text in _FLAGS.items():
            yield GaugeMetricFamily(f"pet_{flag}", text, int(all(state[flag] for state in states)))

    def exposition(self) -> bytes:
        return generate_latest(self.registry)
