"""What a version's answers looked like when it was measured, for monitoring to compare with."""

from dataclasses import dataclass

N_QUANTILES = 101


@dataclass(frozen=True)
class Reference:
    """The answers for `rows` held-out rows, under their weights.

    `quantiles` has each class's probability at 0%, 1%, ... 100% of the rows, and `means` its mean.
    `actions` (each one's share) and `cost` (a row) are under the stored policy; None without one,
    or if the held-out rows lacked a column that it reads.
    """

    rows: int
    quantiles: dict[str, tuple[float, ...]]
    means: dict[str, float]
    actions: dict[str, float] | None = None
    cost: float | None = None
