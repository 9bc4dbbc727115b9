"""From the constraints that a user asks for to those that a model stores."""

from pet.errors import PetError, listed, quoted
from pet.learners.hyperparameters import Settings
from pet.model.constraints import Constraints
from pet.tables.schema import find_column
from pet.tables.training_set import TrainingSet
from pet.validation import class_place


def checked_constraints(data: TrainingSet, settings: Settings) -> Constraints | None:
    """The settings' constraints under the table's own names; None if there are none."""
    if (asked := settings.constraints) is None or not (asked.increasing or asked.decreasing):
        return None
    if not settings.is_ours:
        raise PetError(f"{settings.method!r} takes no constraints; use 'auto', 'bag' or 'tree'")
    if len(data.classes) != 2:
        raise PetError(f"constraints need two classes, and there are {len(data.classes):,}")
    if asked.of_class is None:
        raise PetError(
            f"say which class the constraints are for, with --class: {listed(data.classes)}"
        )
    names = data.schema.names
    rising, falling = (
        {find_column(name, names, "feature") for name in given}
        for given in (asked.increasing, asked.decreasing)
    )
    if both := rising & falling:
        raise PetError(f"{listed(sorted(both))} cannot be both increasing and decreasing")
    for name in sorted(rising | falling):
        if data.schema.kinds[name] == "categorical":
            raise PetError(
                f"{quoted(name)} holds categories, which have no order; give it as numbers"
            )
    return Constraints(
        data.classes[class_place(data.classes, asked.of_class)],
        tuple(name for name in names if name in rising),
        tuple(name for name in names if name in falling),
    )
