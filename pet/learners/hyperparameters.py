"""The settings that a learner reads. Each method's defaults are in `pet.learners.methods`."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from pet.validation import Checked, ClassName, Number

MIN_TREES = 20  # with fewer, those that leave a row out are too few to stand for the whole bag
COMMON_OPTIONS = {
    "method",
    "seed",
    "calibrate",
    "priors",
    "forced_tests",
    "constraints",
    "weights_are",
}

WeightsAre = Literal["counts", "importance"] | None  # None leaves it to the table


class Monotone(Checked):
    """Constraints as the user names them; `pet.learners.forcing` finds the columns."""

    of_class: ClassName | None = None
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()


class BagPlan(NamedTuple):
    """What `auto` chose for its bag."""

    shares: tuple[float, ...]  # of the kinds of tree
    n_trees: int
    strength: float
    pruning_level: float


class Hyperparameters(Checked):
    """Everything that decides a model, apart from the data. `settings_from` makes them."""

    method: str = "auto"
    seed: int = Field(default=0, ge=0, lt=2**63)
    calibrate: bool = False
    priors: dict[ClassName, Number] | None = None
    forced_tests: tuple[str | dict[ClassName, str], ...] = ()
    constraints: Monotone | None = None
    weights_are: WeightsAre = None
    n_estimators: int = Field(default=1, ge=1, le=10_000)
    min_cases: float = Field(default=1.0, gt=0, lt=1e100)
    max_leaves: int = Field(default=2, ge=2, le=100_000)
    level: Annotated[float, Field(gt=0, lt=1)] | Literal["cv"] | None = None
    prune: bool = False
    combine: Literal["average", "vote"] = "average"
    tree_weights: Literal["equal", "held-out"] = "equal"
    # A trait of the method, not an option: it parts categories into two sets, and judges a split by
    # its evidence whatever the weights' unit. The papers' methods take a weight as so many cases.
    binary_splits: bool = Field(default=False, exclude=True)
    # No option either: the choices of a fit on nearly the same rows, to spare making them again.
    bag_plan: BagPlan | None = Field(default=None, exclude=True)

    @property
    def is_as_published(self) -> bool:
        """Whether the model must be the paper's own, which takes every row as it comes."""
        return not (self.binary_splits or self.calibrate)

    @property
    def has_size(self) -> bool:
        """Whether the number of trees is given, or is the learner's to choose."""
        return "n_estimators" in self.model_fields_set

    @property
    def has_few_trees(self) -> bool:
        """Whether the bag is to be too small to score each row by the trees that left it out."""
        return self.has_size and self.n_estimators < MIN_TREES

    def applied(self) -> dict[str, Any]:
        """The options that the method uses; `settings_from` takes them back."""
        used = self.model_dump(mode="json", include=COMMON_OPTIONS | self.model_fields_set)
        return {name: value for name, value in used.items() if value not in (None, [])}
