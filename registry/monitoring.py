"""Comparing a registered version's recent rows with its training."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from os import PathLike
from os.path import exists
from pathlib import Path
from typing import Any

from pet.decision_log.periods import parse_span, parse_time
from pet.decision_log.reading import log_folder, read_log
from pet.errors import PetError, listed
from pet.learners.hyperparameters import Hyperparameters, WeightsAre
from pet.monitoring.attributes import Attributes
from pet.monitoring.review import Review, Training, review
from pet.monitoring.sources import FileRows, LogRows
from pet.sources.read_options import ReadOptions
from pet.sources.source import Source, open_source
from pet.tables.schema import find_column
from pet.validation import validated
from registry.decision_log import join_outcomes
from registry.loading import load_ref
from registry.store import Store

log = logging.getLogger(__name__)


def _names(given: Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _reopened(outcomes: Any, reading: ReadOptions | None, target: str) -> Source:
    path = str(outcomes) if isinstance(outcomes, str | PathLike) else ""
    if path == "-" or (exists(path) and Path(path).is_fifo()):
        raise PetError("--by cannot take a column from outcomes in a pipe; save them to a file")
    return open_source(outcomes, reading, sparse=True, target=target)


def monitor(
    ref: str,
    data: str | PathLike[str] | Any = None,
    *,
    outcomes: str | PathLike[str] | Any = None,
    since: str | datetime | None = None,
    horizon: str | None = None,
    weights_are: WeightsAre = None,
    by: Sequence[str] = (),
    ignore: Sequence[str] = (),
    target: str | None = None,
    id: str | None = None,
    reading: ReadOptions | None = None,
) -> Review:
    """Compare recent rows with the training of `ref`, as `pet monitor` does.

    `data` is a file or a data frame of rows to score, with or without labels. Without it, the
    decision log is read from `since`, and labelled from `outcomes`, a file or a data frame whose
    ids are in the column `id`. `horizon` is a span such as "90d", and overrides the stored one,
    as does `weights_are`, which is "counts" or "importance".
    Each segment of the columns `by` is judged, and "sex+age" crosses two. One that the log lacks
    is taken from `outcomes`. No finding is raised on the features `ignore`.

    The review's `status` is 3 for a finding, 4 if the rows could not be judged, and otherwise 0.

    >>> import registry
    >>> version = registry.log_model(classifier, "loans")
    >>> found = registry.monitor(f"loans@v{version}", fresh, target="outcome")
    >>> found.status, found.findings
    (0, [])
    """
    if data is not None and (outcomes is not None or since):
        raise PetError(
            "--outcomes and --since apply to the decision log; a file is read whole, with its "
            "outcomes in the target column"
        )
    if data is None and outcomes is None and target:
        raise PetError("--target describes the file of --outcomes; give that too")
    if id and outcomes is None:
        raise PetError("--id describes the file of --outcomes; give that too")
    loaded = load_ref(Store(), ref)
    model = loaded.model
    about = loaded.about
    horizon = about.horizon if horizon is None else horizon
    span = None if horizon is None else parse_span(horizon)
    ignored = [find_column(name, model.schema.names, "feature") for name in _names(ignore)]
    rows: FileRows | LogRows
    if data is not None:
        label = target or about.columns.target
        rows = FileRows(
            model,
            open_source(data, reading, target=label),
            target=label,
            weight=about.columns.weight,
            time=about.columns.time,
            by=_names(by),
            needs_target=bool(target),
        )
    else:
        start = None if since is None else parse_time(str(since))
        joined = join_outcomes(loaded, outcomes, target=target, id=id, reading=reading, since=start)
        joined.tell(log)
        records = read_log(log_folder(), loaded.version.name, start)
        has_labels = outcomes is not None
        if has_labels:
            table = partial(_reopened, outcomes, reading, joined.target)
            ids = read_log(log_folder(), loaded.version.name, columns=("decision_id", "id"))
            records = Attributes(_names(by), joined, table, ids).added_to(records)
        version = loaded.version.number
        rows = LogRows(
            model, version, records, joined, has_labels, _names(by), about.columns.weight
        )
    validated(Hyperparameters, {"weights_are": weights_are})
    are_counts = (weights_are or loaded.weights_are(about.columns.weight)) == "counts"
    training = Training(about.reference, about.metrics, about.columns.time, are_counts)
    found = review(model, rows, training, span, ignored, _names(by))
    is_of_others = isinstance(rows, LogRows) and rows.n_known[False] > rows.n_known[True]
    if is_of_others and any(each.kind == "calibration" for each in found.findings):
        advice = (
            f"Most of these outcomes are of other versions' answers. If {loaded.version} was "
            f"fitted to mend that, wait for its own outcomes. Otherwise: {found.advice}"
        )
        found = replace(found, advice=advice)
    notes = rows.notes + found.notes
    if ignored:
        notes.append(f"As asked, nothing is raised on {listed(ignored)}.")
    return replace(found, name=loaded.version.name, notes=notes, **loaded.stamp)
