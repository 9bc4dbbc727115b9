"""Excel workbooks: which sheet has the table, and its cells with their types."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import date, datetime, time
from typing import IO, Any

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from pet.errors import PetError, listed
from pet.sources.batch import Batch, Choose, Line, frame_of
from pet.sources.grid import SAMPLE_LINES, find_header, grid_batches
from pet.sources.read_options import ReadOptions
from pet.tables.frames import series_of_values
from pet.tables.values import fold


def _value(cell: Any) -> Any:
    """A sheet's cell as a number, a date, a boolean or text."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:
        return int(cell)
    return cell if isinstance(cell, int | float | date) else str(cell)


def _text(cell: Any) -> str:
    if isinstance(cell, date):
        return cell.isoformat()
    return str(cell).lower() if isinstance(cell, bool) else str(_value(cell))


def _lines(rows: list[list[Any]]) -> Iterator[Line]:
    """A sheet as text, which serves only to find the table."""
    return enumerate((list(map(_text, row)) for row in rows), 1)


def _typed_column(name: str, cells: list[Any]) -> pl.Series:
    values = list(map(_value, cells))
    types = set(map(type, values))
    if types <= {str}:
        return pl.Series(name, values, pl.String)
    if datetime in types:  # a moment at midnight comes as a date
        values = [datetime.combine(v, time()) if type(v) is date else v for v in values]
    return series_of_values(name, [v if str(v).strip() else None for v in values])


def _sheet(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    return book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)


def _describes(top: list[Line], header: list[str]) -> bool:
    """Whether a sheet lists most of a header's names down one column, as a data dictionary does."""
    columns = [(0, list(column)) for column in zip(*(cells for _, cells in top), strict=True)]
    names = set(filter(None, map(fold, header[:SAMPLE_LINES])))
    return 2 * find_header(columns, names)[1] > max(len(names), 2)


def _best_sheets(book: CalamineWorkbook, expected: Collection[str]) -> list[str]:
    """Those whose header has most of the expected names, apart from any that describe another."""
    tops = {name: list(_lines(_sheet(book, name)[:SAMPLE_LINES])) for name in book.sheet_names}
    found = {name: find_header(top, expected) for name, top in tops.items() if top}
    most = max((fit for _, fit in found.values()), default=0)
    headers = {name: tops[name][at][1] for name, (at, fit) in found.items() if fit == most}
    tables = [
        name
        for name in headers
        if not any(_describes(tops[name], headers[other]) for other in headers.keys() - {name})
    ]
    return tables or list(tops)


def excel_batches(
    file: IO[bytes],
    expected: Collection[str],
    choose: Choose,
    options: ReadOptions,
    remarks: list[str],
) -> Iterator[Batch]:
    """The table on the named sheet, or else on the one that fits best."""
    try:
        book = CalamineWorkbook.from_filelike(file)
        sheets = book.sheet_names
        if options.sheet is not None:
            if options.sheet not in sheets:
                raise PetError(f"there is no sheet {options.sheet!r}, only {listed(sheets)}")
            sheets = [options.sheet]
        best = _best_sheets(book, expected) if len(sheets) > 1 else sheets
        if len(best) > 1:
            choice = options.spell("sheet", "NAME")
            raise PetError(f"the table could be on any of {listed(best)}; choose with {choice}")
        if others := [name for name in sheets if name not in best]:
            remarks.append(f"Read the sheet {best[0]!r}, and not {listed(others)}.")
        rows = _sheet(book, best[0])
    except CalamineError as error:
        raise PetError(f"the file is not a readable Excel workbook: {error}") from None
    header: list[str] = []

    def choose_among(names: list[str]) -> list[str]:
        header.extend(names)
        return choose(names)

    for batch in grid_batches(iter([_lines(rows)]), expected, choose_among, options, remarks):
        assert batch.lines is not None
        part = [dict(zip(header, rows[line - 1], strict=False)) for line in batch.lines]
        columns = (
            _typed_column(c.name, [row.get(c.name, "") for row in part]) for c in batch.frame
        )
        yield replace(batch, frame=frame_of(columns, len(part)))
