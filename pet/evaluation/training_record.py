"""What is remembered of a model's training, for a report to set later rows against."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pet.errors import counted
from pet.evaluation.provenance import MeasuredOn
from pet.model.benchmark import Benchmark
from pet.reference import Reference


@dataclass(frozen=True)
class TrainingRecord:
    """Each part is empty or None where it was not kept, as by a bare model or an old version."""

    metrics: Mapping[str, float] = field(default_factory=dict)
    measured_on: MeasuredOn | None = None  # the rows of `metrics` and `reference`
    reference: Reference | None = None
    benchmark: Benchmark | None = None
    left_out: Sequence[str] | None = None
    is_recalibrated: bool = False
    was_calibrated_on_rows: bool = False  # some of those that are now measured
    is_new: bool = False  # the report is that of registration, so nothing was measured before

    @property
    def is_refitted(self) -> bool:
        """Whether `metrics` and `reference` are of a hold-out's model, and not of this one."""
        return bool(self.measured_on and self.measured_on.hold_out)


def left_out_of(remarks: Iterable[str], weights: np.ndarray | None = None) -> list[str]:
    """The sentences that say what was left out of a table: among its remarks, and by weight."""
    found = [str(remark) for remark in remarks if remark.startswith("Left out")]
    if weights is not None and (n_rows := int(np.sum(weights == 0))):
        found.append(f"Left out {counted(n_rows, 'row')} of weight 0.")
    return found
