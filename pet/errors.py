"""Failures that a user can act on. Each message names the cause and, if there is one, the fix."""


class PetError(ValueError):
    """Bad input, or a request that cannot be met."""


class RowError(PetError):
    """A fault in one cell. `row` counts from 0, like the `index` of a result."""

    def __init__(self, row: int, column: str, problem: str, line: int | None = None) -> None:
        super().__init__(row, column, problem, line)
        self.row = row
        self.column = column
        self.problem = problem
        self.line = line

    def __str__(self) -> str:
        line = f" (line {self.line})" if self.line else ""
        column = f", column {self.column!r}" if self.column else ""
        return f"row {self.row}{line}{column}: {self.problem}"


class LimitError(PetError):
    """The job is past a stated limit."""


class WorkLimitError(LimitError):
    """Scoring would visit more nodes, or list more leaves, than it was allowed."""


class ModelFileError(PetError):
    """A stored model is absent, damaged or of a newer format."""


class PetWarning(UserWarning):
    """Something about a training table that may need action."""


class Caution(str):
    """A remark that may need action. Python gives it as a `PetWarning`."""


def quoted(value: object) -> str:
    """A user's value for a message, cut so that a huge one cannot flood it."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def listed(values: object, most: int = 8) -> str:
    """The first few values, quoted for a message."""
    items = list(values)  # type: ignore[call-overload]
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(quoted(item) for item in items[:most]) + more


def counted(count: int, noun: str) -> str:
    """A number of things for a message, as in "1 row" and "1,200 rows"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def to_install(extra: str) -> str:
    """How to get an optional part, for a message."""
    return f"install petserve again with the extra {extra!r}, as in pip install '.[{extra}]'"
