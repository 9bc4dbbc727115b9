"""How to read a file, where its own contents do not settle it."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pet.errors import PetError

Format = Literal[
    "csv",
    "parquet",
    "arrow",
    "delta",
    "jsonl",
    "excel",
    "stata",
    "sas7bdat",
    "xport",
    "spss",
    "sql",
]
WHITESPACE = "whitespace"  # as a separator: any run of spaces and tabs


@dataclass(frozen=True)
class ReadOptions:
    """What the user says of a file's layout and notation."""

    separator: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    missing: tuple[str, ...] = ()  # further texts that mean a missing value, in any column
    header_line: int | None = None
    skip_first: int | None = None  # rows under the header
    skip_last: int | None = None
    sheet: str | None = None
    multiline: Literal["yes", "no"] | None = None  # whether a quoted cell may span lines
    columns: tuple[str, ...] | str = ()  # the names, for a file with no header
    # Those that are not shown are no options of a request, either.
    in_query: bool = field(default=False, repr=False)
    table: str | None = field(default=None, repr=False)  # of a database
    query: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.columns, str):  # as a query gives it
            object.__setattr__(self, "columns", tuple(filter(None, self.columns.split(","))))
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        if (
            self.separator is not None
            and self.separator != WHITESPACE
            and (len(self.separator) != 1 or self.separator in '"\r\n')
        ):
            raise PetError("the separator must be one character, 'tab' or 'whitespace'")
        counts = self.skip_first or 0, self.skip_last or 0, (self.header_line or 1) - 1
        if not all(0 <= count <= 10_000 for count in counts):
            raise PetError("the header's line and the rows to skip must be from 0 to 10,000")

    def spell(self, option: str, value: Any) -> str:
        """An option as this user would give it, for a message."""
        return f"{option}={value}" if self.in_query else f"--{option.replace('_', '-')} {value}"
