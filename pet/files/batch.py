"""Some consecutive rows of a file."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from pet.errors import RowError

BATCH_CELLS = 600_000  # text cells held as Python objects at one time


@dataclass
class Batch:
    frame: pl.DataFrame
    start: int = 0  # the first row's index in the file
    lines: np.ndarray | None = None
    faults: list[RowError] = field(default_factory=list)  # rows count from the batch's first

    def located(self, error: RowError) -> RowError:
        """The same fault, by its place in the file."""
        line = None if self.lines is None else int(self.lines[error.row])
        return RowError(self.start + error.row, error.column, error.problem, line)

    def raise_first_fault(self) -> None:
        if self.faults:
            raise self.located(min(self.faults, key=lambda fault: fault.row))


def joined(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    lines = [batch.lines for batch in batches if batch.lines is not None]
    return Batch(
        pl.concat([batch.frame for batch in batches], how="vertical_relaxed", rechunk=True),
        lines=np.concatenate(lines) if lines else None,
        faults=[
            RowError(batch.start + fault.row, fault.column, fault.problem)
            for batch in batches
            for fault in batch.faults
        ],
    )
