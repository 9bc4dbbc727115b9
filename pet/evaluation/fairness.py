"""Whom a model treats how: the segments of the columns in `by`, and what qualifies them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from pet.errors import PetError, quoted
from pet.evaluation.assessment import Assessment
from pet.evaluation.error_rates import DecidedRows
from pet.evaluation.missing_outcomes import NEARLY_ALL, Account
from pet.evaluation.proxies import Features, Proxies, find_proxies
from pet.evaluation.ratios import rate_interval
from pet.evaluation.segmentation import Segmentation, cross, crossed_columns, split
from pet.evaluation.segments import MeasuredSegment, Segmenter
from pet.tables.frames import to_series
from pet.tables.rows import Rows

MIN_KNOWN = 0.5  # of another action's share of rows with a value


@dataclass(frozen=True)
class Fairness:
    """What is needed to read the segments.

    `not_judged` says, by column, why its segments could not be compared, and `cautions` why their
    ratios may mislead. `proxies` tells how well the features reveal each column.
    """

    not_judged: dict[str, str] = field(default_factory=dict)
    cautions: dict[str, str] = field(default_factory=dict)
    proxies: list[Proxies] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def _is_column(rows: Any, name: str) -> bool:
    with suppress(PetError):
        Rows(rows, [name]).cells(name)
        return True
    return False


def segment_columns(by: Any, rows: Any, n_rows: int) -> dict[str, pl.DataFrame]:
    """Under each name that `pet.evaluate` takes as `by`, its column or the columns to cross."""
    given: dict[str, dict[str, Any]] = {}
    if isinstance(by, Mapping):
        for name, values in by.items():
            parts = getattr(values, "columns", ())
            given[str(name)] = {str(part): values[part] for part in parts} or {str(name): values}
    else:
        names = [by] if isinstance(by, str) else by
        if not isinstance(names, list | tuple) or not all(isinstance(n, str) for n in names):
            raise PetError("give `by` as names of columns, or as {name: values}")
        for name in names:
            parts = crossed_columns(name, partial(_is_column, rows))
            given[name] = {part: Rows(rows, [part]).cells(part) for part in parts}
    found = {}
    for name, own in given.items():
        columns = {part: to_series(part, values) for part, values in own.items()}
        for part, column in columns.items():
            if len(column) != n_rows:
                raise PetError(f"{part!r} has {len(column)} values for {n_rows} labels")
        found[name] = pl.DataFrame(columns)
    return found


class _Gaps(NamedTuple):
    """What is to be said of a column's gaps, and whether its segments can still be compared."""

    sentence: str
    can_compare: bool


def _gaps(column: str, segmentation: Segmentation, rows: DecidedRows) -> _Gaps | None:
    """None, unless the column is empty or is clearly known for less of one action's rows than of
    another's, as when only those who were approved are asked."""
    is_known = ~segmentation.is_gap
    if not is_known.any():
        return _Gaps(f"No row has a value of {quoted(column)}, so it could not be judged.", False)
    if is_known.all() or segmentation.is_flag or not rows.actions:
        return None
    sample = replace(rows.sample, is_open=None)
    parts = {name: sample.weighted(given) for name, given in rows.actions.items()}
    ends = {name: rate_interval(is_known, own) for name, own in parts.items()}
    least = min(ends, key=lambda name: ends[name][1])
    most = max(ends, key=lambda name: ends[name][0])
    if ends[least][1] >= NEARLY_ALL * ends[most][0]:
        return None
    low = parts[least].mean(is_known)
    high = parts[most].mean(is_known)
    known = (
        f"The column {quoted(column)} is known for {high:.0%} of the rows given {quoted(most)} "
        f"but {low:.0%} of those given {quoted(least)}"
    )
    if low >= MIN_KNOWN * high:
        return _Gaps(f"{known}, so these figures may mislead: the rest could reverse them.", True)
    advice = "Give it for every row, with or without an outcome."
    return _Gaps(f"{known}, so its segments' treatment could not be judged. {advice}", False)


def measure_fairness(
    by: Mapping[str, pl.DataFrame], segmenter: Segmenter, features: Features
) -> tuple[tuple[MeasuredSegment, ...], Fairness]:
    """The segments of each entry of `by`, and what qualifies them."""
    weights = segmenter.rows.sample.weights
    segments: list[MeasuredSegment] = []
    found = Fairness()
    for name, columns in by.items():
        parts = {column.name: split(column, weights) for column in columns}
        for column, part in parts.items():
            # A gap in a feature is what the model saw, and so is a segment like any other.
            if not features.includes(column) and (gaps := _gaps(column, part, segmenter.rows)):
                (found.cautions if gaps.can_compare else found.not_judged)[name] = gaps.sentence
            if all(each.column != column for each in found.proxies):
                found.proxies.append(find_proxies(column, part, features))
        can_compare = name not in found.not_judged
        own = segmenter.segments(name, cross(parts.values(), weights), can_compare)
        if can_compare and own[0].ratio_interval is None:
            found.cautions[name] = "There are no ratios, which need a large segment and another."
        segments += own
    return tuple(segments), found


def assess_fairness(
    by: Mapping[str, pl.DataFrame],
    scored: Assessment,
    account: Account,
    actions: Mapping[str, np.ndarray],
    place: int,
) -> tuple[tuple[MeasuredSegment, ...], Fairness | None]:
    """The same for an assessment's rows, and the class at `place`."""
    if not by:
        return (), None
    model = scored.model
    rows = DecidedRows(
        model.classes, scored.labels, scored.sample, actions, account.standing, account.stands_for
    )
    segmenter = Segmenter(rows, place, scored.probabilities[:, place], scored.counting(account))
    features = Features.drawn(model.schema, scored.sample, lambda at: scored.matrix.take(at).whole)
    return measure_fairness(by, segmenter, features)
