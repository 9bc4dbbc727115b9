"""Hashes of a model's training rows, to tell whether test rows are among them."""

import io
from dataclasses import dataclass

import numpy as np
from scipy.special import betainc

from pet.statistics import row_hashes

MAX_HASHES = 100_000
LEVEL = 1e-3


@dataclass(frozen=True)
class Overlap:
    """How far some rows coincide with a model's training rows."""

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
    this is a sample, and any row can be told to be in or out of its range.

    Where `cases` are given, the rows are a table of counts, and are taken as if written out."""

    hashes: np.ndarray
    counts: np.ndarray
    tallies: np.ndarray | None = None  # of a table of counts: a hash of each pattern's counts

    @classmethod
    def of(cls, matrix: np.ndarray, cases: np.ndarray | None = None) -> "Fingerprints":
        return cls.of_hashes(row_hashes(matrix), cases)

    @classmethod
    def of_hashes(cls, given: np.ndarray, cases: np.ndarray | None = None) -> "Fingerprints":
        if cases is None:
            hashes, counts = np.unique(given, return_counts=True)
            return cls(hashes[:MAX_HASHES].copy(), counts[:MAX_HASHES].astype(np.uint64))
        given = given[cases > 0]
        cases = cases[cases > 0]
        hashes, pattern = np.unique(given, return_inverse=True)
        tallies = np.zeros_like(hashes)
        np.add.at(tallies, pattern, row_hashes(cases[None].astype(float)))
        totals = np.bincount(pattern, cases)[:MAX_HASHES].astype(np.uint64)
        return cls(hashes[:MAX_HASHES].copy(), totals, tallies[:MAX_HASHES].copy())

    def joined(self, other: "Fingerprints") -> "Fingerprints":
        """Those of both sets of rows together."""
        is_full = len(self.hashes) == MAX_HASHES
        n_low = other.hashes.searchsorted(self.hashes[-1], "right") if is_full else None
        given = np.append(self.hashes, other.hashes[:n_low])
        hashes, places = np.unique(given, return_inverse=True)
        counts = np.bincount(places, np.append(self.counts, other.counts[:n_low]))
        return Fingerprints(hashes[:MAX_HASHES], counts[:MAX_HASHES].astype(np.uint64))

    def to_bytes(self) -> bytes:
        tallies = [] if self.tallies is None else [self.tallies]
        buffer = io.BytesIO()
        np.save(buffer, np.stack([self.hashes, self.counts, *tallies]))
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Fingerprints":
        return cls(*np.load(io.BytesIO(data), allow_pickle=False))

    def _is_same_table(self, given: np.ndarray, cases: np.ndarray | None) -> bool:
        found = self.of_hashes(given, cases)
        if not np.array_equal(found.hashes, self.hashes):
            return False
        if self.tallies is not None and found.tallies is not None:
            return np.array_equal(found.tallies, self.tallies)
        readings = found, self.of_hashes(given)
        return any(np.array_equal(each.counts, self.counts) for each in readings)

    def overlap(self, given: np.ndarray, cases: np.ndarray | None = None) -> Overlap:
        """Whether rows with these hashes match the training rows more often than chance explains.

        Fresh rows match about as often as training rows match each other (Good and Turing).
        """
        if len(self.hashes) == MAX_HASHES:
            is_in_range = given <= self.hashes[-1]
            given = given[is_in_range]
            cases = None if cases is None else cases[is_in_range]
        sizes = np.ones(len(given), np.int64) if cases is None else cases
        n_given = int(sizes.sum())
        trained = int(self.counts.sum())
        repeat_rate = 1 - np.count_nonzero(self.counts == 1) / trained
        if not n_given:
            return Overlap(0.0, repeat_rate, False, can_tell=False)
        matches = int(sizes[np.isin(given, self.hashes)].sum())
        doubt = 2 * np.sqrt(2 * repeat_rate * (1 - repeat_rate) / trained)
        allowed = min(1.0, repeat_rate + doubt + min(0.02, (1 - repeat_rate) / 3))
        too_many = matches > 0 and betainc(matches, n_given - matches + 1, allowed) < LEVEL
        can_tell = bool(matches == 0 or allowed**n_given < LEVEL)
        # Where all rows repeat, matching says nothing, but the very same table still shows.
        same = self._is_same_table(given, cases)
        return Overlap(matches / n_given, float(repeat_rate), bool(too_many or same), can_tell)
