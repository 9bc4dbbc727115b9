"""The service's part in the decision log: no reply leaves before its rows are recorded."""

import logging
import math
import time
import weakref
from itertools import starmap
from pathlib import Path

from pet.decisions.query import Query
from pet.records.blocks import Origin, Recorder
from pet.records.format import new_name
from pet.records.writing import DecisionLog
from registry.artifact import Version
from service.errors import HttpError
from service.logs import log
from service.metrics import Metrics
from service.scoring import Scored

COMPLAINT_SECONDS = 10  # a full disk fails every request, and must not flood the log


class Recording:
    """A worker's decision log, and what becomes of a request that it cannot take."""

    def __init__(self, folder: Path, is_required: bool, metrics: Metrics) -> None:
        self.log, self.is_required, self.metrics = DecisionLog(folder), is_required, metrics
        self._complained = -math.inf
        self._recorders = weakref.WeakKeyDictionary[Query, Recorder]()

    @staticmethod
    def identify(request_id: str, scored: Scored) -> Origin:
        """Give the results their decision ids."""
        origin = Origin(*new_name(), request_id)
        for results in scored.results:
            results.logged_as = origin.name
        return origin

    def write(self, origin: Origin, version: Version, query: Query, scored: Scored) -> None:
        # Requests with the same options share a query. The proxy lets its model be unloaded.
        if (recorder := self._recorders.get(query)) is None:
            recorder = self._recorders[query] = Recorder(weakref.proxy(query))
        blocks = starmap(recorder.block, scored.answered)
        try:
            self.log.write(version.name, version.number, recorder, origin, blocks)
        except OSError as error:
            if time.monotonic() - self._complained > COMPLAINT_SECONDS:
                self._complained = time.monotonic()
                log("decision log failed", logging.ERROR, model=version.name, error=str(error))
            if self.is_required:
                raise HttpError(503, f"cannot write the decision log: {error.strerror}") from None
            self.metrics.count_lost_records(version.name, scored.n_rows)
