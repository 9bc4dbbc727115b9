"""What all the rows of a large table hold that its sample may lack."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from pet.errors import Caution, LimitError
from pet.limits import MAX_CATEGORIES
from pet.sources.batch import Batch
from pet.tables.distribution import summarise
from pet.tables.inference import one_spelling
from pet.tables.kinds import UNSEEN
from pet.tables.schema import Feature, Schema
from pet.tables.training_set import (
    checked_codes,
    distinct_texts,
)
from pet.training.block_reader import BlockReader
from pet.training.table import category_texts
from pet.training.texts import FEW_ROWS_EACH

MAX_DISTINCT = 4 * MAX_CATEGORIES  # spellings in a column, past which they are no longer counted
GAPS, LOW, HIGH, FRACTIONS = range(4)  # the columns of `Survey.extents`


class Survey(NamedTuple):
    """What some rows hold."""

    tallies: dict[str, pl.DataFrame | None]  # each category's rows and weight; None for too many
    extents: np.ndarray  # for each feature; GAPS is their weight
    n_rows: int
    weight: float
    n_unlabelled: int
    n_young: int

    @classmethod
    def of(cls, reader: BlockReader, batch: Batch) -> "Survey":
        rows = reader.rows(batch)
        table = rows.table
        weights = rows.weights
        features = reader.schema.features
        extents = np.tile([0, np.inf, -np.inf, 0], (len(features), 1))
        tallies: dict[str, pl.DataFrame | None] = {}
        with table.locating():
            tallies[reader.label.name] = _tally(table.labels, weights)
            for feature, column, own in zip(features, table.features, extents, strict=True):
                if feature.is_categorical:
                    tallies[feature.name] = _tally(column, weights)
                    continue
                codes = checked_codes(feature, column)
                own[GAPS] = weights[np.isnan(codes)].sum()
                own[LOW] = np.fmin.reduce(codes, initial=np.inf)
                own[HIGH] = np.fmax.reduce(codes, initial=-np.inf)
                own[FRACTIONS] = np.any(np.floor(codes) < codes)
        return cls(tallies, extents, len(weights), weights.sum(), rows.n_unlabelled, rows.n_young)

    @classmethod
    def of_all(cls, surveys: Iterable["Survey"]) -> "Survey":
        pending: list[Survey] = []
        for survey in surveys:
            pending.append(survey)
            if len(pending) > 16:
                pending = [cls._merged(pending)]
        return cls._merged(pending)

    @classmethod
    def _merged(cls, surveys: list["Survey"]) -> "Survey":
        tallies: dict[str, pl.DataFrame | None] = dict.fromkeys(surveys[0].tallies)
        for name in tallies:
            parts = [own for each in surveys if (own := each.tallies[name]) is not None]
            if len(parts) == len(surveys):
                merged = pl.concat(parts).group_by("text").sum().sort("text")
                tallies[name] = merged if len(merged) <= MAX_DISTINCT else None
        stacked = np.array([each.extents for each in surveys])
        extents = stacked.sum(axis=0)
        extents[:, LOW] = stacked[:, :, LOW].min(axis=0)
        extents[:, HIGH] = stacked[:, :, HIGH].max(axis=0)
        totals = [sum(column) for column in zip(*(each[2:] for each in surveys), strict=True)]
        return cls(tallies, extents, *totals)


def _tally(column: pl.Series, weights: np.ndarray) -> pl.DataFrame:
    rows = pl.DataFrame({"text": column, "weight": weights})
    sums = rows.group_by("text").agg(pl.len().cast(pl.Int64).alias("rows"), pl.sum("weight"))
    texts = sums["text"]
    is_text = texts.dtype in (pl.String, pl.Categorical, pl.Enum)
    return sums.with_columns(texts.cast(pl.String) if is_text else category_texts(texts))


def _with_categories(feature: Feature, tally: pl.DataFrame, least: int, is_exact: bool) -> Feature:
    """The feature with the categories that it lacked, if they have at `least` so many rows."""
    new = tally.filter(feature.encode(tally["text"]) == UNSEEN, pl.col("rows") >= least)["text"]
    if new.is_empty():
        return feature
    new = new if is_exact else one_spelling(new)[0]
    texts = pl.Series([*feature.categories, *new], dtype=pl.String)
    return replace(feature, categories=distinct_texts(texts))


def _described(feature: Feature, tally: pl.DataFrame, n_rows: int) -> Feature:
    """A categorical feature with the distribution of all the rows."""
    codes = feature.encode(tally["text"])
    codes = np.where(codes == UNSEEN, np.nan, codes)
    found = summarise(codes, tally["weight"].to_numpy(), len(feature.categories))
    found = replace(found, rows=n_rows, missing=float(f"{found.missing:.6g}"))
    return replace(feature, has_missing=found.missing > 0, distribution=found)


def _widened(feature: Feature, extent: np.ndarray, survey: Survey) -> Feature:
    """Another feature with the gaps and the range of all the rows. Its bins are the sample's."""
    found = feature.distribution
    assert found
    missing = float(f"{extent[GAPS] / survey.weight:.6g}")
    shares = np.array(found.shares) * (1 - missing) / (sum(found.shares) or 1)
    found = replace(
        found, rows=survey.n_rows, missing=missing, shares=tuple(shares.round(8).tolist())
    )
    if not feature.is_text and found.shares:
        low, high = extent[[LOW, HIGH]].tolist()
        found = replace(found, low=low, high=high, whole=not extent[FRACTIONS])
    return replace(feature, has_missing=missing > 0, distribution=found)


def whole_schema(
    schema: Schema,
    found: Survey,
    of_sample: Survey,
    exact: Collection[str | None],
    remarks: list[str],
) -> Schema:
    """The sample's schema, with what only all the rows show."""
    features = []
    for feature, extent in zip(schema.features, found.extents, strict=True):
        name = feature.name
        if not feature.is_categorical:
            features.append(_widened(feature, extent, found))
            continue
        if (tally := found.tallies[name]) is not None:
            seen = of_sample.tallies[name]
            reads_rare_as_missing = seen is not None and UNSEEN in feature.encode(seen["text"])
            least = FEW_ROWS_EACH + 1 if reads_rare_as_missing else 1
            feature = _with_categories(feature, tally, least, name in exact)
        if tally is not None and len(feature.categories) <= MAX_CATEGORIES:
            features.append(_described(feature, tally, found.n_rows))
            continue
        reason = f"it has more than {MAX_CATEGORIES:,} categories"
        if name in exact or len(schema.features) == 1:
            raise LimitError(
                f"column {name!r} cannot be used: {reason}; drop it if it is an identifier"
            )
        remarks.append(Caution(f"Left out {name!r}: {reason}."))
    return replace(schema, features=tuple(features))
