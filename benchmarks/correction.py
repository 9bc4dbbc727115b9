"""What each ingredient of `auto`'s correction adds, measured by taking the others away."""

from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.command_line import arguments, print_table
from benchmarks.quality import LOSS, own_scores
from pet.learners import auto
from pet.learners.blend import MIN_GAINS
from pet.learners.derivation import DATE_PARTS, choose_features
from pet.model.derived import Derived
from tests.support.datasets import IN_TIME_ORDER, Dataset, load

TABLES = ("churn", "heloc", "electricity", "adult", "amazon_access", "shelter")
# The derived features that each step lets in.
STEPS: dict[str, Callable[[Derived], bool]] = {
    "+ boosted trees": lambda _: False,
    "+ differences and ratios": lambda each: each.operation in ("difference", "ratio", "days"),
    "+ parts of dates": lambda each: each.operation in DATE_PARTS,
    "+ rates and counts of categories": lambda each: each.is_by_cell and len(each.sources) == 1,
    "+ combinations of categories": lambda each: each.is_by_cell,
}


def _loss(train: Dataset, test: Dataset, **replaced: Any) -> float:
    """The log-loss of `auto`, with some of its module's names replaced."""
    with patch.multiple(auto, **replaced):
        return own_scores("auto", train, test)[LOSS]


def step_by_step(train: Dataset, test: Dataset) -> list[float]:
    allowed: list[Callable[[Derived], bool]] = []

    def choose_allowed(*given: Any) -> list[Derived]:
        return [each for each in choose_features(*given) if any(lets(each) for lets in allowed)]

    losses = [own_scores("bag", train, test)[LOSS]]
    for step in STEPS.values():
        allowed.append(step)
        with patch.dict(MIN_GAINS, linear=(np.inf, 0.0)):
            losses.append(_loss(train, test, choose_features=choose_allowed))
    return [*losses, own_scores("auto", train, test)[LOSS]]


def main() -> None:
    folder = arguments(__doc__).parse_args().data
    columns = [step_by_step(*load(folder, name).split()) for name in TABLES]
    steps = zip(
        ["no correction: `bag`", *STEPS, "+ the linear term: `auto`"],
        np.transpose(columns),
        strict=True,
    )
    rows = [[name, *(f"{loss:.4f}" for loss in losses)] for name, losses in steps]
    print_table("Test log-loss", ["", *TABLES], rows)
    splits = (load(folder, name).split_in_time() for name in IN_TIME_ORDER)
    cells = [f"{_loss(*split, split_in_time=lambda *_: None):.4f}" for split in splits]
    print_table("Log-loss on the latest third", ["", *IN_TIME_ORDER], [["random folds", *cells]])


if __name__ == "__main__":
    main()
