"""How a model does, and whom it treats how, in each segment of one column."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from pet.errors import RowError
from pet.evaluation.resampling import SampleDesign
from pet.evaluation.verdict import Direction, judge
from pet.metrics import mean_auc
from pet.statistics import effective_rows, equal_bands, largest_first
from pet.tables.inference import infer_kind
from pet.tables.kinds import KINDS
from pet.tables.schema import Feature, Kind
from pet.tables.training_set import checked_codes, distinct_texts
from pet.tables.values import date_text, fold, number_text

MAX_VALUES = 12  # more numbers or dates than this go in bands
N_BANDS = 5
MAX_SEGMENTS = 50
MIN_ROWS = 100  # a smaller segment is not the one that others are held to
MIN_SHARE = 0.02
MISSING = "(missing)"
OTHERS = "(others)"


@dataclass(frozen=True)
class MeasuredSegment:
    """The rows with one value, or band of values, of a column.

    `predicted`, `observed`, `interval` (95%, of `observed`), `direction` and `auc` are of one
    class, in the rows whose outcomes count. `observed` is None without any, and `auc` without rows
    both in and out of the class. `actions` has each action's share of all the rows, and
    `action_ratios` that share over the highest in any segment that is not small.

    `ratio` compares with the best-treated segment, which `is_best`. Where there are actions, it is
    the entry of `action_ratios` for `ratio_of`, the action given to the rows least likely to be of
    the class. Otherwise `ratio_of` is None, and it is `predicted` over the lowest. It is None if
    every segment is small.
    """

    column: str
    value: str
    rows: int
    share: float  # of all the weight
    class_name: str
    predicted: float
    observed: float | None
    interval: tuple[float, float]
    direction: Direction
    auc: float | None
    actions: dict[str, float]
    is_small: bool
    ratio: float | None = None
    ratio_of: str | None = None
    is_best: bool = False
    action_ratios: dict[str, float | None] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def segment_kind(column: pl.Series) -> Kind:
    """Whether a column has enough numbers or dates to go in bands; if not, it is categorical."""
    if column.dtype != pl.Object and column.drop_nulls().n_unique() <= MAX_VALUES:
        return "categorical"
    with suppress(RowError):
        kind = infer_kind(column, is_typed=False)
        if not KINDS[kind].has_categories:
            return kind
    # A few odd cells, such as the infinity of a ratio to zero, leave the rest numbers.
    values = Feature(column.name, "numeric").encode(column)
    n_odd = np.isinf(values).sum()
    numbers = values[np.isfinite(values)]
    return (
        "numeric"
        if 0 < 10 * n_odd < len(numbers) and len(np.unique(numbers)) > MAX_VALUES
        else "categorical"
    )


def _bands(values: np.ndarray, kind: Kind, weights: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Bands of about equal weight, each named by its least and greatest value. Cells that are no
    number or date come after them."""
    known = np.isfinite(values)
    bands = equal_bands(values[known], weights[known], N_BANDS)
    text = date_text if KINDS[kind].is_date else number_text
    parts = (values[known][bands == band] for band in np.unique(bands))
    names = [" to ".join(dict.fromkeys([text(own.min()), text(own.max())])) for own in parts]
    codes = np.where(np.isnan(values), np.nan, len(names))
    codes[known] = bands
    return [*names, OTHERS], codes


def _categories(column: pl.Series, weights: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The heaviest categories in their natural order, and the rest as one."""
    texts = tuple({fold(text): text for text in distinct_texts(column)}.values())  # one spelling
    codes = np.array(checked_codes(Feature(column.name, "categorical", texts), column))
    known = ~np.isnan(codes)
    places = codes[known].astype(np.int64)
    sizes = np.bincount(places, weights[known], len(texts))
    kept = np.sort(largest_first(sizes)[:MAX_SEGMENTS])
    numbers = pl.Series([texts[place] for place in kept], dtype=pl.String)
    kept = kept[np.argsort(numbers.cast(pl.Float64, strict=False).to_numpy(), kind="stable")]
    renumbered = np.full(len(texts), len(kept))
    renumbered[kept] = np.arange(len(kept))
    codes[known] = renumbered[places]
    return [*(texts[place] for place in kept), OTHERS], codes


def split(column: pl.Series, weights: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """Each segment's name and rows. Gaps come last, and a segment with no weight is left out."""
    kind = segment_kind(column)
    if KINDS[kind].has_categories:
        names, codes = _categories(column, weights)
    else:
        names, codes = _bands(Feature(column.name, kind).encode(column), kind, weights)
    codes = np.nan_to_num(codes, nan=len(names))
    parts = ((name, np.flatnonzero(codes == code)) for code, name in enumerate([*names, MISSING]))
    return [(name, rows) for name, rows in parts if weights[rows].any()]


def _over(value: float, reference: float) -> float | None:
    return value / reference if reference > 0 else None


def _with_ratios(found: list[MeasuredSegment], favoured: str | None) -> list[MeasuredSegment]:
    large = [each for each in found if not each.is_small]
    if not large:
        return found
    highest = {name: max(each.actions[name] for each in large) for name in large[0].actions}
    best = max(large, key=lambda each: each.actions[favoured] if favoured else -each.predicted)
    compared = []
    for each in found:
        ratios = {name: _over(share, highest[name]) for name, share in each.actions.items()}
        ratio = ratios[favoured] if favoured else _over(each.predicted, best.predicted)
        is_best = each is best and ratio is not None
        compared.append(
            replace(each, ratio=ratio, ratio_of=favoured, is_best=is_best, action_ratios=ratios)
        )
    return compared


def segments(
    column: pl.Series,
    class_name: str,
    predicted: np.ndarray,
    hits: np.ndarray,
    sample: SampleDesign | None = None,
    actions: Mapping[str, np.ndarray] | None = None,
    counting: np.ndarray | None = None,
) -> list[MeasuredSegment]:
    """A column's segments, from each row's probability of a class and whether it was of it.

    `actions` tells, for each action, which rows were given it. `counting` tells those whose
    outcomes count, if not all do.
    """
    sample = sample or SampleDesign(np.ones(len(hits)))
    actions = actions or {}
    found = []
    counted = sample if counting is None else sample.weighted(counting)
    for value, rows in split(column, sample.weights):
        whole = sample.take(rows)
        weights = whole.weights
        part = counted.take(rows)
        own = hits[rows]
        verdict = judge(class_name, predicted[rows], own, part)
        known = part.weights if part.is_open is None else part.weights * ~part.is_open
        share = float(weights.sum() / sample.weights.sum())
        size = weights.sum() if sample.are_counts else effective_rows(weights)
        shares = {name: whole.mean(given[rows]) for name, given in actions.items()}
        found.append(
            MeasuredSegment(
                column=column.name,
                value=value,
                rows=len(rows),
                share=share,
                class_name=class_name,
                predicted=verdict.predicted,
                observed=verdict.observed if known.any() else None,
                interval=verdict.interval,
                direction=verdict.direction,
                auc=mean_auc([(predicted[rows], own)], known),
                actions=shares,
                is_small=bool(size < MIN_ROWS or share < MIN_SHARE),
            )
        )
    risks = {
        name: sample.weighted(given).mean(predicted)
        for name, given in actions.items()
        if sample.weights[given].any()
    }
    return _with_ratios(found, min(risks, key=risks.__getitem__, default=None))
