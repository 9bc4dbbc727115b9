"""Python's way onto the command's road: rows and labels in memory, as a `TrainingSource`."""

import logging
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from pet.errors import Caution, PetError, PetWarning
from pet.learners.factory import ONE_THREAD, Workers
from pet.learners.hyperparameters import Hyperparameters
from pet.learners.multi_id3 import tests_at
from pet.sources.read_options import ReadOptions
from pet.tables.frames import is_pandas, to_frame, to_series
from pet.tables.training_set import TrainingSet
from pet.training.reading import TrainingSource, checked_training_set
from pet.training.streaming import StreamedTable, stream
from pet.training.table import Roles

KINDS = "categorical", "numeric", "date", "text"
TABLE_OPTIONS = *KINDS, "drop", "missing", "decimal", "date_order"
_FLAG = re.compile(
    r"--(categorical|numeric|date|text|drop|missing|decimal|date-order|group|weights-are)"
    r"(?![\w-])(?: (?!or |and )('[^']*'|\S*\w|[.,]))?"
)

log = logging.getLogger("pet")


def _in_python(message: str) -> str:
    """A message with `drop='id'` for the command's `--drop id`, and so on."""

    def keyword(flag: re.Match[str]) -> str:
        name = flag[1].replace("-", "_").replace("group", "groups")
        return f"{name}={flag[2].strip(chr(39))!r}" if flag[2] else f"`{name}`"

    return _FLAG.sub(keyword, message)


@contextmanager
def python_words() -> Iterator[None]:
    """Errors raised inside name Python's options."""
    try:
        yield
    except PetError as error:
        error.args = tuple(_in_python(a) if isinstance(a, str) else a for a in error.args)
        if hasattr(error, "problem"):
            error.problem = _in_python(error.problem)
        raise


def _say(remark: str) -> None:
    if isinstance(remark, Caution):
        warnings.warn(_in_python(remark), PetWarning, stacklevel=6)  # at the caller's own line
    else:
        log.info(_in_python(remark))


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _names(option: str, given: Any, columns: list[str]) -> list[str]:
    """From names, positions, or a mask with a boolean for each column."""
    entries = _listed(given)
    if entries and all(isinstance(entry, bool | np.bool_) for entry in entries):
        if len(entries) != len(columns):
            raise PetError(
                f"the mask `{option}` has {len(entries)} entries for {len(columns)} columns"
            )
        return list(compress(columns, entries))
    for entry in entries:
        is_position = isinstance(entry, int | np.integer) and abs(entry + 0.5) < len(columns)
        if not (isinstance(entry, str) or is_position):
            raise PetError(f"`{option}` holds {entry!r}, which is no column's name or position")
    return [entry if isinstance(entry, str) else columns[entry] for entry in entries]


def open_in_memory(
    rows: Any,
    labels: Any,
    weights: Any = None,
    groups: Any = None,
    reads_text: bool = True,
    workers: Workers = ONE_THREAD,
    may_stream: bool = False,
    **options: Any,
) -> tuple[TrainingSource, list[str]]:
    """The source, and the names of all the columns of `rows`. `options` are the `TABLE_OPTIONS`."""
    if unknown := options.keys() - TABLE_OPTIONS:
        raise PetError(f"unknown option {min(unknown)!r}")
    frame = to_frame(rows)
    columns = frame.columns
    if frame.is_empty():
        raise PetError(f"nothing to learn from: {frame.height} rows of {frame.width} features")
    if is_pandas(rows):
        typed = compress(columns, rows.dtypes == "category")
        frame = frame.with_columns(frame[name].cast(pl.Categorical) for name in typed)
    played = {}
    for role, given in {"label": labels, "weight": weights, "group": groups}.items():
        if role == "group" and isinstance(given, str):
            played[role] = given
        elif given is not None:
            name = str(getattr(given, "name", None) or role)
            while name in frame:
                name += "_"
            column = to_series(name, given)
            if len(column) != frame.height:
                raise PetError(f"there are {frame.height} rows but {len(column)} {role}s")
            frame = frame.hstack([column])
            played[role] = name
    named = {key: _names(key, options.get(key), columns) for key in (*KINDS, "drop")}
    roles = Roles.of(played["label"], played.get("weight"), played.get("group"), **named)
    roles = replace(roles, reads_text=reads_text)
    missing = tuple(map(str, _listed(options.get("missing"))))
    reading = ReadOptions(
        decimal=options.get("decimal"), date_order=options.get("date_order"), missing=missing
    )
    return TrainingSource(frame, roles, reading, workers, may_stream), columns


def read_source(source: TrainingSource, settings: Hyperparameters) -> TrainingSet | StreamedTable:
    """The rows to learn from. Remarks go to the logger `pet`, and cautions are warnings."""
    if streamed := stream(source, settings):
        return streamed.checked(_say)
    return checked_training_set(source.whole(), _say)


def read_in_memory(*given: Any, **options: Any) -> tuple[TrainingSet, list[str]]:
    """The same as `open_in_memory` and `read_source`, for a table that is read whole."""
    source, columns = open_in_memory(*given, **options)
    return checked_training_set(source.whole(), _say), columns


def ranked_tests(
    frame: Any, labels: Any, at: Sequence[str] = (), *, sample_weight: Any = None, **options: Any
) -> pl.DataFrame:
    """The tests at the node that `at` leads to, such as ["region=north", "age<=30"]; at the root
    by default. Any `test` in the result can be given to a learner's `forced_tests`. `options` say
    how to read the table, as a learner's do: `categorical`, `drop` and so on."""
    with python_words():
        data, _ = read_in_memory(frame, labels, sample_weight, reads_text=False, **options)
    return tests_at(data, _listed(at))
