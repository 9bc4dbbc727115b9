"""Appending tables to a database in one transaction."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sa

from pet.errors import PetError, listed, quoted
from pet.sources.batch import widened
from pet.sources.connections import Database
from pet.sources.table_writers import flat

INSERT_ROWS = 5000
# For each type of cell: the column that is made for it, and the types of those that can hold it.
_COLUMNS: dict[type, tuple[Any, set[type]]] = {
    str: (sa.UnicodeText, {str}),
    int: (sa.BigInteger, {int, Decimal, str}),
    float: (sa.Double, {float, Decimal}),
    Decimal: (sa.Numeric, {Decimal, float, str}),
    bool: (sa.Boolean, {bool, int}),
    date: (sa.Date, {date, datetime, str}),
    datetime: (sa.DateTime, {datetime, str}),
    time: (sa.Time, {time, str}),
}


def _storable(column: pl.Series, dialect: str) -> pl.Series:
    """The same values in a type that the database keeps exactly."""
    dtype = column.dtype
    if dtype in (pl.UInt64, pl.Int128, pl.UInt128):
        column = column.cast(pl.Decimal(38, 0))
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return column.dt.convert_time_zone("UTC")
    is_text = dtype in (pl.Enum, pl.Categorical)
    if is_text or (dialect == "sqlite" and column.dtype.is_decimal()):
        return column.cast(pl.String)
    return widened(column)


def _sql_type(dtype: pl.DataType) -> Any:
    if isinstance(dtype, pl.Decimal):  # PostgreSQL's can take any digits that later rows have
        return sa.Numeric(dtype.precision, dtype.scale).with_variant(sa.Numeric(), "postgresql")
    if isinstance(dtype, pl.Datetime):
        return sa.DateTime(timezone=dtype.time_zone is not None)
    return _COLUMNS.get(dtype.to_python(), _COLUMNS[str])[0]()


def _suits(dtype: pl.DataType, held: Any) -> bool:
    """Whether a column can hold such cells. The database judges for types such as uuid."""
    least_scale = 1 if dtype.is_float() else getattr(dtype, "scale", 0)
    if (scale := getattr(held, "scale", None)) is not None and scale < least_scale:
        return False
    with suppress(NotImplementedError):
        if held.python_type in _COLUMNS and dtype != pl.Null:
            return held.python_type in _COLUMNS[dtype.to_python()][1]
    return True


def _needs_value(column: dict[str, Any]) -> bool:
    is_filled = any(map(column.get, ("default", "identity", "computed", "autoincrement")))
    return not (column["nullable"] or is_filled or column.get("primary_key"))


def _in_quotes(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


class TableAppender:
    """One table within a transaction. If it is absent, its first rows settle its types."""

    def __init__(self, database: Database, connection: Any) -> None:
        self.database = database
        self.connection = connection
        self.dialect = connection.dialect
        self.name = database.name
        self.schema: str | None = None
        inspector = sa.inspect(connection)
        if "." in self.name and not inspector.has_table(self.name):
            self.schema, self.name = self.name.split(".", 1)
        self._refuse_long([self.schema or "", self.name])
        self.held = self._columns() if inspector.has_table(self.name, self.schema) else None
        self.created: sa.Table | None = None
        self.shape = pl.Schema()  # of the last frame

    def _columns(self) -> list[Any]:
        return sa.inspect(self.connection).get_columns(self.name, self.schema)

    def _refuse_long(self, names: list[str]) -> None:
        most = self.dialect.max_identifier_length
        if long := [name for name in names if len(name.encode()) > most]:
            raise PetError(f"{self.database} would cut {listed(long)}: its names hold {most} bytes")

    def _check(self) -> None:
        self._refuse_long(self.shape.names())
        if self.held is None:
            return
        key = str if self.dialect.name == "postgresql" else str.lower
        unfilled = {key(column["name"]): column for column in self.held}
        problems = []
        if absent := [name for name in self.shape if key(name) not in unfilled]:
            problems.append(f"it has no column {listed(absent, 30)}")
        for name, dtype in self.shape.items():
            if (column := unfilled.pop(key(name), None)) and not _suits(dtype, column["type"]):
                held = "text, as all of a CSV's kept cells are" if dtype == pl.String else dtype
                problems.append(f"{quoted(name)} is {column['type']}, and cannot hold {held}")
        if needed := [column["name"] for column in unfilled.values() if _needs_value(column)]:
            problems.append(f"it needs a value for {listed(needed)}")
        if problems:
            table = quoted(self.database.name)
            raise PetError(f"the table {table} does not suit these rows: {'; '.join(problems)}")

    def _table(self) -> sa.Table:
        columns = (
            sa.Column(name, _sql_type(dtype), key=f"c{place}", quote=True)
            for place, (name, dtype) in enumerate(self.shape.items())
        )
        return sa.Table(
            self.name, sa.MetaData(), *columns, schema=self.schema, quote=True, quote_schema=True
        )

    def create_if_absent(self) -> None:
        if self.held is None:
            table = self._table()
            table.create(self.connection)
            self.created = table
            self.held = self._columns()

    def _copy(self, frame: pl.DataFrame) -> None:
        """PostgreSQL's bulk load. As text, since the binary form must match each type exactly."""
        table = ".".join(map(_in_quotes, filter(None, (self.schema, self.name))))
        columns = ", ".join(map(_in_quotes, frame.columns))
        statement = f"COPY {table} ({columns}) FROM STDIN (FORMAT csv, ENCODING 'UTF8')"
        text = io.BytesIO()
        frame.write_csv(text, include_header=False)
        text.seek(0)
        with self.connection.connection.cursor() as cursor:
            if self.dialect.driver == "psycopg2":
                cursor.copy_expert(statement, text, 2**16)
            else:
                with cursor.copy(statement) as copy:
                    copy.write(text.getbuffer())

    def _insert(self, frame: pl.DataFrame) -> None:
        table = self._table()
        keyed = frame.rename(dict(zip(frame.columns, table.columns.keys(), strict=True)))
        for rows in keyed.iter_slices(INSERT_ROWS):
            self.connection.execute(table.insert(), rows.to_dicts())

    def write(self, frame: pl.DataFrame) -> None:
        """Append a frame. One without rows is only checked."""
        frame = pl.DataFrame([_storable(column, self.dialect.name) for column in flat(frame)])
        with self.database.reaching("write to"):
            if frame.schema != self.shape:
                self.shape = frame.schema
                self._check()
            if frame.height:
                self.create_if_absent()
                has_copy = self.dialect.driver in ("psycopg2", "psycopg")
                (self._copy if has_copy else self._insert)(frame)


class Transaction:
    """A context in which tables are appended to. An error leaves the database as it was."""

    def __init__(self, database: Database, connection: Any) -> None:
        self.database = database
        self.connection = connection
        self.tables: list[TableAppender] = []
        if connection.dialect.name == "sqlite":
            # Its driver would begin only after CREATE TABLE.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            # While the source reads the same file, pages must stay in memory and not wait for it.
            self.timeout = connection.exec_driver_sql("PRAGMA busy_timeout").scalar()
            connection.exec_driver_sql("PRAGMA busy_timeout = 0")

    def appender(self, table: Database) -> TableAppender:
        with table.reaching("write to"):
            self.tables.append(TableAppender(table, self.connection))
        return self.tables[-1]

    def commit(self) -> None:
        with self.database.reaching("write to"):
            for table in self.tables:
                table.create_if_absent()
            if self.connection.dialect.name == "sqlite":
                self.connection.exec_driver_sql(f"PRAGMA busy_timeout = {self.timeout:d}")
            self.connection.commit()

    def undo(self) -> None:
        with suppress(Exception):  # a server rolls back a connection that it has lost
            self.connection.rollback()
            if self.connection.dialect.name in ("mysql", "mariadb", "oracle"):
                for table in self.tables:  # they commit CREATE TABLE at once
                    if table.created is not None:
                        table.created.drop(self.connection)


def _remove_if_empty(file: Path) -> None:
    if file.is_file() and not file.stat().st_size:
        file.unlink()


@contextmanager
def transaction(database: Database) -> Iterator[Transaction]:
    """Commits as it is left, unless by an error."""
    with ExitStack() as stack:
        if database.url.get_backend_name() == "sqlite":
            if database.url.database in (None, "", ":memory:"):
                raise PetError("name a SQLite file; a database in memory would lose the rows")
            if not (file := Path(str(database))).exists():
                stack.callback(_remove_if_empty, file)
        with database.reaching("write to"):
            begun = Transaction(database, stack.enter_context(database.connect()))
        try:
            yield begun
            begun.commit()
        except BaseException:
            begun.undo()
            raise
