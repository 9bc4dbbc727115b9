"""Copies of rows, told from chance repeats.

A chance repeat is evidence and a copy is not. Chance repeats come where the columns' frequencies
or a crowd of nearly equal rows predict them, and may disagree on the label. Copies come anywhere,
and never disagree.
"""

import numpy as np

from pet.learners.repeats import Repeats, exact_hashes

FEWEST_PATTERNS = 40  # with fewer, or with more rows to each than below, repeats are the data
MAX_ROWS_EACH = 25
FEWEST_COPIED = 5
MIN_SHARE = 0.01  # of the rows; fewer copies move no figure
RARE = 0.1  # repeats that the columns' frequencies predict for a pattern
N_BLOCKS = 6


def _chance(patterns: np.ndarray) -> np.ndarray:
    """How many repeats of each pattern independent columns would give."""
    expected = np.full(patterns.shape[1], float(patterns.shape[1]))
    for values in patterns:
        _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
        expected *= counts[place] / len(values)
    return expected


def _neighbours(patterns: np.ndarray) -> list[np.ndarray]:
    """For each block of adjacent columns, the pairs (2, pairs) of nearest patterns that differ only
    there. Blocks keep this linear in the columns, and see through one-hot codes."""
    blocks = np.array_split(patterns, min(N_BLOCKS, len(patterns)))
    hashes = [exact_hashes(block) * np.uint64(2 * place + 1) for place, block in enumerate(blocks)]
    whole, pairs = np.sum(hashes, axis=0), []
    for block, own in zip(blocks, hashes, strict=True):
        rest = whole - own
        order = np.lexsort((block[0], rest))
        adjacent = np.stack([order[:-1], order[1:]])
        pairs.append(adjacent[:, rest[adjacent[0]] == rest[adjacent[1]]])
    return pairs


def _times_over(repeats: Repeats) -> int:
    """How many times the table as a whole is there. A full grid may repeat evenly by design."""
    sizes = repeats.cell_size
    times = int(np.gcd.reduce(sizes))
    if times == 1 or sizes.min() > times or (sizes.max() == times and repeats.grid_share > 0.9):
        return 1
    return times


class _Suspicion:
    """The two signs that repeated patterns are copies. Each gives those that it accuses."""

    def __init__(self, repeats: Repeats) -> None:
        patterns = repeats.data.matrix[:, repeats.first]
        self.repeated, self.mixed = repeats.size > 1, repeats.n_labels > 1
        self.chance, self.pairs = _chance(patterns), _neighbours(patterns)
        self.labels = repeats.data.labels[repeats.first]
        shares = np.bincount(self.labels) / len(self.labels)
        self.mixed_at_random = 1 - shares @ shares

    def _beyond_chance(self, among: np.ndarray) -> bool:
        return bool(self.repeated[among].sum() >= FEWEST_COPIED + 3 * self.chance[among].sum())

    def far_from_crowds(self) -> np.ndarray:
        """Patterns with no neighbour repeat about as often as the others do."""
        lonely = self.chance < RARE
        for pairs in self.pairs:
            lonely[pairs] = False
        suspects, others = self.repeated & lonely, self.repeated & ~lonely
        if not self._beyond_chance(lonely):
            return np.zeros_like(lonely)
        rate, in_crowds = suspects.sum() / lonely.sum(), others.sum() / max(1, np.sum(~lonely))
        keep_to_crowds = rate < 0.4 * in_crowds and suspects.sum() < others.sum()
        if keep_to_crowds or self.mixed[suspects].mean() > 0.1 * self.mixed_at_random:
            return np.zeros_like(lonely)
        return self.repeated if in_crowds < 1.5 * rate else suspects

    def too_agreeable(self) -> np.ndarray:
        """Repeats agree on the label where even the likest neighbours often do not."""
        rare = self.chance < RARE
        suspects = self.repeated & rare
        if not self._beyond_chance(rare):
            return np.zeros_like(rare)
        near = [pairs[:, suspects[pairs].any(axis=0)] for pairs in self.pairs]
        rates = [np.mean(self.labels[a] != self.labels[b]) for a, b in near if len(a) >= 20]
        doubt = min(rates, default=0.0)
        is_noisy = doubt > 0.25 * self.mixed_at_random and doubt * suspects.sum() >= 8
        return suspects & (is_noisy and self.mixed[suspects].mean() < doubt / 4)

    def copied(self) -> np.ndarray:
        return (self.far_from_crowds() | self.too_agreeable()) & ~self.mixed


def find_originals(repeats: Repeats, times: np.ndarray | None = None) -> np.ndarray | None:
    """For each row, the earliest row of which it is a copy, or else itself; None if there are no
    more copies than chance explains."""
    n_rows, n_patterns = len(repeats.pattern), len(repeats.first)
    if not FEWEST_PATTERNS <= n_patterns <= (1 - MIN_SHARE) * n_rows:
        return None
    if n_rows > MAX_ROWS_EACH * n_patterns:
        return None
    run = np.full(n_rows, _times_over(repeats))  # how many of a cell's rows make one
    if run[0] == 1:
        copied = _Suspicion(repeats).copied()[repeats.pattern]
        run[copied] = repeats.cell_size[repeats.cell[copied]]
    order = np.lexsort((repeats.cell,) if times is None else (times, repeats.cell))
    starts = np.cumsum(repeats.cell_size) - repeats.cell_size
    places, originals = np.arange(n_rows), np.empty(n_rows, np.int64)
    originals[order] = order[places - (places - starts[repeats.cell[order]]) % run[order]]
    return originals if np.mean(originals != places) >= MIN_SHARE else None
