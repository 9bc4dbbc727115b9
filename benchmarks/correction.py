"""What each ingredient of `auto`'s correction adds, measured by taking the others away."""

from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.command_line import arguments, print_table
from benchmarks.quality import LOSS, own_scores
from pet.learners import auto
from pet.learners.bag import Bag, grow_small_bag
from pet.learners.derivation import DATE_PARTS, choose_features
from pet.model.derived import Derived
from pet.tables.training_set import TrainingSet
from tests.support.datasets import IN_TIME_ORDER, Dataset, load

TABLES = ("churn", "heloc", "electricity", "adult", "amazon_access", "shelter")
# The derived features that each step lets in.
STEPS: dict[str, Callable[[Derived], bool]] = {
    "+ boosted trees": lambda _: False,
    "+ differences and ratios": lambda each: each.operation in ("difference", "ratio", "days"),
    "+ parts of dates": lambda each: each.operation in DATE_PARTS,
    "+ rates and counts of categories": lambda each: each.is_by_cell and len(each.sources) == 1,
    "+ combinations of categories: `auto`": lambda each: each.is_by_cell,
}


def _loss(train: Dataset, test: Dataset, **replaced: Any) -> float:
    """The log-loss of `auto`, with some of its module's names replaced."""
    with patch.multiple(auto, **replaced):
        return own_scores("auto", train, test)[LOSS]


def step_by_step(train: Dataset, test: Dataset) -> list[float]:
    bags: dict[int, Bag] = {}
    allowed: list[Callable[[Derived], bool]] = []

    def grow_once(data: TrainingSet, *rest: Any) -> Bag:
        if len(data) not in bags:
            bags[len(data)] = grow_small_bag(data, *rest)
        return bags[len(data)]

    def choose_allowed(*given: Any) -> list[Derived]:
        return [each for each in choose_features(*given) if any(lets(each) for lets in allowed)]

    replaced = {"grow_small_bag": grow_once, "choose_features": choose_allowed}
    losses = [_loss(train, test, **replaced, MIN_GAIN=np.inf)]
    for step in STEPS.values():
        allowed.append(step)
        losses.append(_loss(train, test, **replaced))
    return losses


def main() -> None:
    folder = arguments(__doc__).parse_args().data
    columns = [step_by_step(*load(folder, name).split()) for name in TABLES]
    steps = zip(["no correction: `bag`", *STEPS], np.transpose(columns), strict=True)
    rows = [[name, *(f"{loss:.4f}" for loss in losses)] for name, losses in steps]
    print_table("Test log-loss", ["", *TABLES], rows)
    splits = (load(folder, name).split_in_time() for name in IN_TIME_ORDER)
    cells = [f"{_loss(*split, split_in_time=lambda _: None):.4f}" for split in splits]
    print_table("Log-loss on the latest third", ["", *IN_TIME_ORDER], [["random folds", *cells]])


if __name__ == "__main__":
    main()
