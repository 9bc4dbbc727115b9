"""Rows that are refused, and listed beside the results of the others."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from pet.errors import RowError
from pet.tables.frames import shown


class Reject(NamedTuple):
    """A bad row: its place in the input, its first bad column, and all that is wrong with it."""

    index: int  # type: ignore[assignment]
    column: str | None
    reason: str
    id: Any = None

    def record(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None}


def rejects_of(faults: Iterable[RowError]) -> list[Reject]:
    """A reject for each row with faults, in order."""
    problems: dict[int, dict[str, str]] = {}
    for fault in sorted(faults, key=lambda fault: fault.row):
        problems.setdefault(fault.row, {}).setdefault(fault.column, fault.problem)
    rejects = []
    for row, found in problems.items():
        if whole := found.get(""):
            rejects.append(Reject(row, None, whole))
        else:
            reason = "; ".join(f"{column}: {problem}" for column, problem in found.items())
            rejects.append(Reject(row, next(iter(found)), reason))
    return rejects


def in_place(answers: Iterable[Any], rejects: Sequence[Reject]) -> Iterator[Any]:
    """The good rows' answers, with None at each bad row's place."""
    answers = iter(answers)
    done = 0
    for reject in rejects:
        yield from (next(answers) for _ in range(done, reject.index))
        yield None
        done = reject.index + 1
    yield from answers


def with_rejects(frames: Iterable[pl.DataFrame], rejects: Sequence[Reject]) -> pl.DataFrame:
    """One table of results, with a row for each reject, whose reason is in `rejected`."""
    table = pl.concat(frames, how="diagonal_relaxed")
    listed = pl.DataFrame(
        {"index": [each.index for each in rejects], "rejected": [each.reason for each in rejects]},
        {"index": pl.Int64, "rejected": pl.String},
    )
    if "id" in table:
        ids = pl.Series([shown(each.id) for each in rejects], dtype=pl.String)
        listed = listed.with_columns(id=ids.cast(table["id"].dtype, strict=False))
    whole = pl.concat([table, listed], how="diagonal_relaxed")
    return whole if "rank" in table else whole.sort("index")
