"""Where a table is kept: at a path, in an object store or in a database. None prints a secret."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

from pet.errors import PetError
from pet.sources.connections import Database
from pet.sources.object_stores import SCHEMES, StorePath

AnyPath = Path | StorePath
Location = Path | StorePath | Database
Address = str | PathLike[str] | StorePath | Database

_MANGLED = re.compile(r"[\w+]{2,}:/|.*\b(password|pwd)\s*=", re.IGNORECASE)


def location_of(address: Address) -> Location:
    """What an address names. A SQLite file is a path until it is opened."""
    if isinstance(address, StorePath | Database):
        return address
    if not isinstance(address, str) or "://" not in address:
        path = Path(address)
        if _MANGLED.match(str(path)) and not Path(path.parts[0]).exists():
            raise PetError("give an address as text, in the form s3://... or postgresql://...")
        return path
    scheme, _, rest = address.partition("://")
    if scheme.lower() in SCHEMES:
        return StorePath.of(scheme.lower(), rest)
    if scheme.lower() in ("http", "https", "ftp", "file", "hdfs", "s3a", "gcs", "abfs", "abfss"):
        raise PetError(f"{scheme}:// is not read; give a path, s3://, gs://, az:// or a database")
    return Database(address)


def is_address(data: Any) -> bool:
    """Whether it names a table, as against holding one."""
    return isinstance(data, str | PathLike | StorePath | Database)


def name_of(data: Any) -> str | None:
    """A short name for messages and reports. A table in memory has none."""
    return location_of(data).name if is_address(data) else None
