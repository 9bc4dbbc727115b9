"""Which periods' outcomes are complete enough to judge, for each action."""

import polars as pl

MIN_COVERAGE = 0.9
MIN_BLOCK = 30  # a few rows may all be known just because they all went bad


def coverage(sums: pl.DataFrame) -> pl.DataFrame:
    """For each action and period of one class's sums: `rows`, `known_rows` and `is_ripe`.

    Small periods are judged in blocks with their neighbours.
    """
    cells = sums.group_by("action", "period").agg(pl.col("rows", "known_rows").sum())
    cells, blocks = cells.sort("action", "period"), list[int]()
    for own in cells.partition_by("action", maintain_order=True):
        block, filled, left = len(blocks), 0, int(own["rows"].sum())
        for rows in own["rows"]:
            if filled >= MIN_BLOCK and left >= MIN_BLOCK:
                block, filled = len(blocks), 0
            blocks.append(block)
            filled, left = filled + rows, left - rows
    known, total = (pl.col(name).sum().over("block") for name in ("known_rows", "rows"))
    cells = cells.with_columns(block=pl.Series(blocks))
    return cells.with_columns(is_ripe=known >= MIN_COVERAGE * total).drop("block")
