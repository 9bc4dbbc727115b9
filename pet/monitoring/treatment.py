"""Whom the monitored decisions treated how: the fairness of a tally's sample."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from pet.evaluation.error_rates import DecidedRows
from pet.evaluation.fairness import Fairness, measure_fairness
from pet.evaluation.missing_outcomes import MEASURED
from pet.evaluation.proxies import Features
from pet.evaluation.resampling import SampleDesign
from pet.evaluation.segments import MeasuredSegment, Segmenter
from pet.monitoring.outcomes import cell_account
from pet.monitoring.tally import CELL, NO_ACTION, Tally, readable


def _features(tally: Tally, rows: pl.DataFrame, sample: SampleDesign) -> Features:
    """Those of the rows whose features the tally kept."""
    kept = tally.proxy_inputs
    places = kept["key"].search_sorted(rows["key"]).to_numpy()
    is_kept = places < len(kept)
    matrix = kept["features"].to_numpy().T
    # Rows of counts that were drawn whole are no better evidence than any weighted rows.
    are_counts = sample.are_counts and bool(is_kept.all())
    sample = replace(sample.weighted(is_kept), are_counts=are_counts)
    return Features.drawn(tally.model.schema, sample, lambda at: readable(matrix[:, places[at]]))


def compare_treatment(
    tally: Tally, by: Mapping[str, list[str]]
) -> tuple[list[MeasuredSegment], Fairness]:
    """`by` has the columns of each way to divide the rows. Where some rows were given an action,
    those that were only scored are left out."""
    cells, account = cell_account(tally)
    cells = cells.select(*CELL, "standing", stands_for=account.stands_for)
    rows = tally.terms(tally.sample).join(cells, CELL, maintain_order="left")
    decided = rows.filter(pl.col("taken") != NO_ACTION)
    actions = {}
    if decided["weight"].sum():
        rows = decided
        actions = {
            name: (rows["taken"] == name).to_numpy() for name in sorted(rows["taken"].unique())
        }
    labels = rows["label"].to_numpy()
    standing = rows["standing"].to_numpy()
    stands_for = np.where(labels >= 0, rows["stands_for"], 0)
    are_counts = tally.are_counts and len(tally.sample) == tally.rows
    sample = SampleDesign(rows["weight"].to_numpy(), are_counts=are_counts)
    segmenter = Segmenter(
        DecidedRows(tally.model.classes, labels, sample, actions, standing, stands_for),
        tally.shown,
        rows[f"p{tally.shown}"].to_numpy(),
        (standing == MEASURED) & (labels >= 0),
    )
    columns = {name: tally.by_columns(rows, parts) for name, parts in by.items()}
    segments, fairness = measure_fairness(columns, segmenter, _features(tally, rows, sample))
    if not tally.has_labels:
        return [replace(each, error_rates=[]) for each in segments], fairness
    return list(segments), fairness
