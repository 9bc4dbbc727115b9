"""Naming a database's table or query, and connecting to it without showing its password."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus, urlencode

from pet.errors import PetError

# With a second @, or one after a ?, nobody can tell where the password ends.
_ADDRESS = re.compile(r"[\w+]+://([^@?]*@)?[^@]*")
_PUBLIC_OPTIONS = ("host", "port", "dbname")
_SECRET_NAME = r"\w*(?:pass|pwd|secret|token|key|credential)\w*"
_WRITTEN_SECRET = re.compile(
    r"(?<=://)[^/\s]*:\S*(?=@)|(?:(?<=password=)|(?<=pwd=))[^\s&;']+", re.IGNORECASE
)


def without_passwords(text: object) -> str:
    """Any text, with stars for what is written in it as an address's password."""
    return _WRITTEN_SECRET.sub("***", str(text))


def with_driver(uri: str) -> str:
    """A PostgreSQL address that names the installed driver. SQLAlchemy assumes psycopg 3."""
    scheme, _, rest = uri.partition("://")
    if scheme not in ("postgres", "postgresql"):
        return uri
    return f"postgresql+{'psycopg' if find_spec('psycopg') else 'psycopg2'}://{rest}"


@dataclass(frozen=True, repr=False)
class Database:
    """A database's table, or the rows of a query. It goes wherever a table's path does.

    `address` is SQLAlchemy's, or a SQLite file. `table` may have its schema in front, as in
    "risk.loans". A database that has one table needs neither `table` nor `query`.

    >>> import pet
    >>> pet.Database("postgresql://ann:secret@host/bank", table="loans")
    Database('postgresql://host/bank', table='loans', query=None)
    """

    address: str | os.PathLike[str]
    table: str | None = None
    query: str | None = None

    def __post_init__(self) -> None:
        if self.table is not None and self.query is not None:
            raise PetError("give a table or a query, not both")

    def __str__(self) -> str:
        url = self.url
        if url.get_backend_name() == "sqlite":
            return str(url.database)
        options = {name: url.query[name] for name in _PUBLIC_OPTIONS if name in url.query}
        public = url.create(url.get_backend_name(), None, None, url.host, url.port, url.database)
        return without_passwords(public.set(query=options).render_as_string())

    def __repr__(self) -> str:
        query = self.query and self.hidden(self.query)
        return f"Database({str(self)!r}, table={self.table!r}, query={query!r})"

    @property
    def name(self) -> str:
        return self.table or str(self).rpartition("/")[2]

    @property
    def url(self) -> Any:
        """SQLAlchemy's form of the address."""
        import sqlalchemy

        address = os.fspath(self.address)
        if "://" not in address:
            return sqlalchemy.URL.create("sqlite", database=address)
        try:
            if address.startswith("sqlite") or _ADDRESS.fullmatch(address):
                return sqlalchemy.make_url(with_driver(address))
        except (sqlalchemy.exc.ArgumentError, ValueError):
            pass
        raise PetError(
            "a database's address has the form postgresql://user:password@host:5432/name; "
            "in a password, write @ as %40 and ? as %3F"
        )

    @property
    def has_adbc(self) -> bool:
        """Whether PostgreSQL's fast driver is installed, and the address names no other."""
        is_plain = str(self.address).startswith(("postgresql://", "postgres://"))
        return is_plain and find_spec("adbc_driver_postgresql") is not None

    def hidden(self, text: object) -> str:
        """A driver's text without this database's secrets."""
        url = self.url
        secrets = [url.password, os.environ.get("PGPASSWORD")]
        for name, values in url.normalized_query.items():
            for value in values:
                secrets += re.findall(rf"(?i)\b{_SECRET_NAME}=([^;]+)", f"{name}={value}")
        text = str(text)
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            for form in (secret, quote(secret, safe=""), quote_plus(secret)):
                text = text.replace(form, "***")
        return without_passwords(text)

    @contextmanager
    def reaching(self, verb: str = "read") -> Iterator[None]:
        """Any failure of a driver as ours, since its own text may repeat the address."""
        try:
            yield
        except (PetError, MemoryError):
            raise
        except ImportError as error:
            is_postgres = self.url.get_backend_name() == "postgresql"
            package = "'petserve[postgres]'" if is_postgres else error.name
            raise PetError(f"to {verb} {self}, install its driver: pip install {package}") from None
        except Exception as error:
            why = " ".join(self.hidden(getattr(error, "orig", None) or error).split())
            raise PetError(f"cannot {verb} {self}: {why[:400]}") from None

    @contextmanager
    def connect(self, read_only: bool = False) -> Iterator[Any]:
        """SQLAlchemy's connection, which keeps nothing uncommitted. Use it within `reaching`."""
        import sqlalchemy

        url = self.url
        if read_only and url.get_backend_name() == "sqlite":
            file = Path((url.database or "").removeprefix("file:")).absolute()
            url = url.set(database=file.as_uri(), query={"mode": "ro", "uri": "true"})
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, hide_parameters=True)
        with engine.connect() as connection:
            if read_only and engine.name in ("postgresql", "mysql", "mariadb", "oracle"):
                connection.exec_driver_sql("SET TRANSACTION READ ONLY")
            yield connection

    def connect_adbc(self) -> Any:
        """ADBC's connection to PostgreSQL, in a transaction. Use it within `reaching`."""
        from adbc_driver_postgresql import dbapi

        url = self.url
        parts = url.translate_connect_args(username="user", database="dbname") | dict(url.query)
        return dbapi.connect(f"postgresql://?{urlencode(parts, doseq=True, quote_via=quote)}")
