"""A database's rows in batches, with the types that they would have in Parquet."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import starmap
from typing import Any
from uuid import UUID

import polars as pl

from pet.errors import PetError, RowError, listed, quoted
from pet.sources.batch import Batch, Choose, frame_of
from pet.sources.columnar import arrow_batches
from pet.sources.connections import Database
from pet.tables.frames import refuse_duplicates, series_of_values

FETCHED_CELLS = 500_000  # at once, where each is a Python object
DECIMAL_DIGITS = 38
_NOT_CODE = re.compile(r"""'[^']*'|"[^"]*"|--[^\r\n]*|/\*.*?\*/""", re.DOTALL)
_READS = re.compile(r"[\s(]*(select|with|values|table)\b", re.IGNORECASE)
# Or PostgreSQL may begin a scan anywhere, or follow an index, and one table give several models.
_STORED_ORDER = (
    "synchronize_seqscans = off",
    "enable_indexonlyscan = off",
    "max_parallel_workers_per_gather = 0",
)
_NATIVE = ("smallint", "integer", "bigint", "real", "double precision", "boolean", "text", "bytea")
_MOMENTS = ("date", "timestamp without time zone", "timestamp with time zone")
_FINITE = (
    "when 'infinity' then '9999-12-31 23:59:59.999999+00' "
    "when '-infinity' then '0001-01-01 00:00+00'"
)
_AS_TEXT = {"money": "{}::numeric::text", "inet": "abbrev({})"}
_POSTGRES_TABLES = """
    select relname::text from pg_class join pg_namespace n on n.oid = relnamespace
    where relkind in ('r', 'p', 'v', 'm', 'f') and nspname = any(current_schemas(false))
"""


def _checked_query(query: str) -> str:
    query = query.rstrip("; \t\r\n")
    code = _NOT_CODE.sub(" ", query)
    if not _READS.match(code) or ";" in code:  # a second statement could end the transaction
        raise PetError("a query only reads: it is one statement, which starts with SELECT or WITH")
    return query


def _quoted_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _table_of(database: Database, tables: list[str], origin: dict[str, Any]) -> list[str]:
    """The table's name, after its schema's if it has one. `tables` are those that need none."""
    name = database.table
    if name is None and len(tables) == 1:
        name = tables[0]
    if name is None:
        held = f"the tables {listed(sorted(tables), 20)}" if tables else "no table"
        raise PetError(f"{database} has {held}; give --table or --query")
    origin["table"] = name
    if name not in tables and "." not in name:
        others = listed(sorted(tables), 20) or "none"
        raise PetError(f"{database} has no table {quoted(name)}; it has {others}")
    return [name] if name in tables else name.split(".", 1)


def _decimals(texts: pl.Series) -> pl.Series:
    """Exact numbers from their digits, or floats where no decimal type can hold them."""
    if not texts.str.contains(r"[^-\d.]").any():
        whole, fraction = texts.str.split_exact(".", 1).struct.unnest()
        scale: Any = fraction.str.len_bytes().max() or 0
        if not (whole.str.strip_chars_start("-").str.len_bytes() > DECIMAL_DIGITS - scale).any():
            return texts.cast(pl.Decimal(DECIMAL_DIGITS, scale))
    return texts.cast(pl.Float64)


def _postgres_types(cursor: Any, rows: str, names: list[str]) -> dict[str, str]:
    """PostgreSQL's name for each column's type. COALESCE sees through a domain."""
    asked = ", ".join(f"pg_typeof(coalesce({_quoted_name(name)}, null))::text" for name in names)
    nulls = f"(select) one left join (select * from {rows} limit 0) empty on true"
    cursor.execute(f"select {asked or 1} from {nulls}")
    return dict(zip(names, (c[0].as_py() for c in cursor.fetch_arrow_table()), strict=False))


def _selected(name: str, kind: str) -> str:
    """A column in a SELECT. What Arrow has no type for comes as the text that it is written as."""
    column = _quoted_name(name)
    if kind in _MOMENTS:  # an infinite one would wrap round to another
        return f"case {column} {_FINITE} else {column} end as {column}"
    if kind.removesuffix("[]") in _NATIVE:
        return column
    form = "{}::text[]" if kind.endswith("[]") else _AS_TEXT.get(kind, "{}::text")
    return f"{form.format(column)} as {column}"


def _adbc_batches(database: Database, choose: Choose, origin: dict[str, Any]) -> Iterator[Batch]:
    with database.connect_adbc() as connection, connection.cursor() as cursor:
        cursor.execute("set transaction read only")
        if database.query is None:
            for setting in _STORED_ORDER:
                cursor.execute(f"set local {setting}")
            cursor.execute(_POSTGRES_TABLES)
            tables = [name for (name,) in cursor.fetchall()]
            rows = ".".join(map(_quoted_name, _table_of(database, tables, origin)))
        else:
            cursor.execute("set local synchronize_seqscans = off")
            rows = f"(\n{_checked_query(database.query)}\n) as given"
        cursor.execute(f"select * from {rows} limit 0")
        names = cursor.fetch_arrow_table().schema.names
        refuse_duplicates(names)
        kept = choose(names)
        types = _postgres_types(cursor, rows, kept)
        exact = [name for name in kept if types[name] in ("numeric", "money")]
        cursor.execute(f"select {', '.join(starmap(_selected, types.items())) or 1} from {rows}")
        with cursor.fetch_record_batch() as parts:
            for batch in arrow_batches(parts, parts.schema, kept):
                batch.frame = batch.frame.with_columns(_decimals(batch.frame[n]) for n in exact)
                yield batch


def _plain(value: Any) -> Any:
    """A driver's value as one that a cell may hold."""
    if isinstance(value, list):
        return [str(item) if isinstance(item, UUID) else item for item in value]
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    return value if isinstance(value, int | float | Decimal | date | bytes | None) else str(value)


def _column(name: str, values: Sequence[Any], declared: str) -> pl.Series:
    """`declared` is the type of a SQLite column, which is a wish: any cell may be of another."""
    types = set(map(type, values)) - {type(None)}
    if types == {Decimal}:
        return _decimals(pl.Series(name, [None if v is None else f"{v:f}" for v in values]))
    if types == {datetime}:
        return pl.Series(name, [v.astimezone(UTC) if v and v.tzinfo else v for v in values])
    if types and types <= {bytes, memoryview}:
        return pl.Series(name, values, pl.Binary)
    if not types <= {int, float, str, bool}:
        values = list(map(_plain, values))
    column = series_of_values(name, values)
    if declared == "BOOLEAN" and types == {int} and column.is_in([0, 1]).all():
        return column.cast(pl.Boolean)
    if declared == "DATE" and types == {str}:
        with suppress(pl.exceptions.PolarsError):
            if column.str.contains(r"^\d{4}-\d\d-\d\d$").all():
                return column.str.to_date("%Y-%m-%d")
    return column


def _execute(
    connection: Any, database: Database, origin: dict[str, Any]
) -> tuple[Any, dict[str, str]]:
    """The rows to come, and the types that SQLite declares for their columns."""
    import sqlalchemy

    streaming = {"stream_results": True, "no_parameters": True}
    if database.query is not None:
        return connection.exec_driver_sql(_checked_query(database.query), None, streaming), {}
    catalogue = sqlalchemy.inspect(connection)
    tables = catalogue.get_table_names()
    if database.table is not None or not tables:
        tables += catalogue.get_view_names()
    *schema, name = (sqlalchemy.quoted_name(n, True) for n in _table_of(database, tables, origin))
    declared = {}
    if connection.dialect.name == "sqlite":
        types = connection.exec_driver_sql(
            "select name, upper(type) from pragma_table_info(?)", (name,)
        )
        declared = dict(types.all())
    elif connection.dialect.name == "postgresql":
        for setting in _STORED_ORDER:
            connection.exec_driver_sql(f"set local {setting}")
    table = sqlalchemy.table(name, schema=next(iter(schema), None))
    everything = sqlalchemy.select(sqlalchemy.text("*")).select_from(table)
    return connection.execute(everything, execution_options={"stream_results": True}), declared


def _sqlalchemy_batches(
    database: Database, choose: Choose, origin: dict[str, Any]
) -> Iterator[Batch]:
    with database.connect(read_only=True) as connection:
        result, declared = _execute(connection, database, origin)
        names = list(result.keys())
        refuse_duplicates(names)
        kept = choose(names)
        start = 0
        while (rows := result.fetchmany(FETCHED_CELLS // len(names))) or not start:
            cells = dict(zip(names, zip(*rows, strict=True), strict=False))
            try:
                columns = [_column(n, cells.get(n, ()), declared.get(n, "")) for n in kept]
            except RowError as error:
                raise RowError(start + error.row, error.column, error.problem) from None
            yield Batch(frame_of(columns, len(rows)), start)
            if not rows:
                return
            start += len(rows)


def database_batches(database: Database, choose: Choose, origin: dict[str, Any]) -> Iterator[Batch]:
    """The batches of one read-only transaction. Adds the table or the query to `origin`."""
    if database.query is not None:
        origin["query"] = database.hidden(database.query)
    read = _adbc_batches if database.has_adbc else _sqlalchemy_batches
    with database.reaching():
        yield from read(database, choose, origin)
