"""Hashes of a model's training rows, to tell whether test rows are among them."""

import io
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

MOST = 100_000
LEVEL = 1e-3
_MIX = np.uint64(0xBF58476D1CE4E5B9)


def row_hashes(matrix: np.ndarray) -> np.ndarray:
    """Of the encoded values, so that no file format, column order or spelling changes them.
    Fractions count to float32's precision, which a trip through CSV or Excel keeps."""
    hashes = np.zeros(matrix.shape[1], np.uint64)
    for values in matrix:
        with np.errstate(over="ignore"):
            rounded = np.where(values == np.rint(values), values, values.astype(np.float32))
        hashes ^= np.where(np.isnan(values), np.inf, rounded + 0.0).view(np.uint64)
        for _ in range(2):
            hashes = (hashes ^ hashes >> np.uint64(31)) * _MIX + np.uint64(1)
    return hashes


@dataclass(frozen=True)
class Overlap:
    share: float  # of the given rows that match a training row
    repeat_rate: float  # of the training rows that match another
    is_excessive: bool
    can_tell: bool = True  # not if these rows are too few, or training rows repeat too often

    @property
    def trained_on(self) -> bool | None:
        return self.is_excessive or (False if self.can_tell else None)


@dataclass(frozen=True)
class Fingerprints:
    """The lowest distinct hashes, and how many rows have each. Hashes are as good as random, so
    this is a sample, and any row can be told to be in or out of its range."""

    hashes: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Fingerprints":
        hashes, counts = np.unique(row_hashes(matrix), return_counts=True)
        return cls(hashes[:MOST].copy(), counts[:MOST].astype(np.uint64))

    def to_bytes(self) -> bytes:
        np.save(buffer := io.BytesIO(), np.stack([self.hashes, self.counts]))
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Fingerprints":
        return cls(*np.load(io.BytesIO(data), allow_pickle=False))

    def overlap(self, matrix: np.ndarray) -> Overlap:
        """Fresh rows match about as often as training rows match each other (Good and Turing)."""
        given = row_hashes(matrix)
        if len(self.hashes) == MOST:
            given = given[given <= self.hashes[-1]]
        trained = int(self.counts.sum())
        repeat_rate = 1 - np.count_nonzero(self.counts == 1) / trained
        if not len(given):
            return Overlap(0.0, repeat_rate, False, can_tell=False)
        matches = int(np.isin(given, self.hashes).sum())
        doubt = 2 * np.sqrt(2 * repeat_rate * (1 - repeat_rate) / trained)
        allowed = min(1.0, repeat_rate + doubt + min(0.02, (1 - repeat_rate) / 3))
        too_many = matches > 0 and bdtrc(matches - 1, len(given), allowed) < LEVEL
        can_tell = bool(matches == 0 or allowed ** len(given) < LEVEL)
        # Where all rows repeat, matching says nothing, but the very same table still shows.
        hashes, counts = np.unique(given, return_counts=True)
        same = np.array_equal(hashes, self.hashes) and np.array_equal(counts, self.counts)
        return Overlap(matches / len(given), float(repeat_rate), bool(too_many or same), can_tell)
