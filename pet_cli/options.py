"""Arguments and options that several commands share."""

import csv
import io
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from pet.errors import PetError
from pet.sources.read_options import ReadOptions

Ref = Annotated[str, Argument(help="NAME (its champion), NAME@ALIAS or NAME@v3.")]
Name = Annotated[str, Argument(help="The registered model.")]
Table = Annotated[
    str,
    Argument(
        help="A file (CSV, Parquet, Excel and more) or a folder, here or on s3://, gs:// or az://; "
        "a database's address; or - for standard input."
    ),
]
OtherTable = Annotated[str | None, Option(metavar="FILE")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Column = Annotated[str | None, Option(metavar="COL")]
ColumnList = Annotated[list[str] | None, Option(metavar="A,B")]
Output = Annotated[str | None, Option("--output", "-o", metavar="FILE")]
Into = Annotated[
    str | None,
    Option(metavar="TABLE", help="Append to this table of the database that -o names."),
]
Report = Annotated[Path | None, Option(help="Write an HTML report here.")]
Target = Annotated[str | None, Option(metavar="COL", help="The column of labels.")]
NoWeight = Annotated[bool, Option("--no-weight", help="Do without the stored weight column.")]
NoGroup = Annotated[bool, Option("--no-group", help="Do without the stored group column.")]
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


def names(given: list[str] | None) -> list[str]:
    """Column names from A,B or a repeated option. One with a comma goes in double quotes."""
    rows = csv.reader((text.replace("\n", " ") for text in given or ()), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def read_costs(path: Path | None) -> Any:
    from pet.json_text import parse_json
    from pet.sources.text import open_text

    if path is None:
        return None
    try:
        with open_text(io.BytesIO(path.read_bytes()), ReadOptions(), []) as text:
            costs = parse_json("".join(text).encode())
        if costs is None:  # which would ask for the stored policy
            raise PetError("it holds null, and no costs")
        return costs
    except PetError as error:
        raise PetError(f"{path.name}: {error}") from None


def chosen(role: str, name: str | None, without: bool) -> str | None:
    """The column for a role: None leaves it to the stored version, and "" is no column."""
    if name and without:
        raise PetError(f"give --{role} or --no-{role}, not both")
    return "" if without else name or None


def _reading(
    separator: str | None = None,
    encoding: str | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    missing: list[str] | None = None,
    header_line: int | None = None,
    skip_first: int | None = None,
    skip_last: int | None = None,
    sheet: str | None = None,
    multiline: Literal["yes", "no"] | None = None,
    columns: str | None = None,
    table: str | None = None,
    query: str | None = None,
) -> ReadOptions:
    """How to read a table.

    Args:
        separator: Between fields: a character, tab or whitespace.
        encoding: Of a text file, as in windows-1250.
        decimal: The decimal mark.
        date_order: As in 01/02/2024.
        missing: Means a missing value; may be repeated.
        header_line: The line of the column names.
        skip_first: Rows to leave out under the header.
        skip_last: Rows to leave out at the end.
        sheet: The sheet of a workbook.
        multiline: Whether a quoted cell may span lines.
        columns: The names, as in A,B,C, for a file with no header.
        table: The table of a database, as in loans or risk.loans.
        query: A SELECT to run on a database.
    """
    cells = separator, encoding, decimal, date_order, tuple(missing or ())
    header = tuple(names([columns or ""]))
    return ReadOptions(
        *cells,
        header_line,
        skip_first,
        skip_last,
        sheet,
        multiline,
        header,
        table=table,
        query=query,
    )


Reading = Annotated[ReadOptions, _reading, "Reading a table"]


def _labelled(
    *,
    target: Target = None,
    weight: Column = None,
    group: Column = None,
    no_weight: NoWeight = False,
    no_group: NoGroup = False,
    horizon: Horizon = None,
    weights_are: WeightsAre = None,
    reading: Reading,
) -> dict[str, Any]:
    """How to read the labelled rows that a version is measured on.

    Args:
        weight: Row weights. Default: as in training.
        group: Resample by group. Default: as in training.
    """
    return {
        "target": target,
        "weight": chosen("weight", weight, no_weight),
        "group": chosen("group", group, no_group),
        "horizon": horizon,
        "weights_are": weights_are,
        "reading": reading,
    }


Labelled = Annotated[dict[str, Any], _labelled]


def _roles(
    target: Target = None,
    categorical: ColumnList = None,
    numeric: ColumnList = None,
    date: ColumnList = None,
    text: ColumnList = None,
    drop: ColumnList = None,
    weight: Column = None,
) -> Any:
    """What the columns of a training table are.

    Args:
        categorical: Categories.
        numeric: Numbers.
        date: Dates.
        text: Words or tags, which only auto reads.
        drop: Columns to leave out.
        weight: A column of row weights.
    """
    from pet.training.table import Roles

    kinds = {"categorical": names(categorical), "numeric": names(numeric), "date": names(date)}
    return Roles.of(target or "", weight, None, names(drop), text=names(text), **kinds)


ColumnRoles = Annotated[Any, _roles]
