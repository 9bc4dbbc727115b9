"""What a source hands over: batches of consecutive rows, and how to put them end to end."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from pet.errors import RowError
from pet.tables.frames import series_of_values
from pet.tables.schema import Kind

Choose = Callable[[list[str]], list[str]]  # picks the columns to keep
Line = tuple[int, list[str]]  # its number in the file, and its cells


def frame_of(columns: Iterable[pl.Series], height: int) -> pl.DataFrame:
    """It has its rows even if no column was chosen."""
    return pl.DataFrame(list(columns) or None, height=height)


@dataclass
class Batch:
    """Some consecutive rows of a file, with their lines and their faults."""

    frame: pl.DataFrame
    start: int = 0  # the first row's index in the file
    lines: np.ndarray | None = None
    faults: list[RowError] = field(default_factory=list)  # rows count from the batch's first
    files: list[tuple[int, str]] = field(default_factory=list)  # in a folder: first row, name
    # A column with value labels, by its name and a kind: as its labels, and as its numbers.
    readings: dict[tuple[str, Kind | None], pl.Series] = field(default_factory=dict)
    places: np.ndarray | None = None  # each row's index in the file, if they are not consecutive

    @property
    def row_places(self) -> np.ndarray:
        return self.start + np.arange(self.frame.height) if self.places is None else self.places

    def take(self, rows: np.ndarray | slice) -> "Batch":
        """Some rows of a batch that has no faults."""
        places = self.row_places[rows]
        is_run = isinstance(rows, slice) and self.places is None
        return replace(
            self,
            frame=self.frame[rows],
            start=int(places[0]) if is_run else 0,
            lines=None if self.lines is None else self.lines[rows],
            faults=[],
            readings={key: column[rows] for key, column in self.readings.items()},
            places=None if is_run else places,
        )

    def column(self, name: str, kind: Kind | None) -> pl.Series:
        """A column's cells. One with value labels gives those, or its numbers, as `kind` asks."""
        return self.readings.get((name, kind), self.frame[name])

    def located(self, error: RowError) -> RowError:
        """The same fault, by its place in the file."""
        line = None if self.lines is None else int(self.lines[error.row])
        row = self.start + error.row if self.places is None else int(self.places[error.row])
        where = [f" (in {name})" for first, name in self.files if first <= row][-1:]
        return RowError(row, error.column, "".join([error.problem, *where]), line)

    def raise_first_fault(self) -> None:
        if self.faults:
            raise self.located(min(self.faults, key=lambda fault: fault.row))


def stacked_column(pieces: Sequence[pl.Series]) -> pl.Series:
    """One under another. Where their types differ, each cell keeps its value and its type."""
    name = pieces[0].name
    types = {piece.dtype for piece in pieces if piece.null_count() < len(piece)}
    if len(types) > 1 and all(dtype in (pl.String, pl.Enum, pl.Categorical) for dtype in types):
        types = {pl.String()}
    dtype = next(iter(types), pieces[0].dtype)
    if len(types) <= 1 and dtype != pl.Object:
        alike = (
            piece.cast(dtype)
            if piece.null_count() < len(piece)
            else pl.Series(name, dtype=dtype).extend_constant(None, len(piece))
            for piece in pieces
        )
        return pl.concat(alike, rechunk=True)
    return series_of_values(name, [cell for piece in pieces for cell in widened(piece).to_list()])


def widened(column: pl.Series) -> pl.Series:
    """A float32 as the decimal that it stands for: 1.1, not 1.10000002."""
    return column.cast(pl.String).cast(pl.Float64) if column.dtype == pl.Float32 else column


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Frames end to end, even where a column's type differs between them."""
    first = frames[0].schema
    if first and pl.Object not in first.dtypes() and all(each.schema == first for each in frames):
        return pl.concat(frames, rechunk=True)
    columns = [stacked_column([frame[name] for frame in frames]) for name in first]
    return frame_of(columns, sum(map(len, frames)))


def joined(batches: list[Batch]) -> Batch:
    """A file's batches as one."""
    if len(batches) == 1:
        return batches[0]
    lines = [batch.lines for batch in batches if batch.lines is not None]
    return Batch(
        stacked([batch.frame for batch in batches]),
        lines=np.concatenate(lines) if len(lines) == len(batches) else None,
        files=[file for batch in batches for file in batch.files],
        faults=[
            RowError(batch.start + fault.row, fault.column, fault.problem)
            for batch in batches
            for fault in batch.faults
        ],
        readings={
            key: stacked_column([batch.column(*key) for batch in batches])
            for key in batches[0].readings
        },
    )


def gathered(samples: list[Batch]) -> Batch:
    """Rows from anywhere in a file, as one batch."""
    return replace(joined(samples), places=np.concatenate([each.row_places for each in samples]))
