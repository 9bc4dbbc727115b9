"""Rows that are gone through a block at a time, so that memory need not hold them."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import copy
from typing import Any

import numpy as np
import polars as pl

from pet.errors import RowError
from pet.spill import Spill

BLOCK_ROWS = 131_072  # a table with no more is one block, and never leaves memory

StartBar = Callable[[str], Callable[..., None]]
_start_bar = ContextVar[StartBar | None]("start_bar", default=None)


@contextmanager
def showing(start_bar: StartBar) -> Iterator[None]:
    """Show the progress of each pass through several blocks."""
    token = _start_bar.set(start_bar)
    try:
        yield
    finally:
        _start_bar.reset(token)


def bar(doing: str) -> Callable[..., None]:
    """What to tell how many rows are done, and of how many."""
    start = _start_bar.get()
    return start(doing) if start else lambda *_: None


class Blocks:
    """Consecutive blocks of rows, as frames or arrays. The first are in memory, and the rest in
    scratch space."""

    def __init__(self, blocks: Iterable[Any] = ()) -> None:
        self._kept: dict[int, Any] = {}
        self._spill: Spill | None = None
        self._starts = [0]
        self._chosen: np.ndarray | None = None
        for block in blocks:
            self.append(block, len(block))

    def __len__(self) -> int:
        return self._starts[-1] if self._chosen is None else len(self._chosen)

    def append(self, block: Any, n_rows: int) -> None:
        key = len(self._starts) - 1
        is_first = self._starts[-1] < BLOCK_ROWS
        self._starts.append(self._starts[-1] + n_rows)
        if not is_first:
            self._spill = self._spill or Spill()
            with suppress(pl.exceptions.ComputeError):  # cells of mixed types cannot be written
                self._spill.put(key, block, math.inf)
                return
        self._kept[key] = block

    def take(self, rows: np.ndarray) -> "Blocks":
        """The rows at these places, which must not descend. Nothing is copied."""
        taken = copy(self)
        taken._chosen = rows if self._chosen is None else self._chosen[rows]
        return taken

    def _block(self, key: int) -> Any:
        return self._spill.get(key) if self._spill and key not in self._kept else self._kept[key]

    def __iter__(self) -> Iterator[Any]:
        if self._chosen is None:
            yield from map(self._block, range(len(self._starts) - 1))
            return
        parts = np.split(self._chosen, self._chosen.searchsorted(self._starts[1:-1]))
        for key, rows in enumerate(parts):
            if len(rows) or not (key or len(self)):
                yield self._block(key)[rows - self._starts[key]]


def by_block(rows: Any, function: Callable[[Any, slice], Any], doing: str = "") -> Iterator[Any]:
    """`function` of each block and its places among the rows. Any other table is one block."""
    if not isinstance(rows, Blocks):
        yield function(rows, slice(None))
        return
    advance = bar(doing) if doing and len(rows) > BLOCK_ROWS else None
    start = 0
    for block in rows:
        try:
            result = function(block, slice(start, start + len(block)))
        except RowError as error:
            raise RowError(start + error.row, error.column, error.problem) from None
        yield result
        start += len(block)
        if advance:
            advance(start, len(rows))
