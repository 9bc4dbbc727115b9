"""The options that override the label, weight and group columns that a version stores."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from pet.errors import PetError
from pet_cli import options as shared

if TYPE_CHECKING:
    from registry.roles import Columns

NoWeight = Annotated[bool, Option("--no-weight", help="Do without the stored weight column.")]
NoGroup = Annotated[bool, Option("--no-group", help="Do without the stored group column.")]


def chosen(role: str, name: str | None, without: bool) -> str | None:
    """None leaves the choice to the stored version, and "" is no column."""
    if name and without:
        raise PetError(f"give --{role} or --no-{role}, not both")
    return "" if without else name or None


def _columns(
    target: shared.Target = None,
    weight: Annotated[
        str | None, Option(metavar="COL", help="Row weights. Default: as in training.")
    ] = None,
    group: Annotated[
        str | None, Option(metavar="COL", help="Resample by group. Default: as in training.")
    ] = None,
    no_weight: NoWeight = False,
    no_group: NoGroup = False,
) -> "Columns":
    from registry.roles import Columns

    return Columns(target, chosen("weight", weight, no_weight), chosen("group", group, no_group))


with_columns = shared.with_group("columns", _columns)
