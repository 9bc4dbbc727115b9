"""Options that several commands share."""

import csv
import inspect
import io
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from pet.errors import PetError
from pet.sources.read_options import ReadOptions

if TYPE_CHECKING:
    from registry.roles import Columns

Command = Callable[..., None]

Ref = Annotated[str, Argument(help="NAME (its champion), NAME@ALIAS or NAME@v3.")]
Name = Annotated[str, Argument(help="The registered model.")]
Table = Annotated[
    Path,
    Argument(help="A table (CSV, Parquet, Excel and more), a folder, or - for standard input."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Target = Annotated[str | None, Option(metavar="COL", help="The column of labels.")]
Weight = Annotated[str | None, Option(metavar="COL", help="A column of row weights.")]
WeightsAre = Annotated[
    Literal["counts", "importance"] | None,
    Option(help="Whether a weight counts separate cases, or is one row's importance."),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Do the work on this Dask scheduler's workers.")
]
Jobs = Annotated[int, Option(help="Threads to grow trees on; -1 for every core.")]
Priors = Annotated[
    str | None, Option(metavar="CLASS=P,...", help="The class frequencies where the model is used.")
]
Capacity = Annotated[
    list[str] | None,
    Option(metavar="ACTION=5%", help="The most rows that an action may get; may be repeated."),
]
Horizon = Annotated[
    str | None,
    Option(
        metavar="SPAN",
        help="Outcomes are due this long after a decision, as in 90d; 0 if all have come.",
    ),
]
Names = list[str] | None


def with_group(name: str, build: Callable[..., Any]) -> Callable[[Command], Command]:
    """Give a command the options of `build`, and pass it what that returns as `name`."""
    added = inspect.signature(build).parameters

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**given: Any) -> None:
            group = build(**{option: given.pop(option) for option in added})
            command(**given, **{name: group})

        own = [each for each in inspect.signature(command).parameters.values() if each.name != name]
        both = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *added.values())]
        run.__signature__ = inspect.Signature(both)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in both}
        return run

    return decorate


def _reading(
    separator: Annotated[
        str | None, Option(help="Between fields: a character, tab or whitespace.")
    ] = None,
    encoding: Annotated[str | None, Option(help="Of a text file, as in windows-1250.")] = None,
    decimal: Annotated[Literal[".", ","] | None, Option(help="The decimal mark.")] = None,
    date_order: Annotated[Literal["dmy", "mdy"] | None, Option(help="As in 01/02/2024.")] = None,
    missing: Annotated[
        list[str] | None, Option(metavar="TEXT", help="Means a missing value; may be repeated.")
    ] = None,
    header_line: Annotated[int | None, Option(help="The line of the column names.")] = None,
    skip_first: Annotated[int | None, Option(help="Rows to leave out under the header.")] = None,
    skip_last: Annotated[int | None, Option(help="Rows to leave out at the end.")] = None,
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None,
    multiline: Annotated[
        Literal["yes", "no"] | None, Option(help="Whether a quoted cell may span lines.")
    ] = None,
    column_names: Annotated[
        str | None,
        Option("--columns", metavar="A,B,...", help="The names, for a file with no header."),
    ] = None,
) -> ReadOptions:
    cells = separator, encoding, decimal, date_order, tuple(missing or ())
    header = tuple(names([column_names or ""]))
    return ReadOptions(*cells, header_line, skip_first, skip_last, sheet, multiline, header)


with_reading = with_group("reading", _reading)


def names(given: Names) -> list[str]:
    """Column names from A,B or a repeated option. One with a comma goes in double quotes."""
    rows = csv.reader((text.replace("\n", " ") for text in given or ()), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def read_costs(path: Path) -> Any:
    from pet.sources.decoding import open_text
    from pet.sources.text import parse_json

    try:
        with open_text(io.BytesIO(path.read_bytes()), ReadOptions(), []) as text:
            costs = parse_json("".join(text).encode())
        if costs is None:  # which would ask for the stored policy
            raise PetError("it holds null, and no costs")
        return costs
    except PetError as error:
        raise PetError(f"{path.name}: {error}") from None


def refuse_overwriting(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken and (path.is_file() or not path.exists()):
            raise PetError(f"{path} is given twice; writing to it would lose data")
        taken.add(path.resolve())


NoWeight = Annotated[bool, Option("--no-weight", help="Do without the stored weight column.")]
NoGroup = Annotated[bool, Option("--no-group", help="Do without the stored group column.")]


def chosen(role: str, name: str | None, without: bool) -> str | None:
    """The column for a role: None leaves it to the stored version, and "" is no column."""
    if name and without:
        raise PetError(f"give --{role} or --no-{role}, not both")
    return "" if without else name or None


def _columns(
    target: Target = None,
    weight: Annotated[
        str | None, Option(metavar="COL", help="Row weights. Default: as in training.")
    ] = None,
    group: Annotated[
        str | None, Option(metavar="COL", help="Resample by group. Default: as in training.")
    ] = None,
    no_weight: NoWeight = False,
    no_group: NoGroup = False,
    horizon: Horizon = None,
    weights_are: WeightsAre = None,
) -> "Columns":
    from registry.roles import Columns

    weight = chosen("weight", weight, no_weight)
    return Columns(
        target, weight, chosen("group", group, no_group), horizon=horizon, weights_are=weights_are
    )


with_columns = with_group("columns", _columns)
