"""The service's part in the decision log: no reply leaves before its rows are recorded."""

import logging
import math
import time
import weakref
from itertools import starmap
from pathlib import Path

from pet.decision_log.blocks import Origin, Recorder
from pet.decision_log.format import new_name
from pet.decision_log.writing import DecisionLog
from pet.scoring.query import Query
from service.callers import Caller
from service.errors import NotReadyError
from service.logs import log
from service.metrics import Metrics
from service.models.entry import ServedModel
from service.scoring import Scored

COMPLAINT_SECONDS = 10  # a full disk fails every request, and must not flood the log


class Recording:
    """A worker's decision log, and what becomes of a request that it cannot take."""

    def __init__(self, folder: Path, is_required: bool, metrics: Metrics) -> None:
        self.log = DecisionLog(folder, self._count_loss)
        self.is_required = is_required
        self.metrics = metrics
        self.is_failing = False  # from a failure until the next record is written
        self._complained = -math.inf
        self._recorders = weakref.WeakKeyDictionary[Query, Recorder]()

    def _count_loss(self, name: str, n_records: int) -> None:
        self.is_failing = True
        self.metrics.count("lost_records", name, n=n_records)

    @staticmethod
    def identify(caller: Caller, scored: Scored) -> Origin:
        """Give the results their decision ids."""
        origin = Origin(*new_name(), caller.request_id, caller.permit.name)
        for results in scored.results:
            results.logged_as = origin.name
        return origin

    def write(self, origin: Origin, served: ServedModel, query: Query, scored: Scored) -> None:
        version = served.version
        # Requests with the same options share a query. The proxy lets its model be unloaded.
        if (recorder := self._recorders.get(query)) is None:
            recorder = Recorder(weakref.proxy(query), served.role_columns)
            self._recorders[query] = recorder
        blocks = starmap(recorder.block, scored.answered)
        try:
            self.log.write(version.name, version.number, recorder, origin, blocks)
            self.is_failing = False
        except OSError as error:
            self.is_failing = True
            if time.monotonic() - self._complained > COMPLAINT_SECONDS:
                self._complained = time.monotonic()
                log("decision log failed", logging.ERROR, model=version.name, error=str(error))
            if self.is_required:
                raise NotReadyError(f"cannot write the decision log: {error.strerror}") from None
            self.metrics.count("lost_records", version.name, n=scored.n_rows)
