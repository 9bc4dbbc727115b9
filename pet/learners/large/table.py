"""A training table as blocks of rows, and the samples that are drawn from it.

Whether a row is drawn, held out or in a fold follows from its key alone. So no choice depends on
how the rows are cut into blocks, or on where and when a block is worked on.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from pet.learners.factory import Workers
from pet.learners.seeds import Stream
from pet.statistics import numbered, row_hashes
from pet.tables.schema import Schema
from pet.tables.training_set import TrainingSet

LARGE_ROWS = 250_000  # a table with more is learned from a block at a time
BLOCK_ROWS = 65_536
HELD_SHARE = 0.1


class Block(NamedTuple):
    """Some rows of a table."""

    data: TrainingSet  # without groups, or a schema: each block would keep a copy of that
    positions: np.ndarray  # which rise through the table
    keys: np.ndarray  # hashes, shared by the rows of one group

    @property
    def nbytes(self) -> int:
        characters = sum(len(text or "") + 60 for own in self.data.texts.values() for text in own)
        return self.data.matrix.nbytes + 40 * len(self.keys) + characters

    def take(self, rows: np.ndarray) -> "Block":
        return Block(self.data.take(rows), self.positions[rows], self.keys[rows])

    def chances(self, stream: Stream, seed: int) -> np.ndarray:
        """A number from 0 to 1 for each row, which the rows of a group share."""
        salt = stream.sequence(seed).generate_state(1, np.uint64)
        mixed = (self.keys ^ salt) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
        return (mixed >> np.uint64(11)) * 2.0**-53

    def grouped(self) -> TrainingSet:
        """The rows with their groups."""
        groups = numbered(self.keys)
        return replace(self.data, groups=groups if groups.max() + 1 < len(groups) else None)


def joined(blocks: Sequence[Block], schema: Schema) -> Block:
    """The blocks end to end, with their schema."""
    parts = [block.data for block in blocks]

    def column(name: str) -> Any:
        columns = [getattr(part, name) for part in parts]
        return None if columns[0] is None else np.concatenate(columns, axis=-1)

    arrays = {name: column(name) for name in ("matrix", "labels", "weights", "times")}
    texts = {at: np.concatenate([part.texts[at] for part in parts]) for at in parts[0].texts}
    positions = np.concatenate([block.positions for block in blocks])
    keys = np.concatenate([block.keys for block in blocks])
    return Block(replace(parts[0], schema=schema, **arrays, texts=texts), positions, keys)


class Passes(Protocol):
    """Applies a function to each block, and gives the results in order. On a cluster, the
    function is pickled."""

    def __call__(self, function: Callable[[Block], Any], workers: Workers, /) -> Iterator[Any]: ...


@dataclass(frozen=True)
class LargeTable:
    """Labelled rows that are never all in memory. Their weights have a mean of 1."""

    schema: Schema
    classes: tuple[str, ...]
    class_rows: np.ndarray
    class_weights: np.ndarray
    is_weighted: bool
    each: Passes

    def __len__(self) -> int:
        return int(self.class_rows.sum())

    @classmethod
    def of(cls, data: TrainingSet) -> "LargeTable":
        """A table that is in memory after all."""
        if data.weights is not None:
            data = replace(data, weights=data.weights / data.weights.mean())
        keys = row_hashes(data.row_groups[None].astype(float))
        whole = Block(replace(data, groups=None), np.arange(len(data)), keys)

        def each(function: Callable[[Block], Any], workers: Workers) -> Iterator[Any]:
            blocks = np.array_split(whole.positions, -(-len(data) // BLOCK_ROWS))
            return workers.watched(lambda rows: function(whole.take(rows)), blocks)

        sizes = np.bincount(data.labels, minlength=data.n_classes)
        is_weighted = data.weights is not None
        return cls(data.schema, data.classes, sizes, data.class_weights, is_weighted, each)


@dataclass(frozen=True)
class Draw:
    """A sample in which a rare class has more than its share, and weights that make up for that."""

    chances: np.ndarray  # of each class's rows
    stream: Stream
    seed: int

    @classmethod
    def of(
        cls, class_rows: np.ndarray, size: int, least: float, stream: Stream, seed: int
    ) -> "Draw":
        """About `size` rows, and more if a class would have under `least`."""
        chances = np.maximum(size / class_rows.sum(), least / np.maximum(class_rows, 1))
        return cls(np.minimum(chances, 1), stream, seed)

    def __call__(self, block: Block) -> Block:
        chances = self.chances[block.data.labels]
        rows = np.flatnonzero(block.chances(self.stream, self.seed) < chances)
        drawn = block.take(rows)
        if not np.ptp(self.chances):
            return drawn
        weights = drawn.data.row_weights * self.chances.min() / chances[rows]
        return drawn._replace(data=replace(drawn.data, weights=weights))


class HoldOut(NamedTuple):
    """The rows that are learned from last: those after a time, or else a random tenth."""

    seed: int
    after: float | None = None
    direction: int = 0  # without a column of times: 1 if later rows come last, -1 if first

    def times(self, block: Block) -> np.ndarray:
        return self.direction * block.positions if block.data.times is None else block.data.times

    def holds(self, block: Block) -> np.ndarray:
        if self.after is None:
            return block.chances(Stream.HOLD_OUT, self.seed) < HELD_SHARE
        return self.times(block) > self.after

    def of_latest(self, sample: Block, direction: int = 0) -> "HoldOut":
        """The latest tenth, if there is one and it leaves two classes on each side."""
        latest = self._replace(direction=direction)
        times = latest.times(sample)
        order = np.argsort(times, kind="stable")
        reached = np.cumsum(sample.data.row_weights[order])
        cut = times[order[np.searchsorted(reached, (1 - HELD_SHARE) * reached[-1])]]
        if cut == times.max():  # the last moment has more than a tenth
            cut = times[times < cut].max(initial=times.min())
        sides = (sample.data.labels[side] for side in (times <= cut, times > cut))
        is_usable = all(len(np.unique(labels)) > 1 for labels in sides)
        return latest._replace(after=cut) if is_usable else self
