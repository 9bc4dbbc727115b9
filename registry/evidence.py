"""Measuring a registered version on labelled rows."""

import logging
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from pet.errors import PetError, RowError
from pet.evaluation.assessment import assess
from pet.evaluation.evaluate import Evaluation, evaluate_assessed
from pet.evaluation.fingerprints import Fingerprints
from pet.evaluation.money import policy_query
from pet.evaluation.recalibration import was_calibrated_on
from pet.evaluation.segments import segment_kind
from pet.sources.for_model import parser_for
from pet.sources.read_options import ReadOptions
from pet.sources.source import FrameSource
from pet.tables.parsing import without_own_markers
from pet.tables.rows import match_column
from pet.tables.schema import Schema
from registry.artifact import LoadedVersion
from registry.fetching import download, names_in
from registry.roles import Columns
from registry.store import Store

log = logging.getLogger(__name__)


def load_fingerprints(store: Store, loaded: LoadedVersion) -> Fingerprints | None:
    """A version's fingerprints, or None if the store says that it has none."""
    if not (uri := loaded.about.fingerprints):
        return None
    parent, _, name = uri.rpartition("/")
    with tempfile.TemporaryDirectory() as folder:
        try:
            if name not in names_in(store, parent):  # `mlflow gc` takes those kept in a run
                log.warning(f"Warning: the fingerprints of {loaded.version} have been deleted.")
                return None
            return Fingerprints.from_bytes(download(store, uri, folder).read_bytes())
        except (ValueError, EOFError) as error:
            raise PetError(
                f"the fingerprints of {loaded.version}'s training rows cannot be read: {error}"
            ) from None


def _for_segments(cells: pl.DataFrame, schema: Schema, reading: ReadOptions) -> pl.DataFrame:
    """Columns that the model does not know, with their numbers, dates and gaps read as such."""
    parser = parser_for(FrameSource(cells, reading), schema, is_learning=True)
    markers = parser.schema.conventions
    kinds = {each.name: segment_kind(without_own_markers(each, markers)) for each in cells}
    faults: list[RowError] = []
    typed = parser.parse(cells, kinds, faults)
    if faults:
        raise faults[0]
    return typed


def evaluate_version(
    store: Store,
    loaded: LoadedVersion,
    file: Path,
    columns: Columns,
    reading: ReadOptions,
    *,
    by: Sequence[str] = (),
    costs: Any = None,
    class_: str | None = None,
) -> Evaluation:
    """`pet.evaluate` on a file, with the columns and training rows that the version remembers."""
    model = loaded.model
    columns = columns.completed([loaded])
    kinds = query.columns if (query := policy_query(model, costs)) else model.schema.kinds
    known = [*kinds, *filter(None, [columns.target, columns.weight, columns.group])]
    by = list(dict.fromkeys(match_column(name, known, ()) or name for name in by))
    untyped = [name for name in by if name not in known]
    table, context = columns.read(file, model, reading, kinds | dict.fromkeys(untyped))
    for remark in table.remarks:
        log.info(remark)
    rows = table.features
    extras = table.extras
    with table.locating():
        typed = _for_segments(rows.select(untyped), model.schema, reading)
        scored = assess(
            model,
            "test",
            rows,
            table.labels,
            extras.get("weight"),
            extras.get("group"),
            columns.weights_are,
        )
        segments = {name: (typed if name in untyped else rows)[name] for name in by}
        fingerprints = load_fingerprints(store, loaded)
        found = evaluate_assessed(scored, rows, context, fingerprints, segments, costs, class_)
    basis = replace(found.measured_on, file=file.name, weight=columns.weight, group=columns.group)
    if was_calibrated_on(loaded.about.calibration_rows, found.assessment.labelled.matrix):
        log.warning(f"Warning: {loaded.version} was recalibrated on some rows like these.")
        basis = replace(basis, trained_on=basis.trained_on or None)
    if data := loaded.about.data:
        basis = replace(basis, training_file=data.file, training_rows=data.rows)
    if stored := loaded.about.measured_on:
        basis = replace(basis, time=stored.time, training_period=stored.training_period)
    return replace(found, measured_on=basis, warnings=tuple(loaded.about.warnings))
