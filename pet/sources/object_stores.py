"""Files and folders on S3, Google Cloud Storage and Azure, through Arrow's file systems.

Credentials come from the environment of the process that reads, and never from an address.
"""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from pathlib import PurePosixPath
from types import SimpleNamespace
from typing import Any

from pet.errors import PetError

SCHEMES = ("s3", "gs", "az")
_SETTINGS = ("AWS_", "AZURE_", "GOOGLE_")


def _s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


@cache
def _file_system(scheme: str, bucket: str, settings: frozenset[tuple[str, str]]) -> Any:
    from pyarrow import fs

    given = dict(settings)
    if scheme == "gs":
        return fs.GcsFileSystem(retry_time_limit=timedelta(seconds=30))
    if scheme == "az":
        if not (account := given.get("AZURE_STORAGE_ACCOUNT_NAME")):
            raise PetError("for az://, name the account in AZURE_STORAGE_ACCOUNT_NAME")
        key = given.get("AZURE_STORAGE_ACCOUNT_KEY")
        return fs.AzureFileSystem(account, account_key=key)
    region = given.get("AWS_REGION") or given.get("AWS_DEFAULT_REGION")
    if not (endpoint := _s3_endpoint()):
        region = fs.resolve_s3_region(bucket)  # a bucket may be outside the user's own region
    return fs.S3FileSystem(
        region=region or "us-east-1", endpoint_override=endpoint, request_timeout=60
    )


class _Download(io.RawIOBase):
    """An object's bytes. A failure to fetch them is not taken for damage to them."""

    def __init__(self, path: "StorePath", file: Any) -> None:
        self.path = path
        self.file = file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return self.file.seek(offset, whence)

    def read(self, size: int = -1) -> bytes:
        with self.path.reaching():
            return self.file.read(None if size < 0 else size)


@dataclass(frozen=True)
class StorePath:
    """A file or a folder in an object store, with the methods of `Path` that reading needs."""

    scheme: str
    key: str  # with its bucket, as `file_system` takes it
    listed: Any = field(default=None, compare=False, repr=False)  # what a listing said of it

    @classmethod
    def of(cls, scheme: str, rest: str) -> "StorePath":
        if re.match(r"[^/]*[:@]|.*\?.*=", rest):
            raise PetError(f"give the credentials and options of {scheme}:// in the environment")
        if not rest.partition("/")[0]:
            raise PetError(f"name a bucket, as in {scheme}://lake/loans")
        return cls(scheme, rest.rstrip("/"))

    def __str__(self) -> str:
        return f"{self.scheme}://{self.key}"

    def __reduce__(self) -> tuple[Any, ...]:
        return StorePath, (self.scheme, self.key)

    def __truediv__(self, name: str) -> "StorePath":
        return StorePath(self.scheme, f"{self.key}/{name}")

    @property
    def file_system(self) -> Any:
        settings = frozenset(each for each in os.environ.items() if each[0].startswith(_SETTINGS))
        return _file_system(self.scheme, self.key.partition("/")[0], settings)

    @property
    def delta_options(self) -> dict[str, str]:
        """What deltalake needs to reach the same server as `file_system`."""
        if self.scheme != "s3" or not (endpoint := _s3_endpoint()):
            return {}
        return {
            "aws_endpoint_url": endpoint,
            "aws_region": self.file_system.region,
            "allow_http": str(endpoint.startswith("http://")).lower(),
        }

    @contextmanager
    def reaching(self, verb: str = "read") -> Iterator[None]:
        """The store's failures as ours."""
        try:
            yield
        except OSError as error:
            why = "there is no such file or folder" if error.errno == 2 else error
            raise PetError(f"cannot {verb} {self}: {why}") from None

    @property
    def name(self) -> str:
        return PurePosixPath(self.key).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    @property
    def parents(self) -> Iterator["StorePath"]:
        """The folders above it, as far up as the credentials allow."""
        for key in PurePosixPath(self.key).parents[:-1]:
            try:
                self.file_system.get_file_info(f"{key}/_delta_log")
            except OSError:
                return
            yield StorePath(self.scheme, str(key))

    def with_suffix(self, suffix: str) -> "StorePath":
        return StorePath(self.scheme, self.key.removesuffix(self.suffix) + suffix)

    def relative_to(self, folder: Any) -> PurePosixPath:
        return PurePosixPath(self.key).relative_to(folder.key)

    def resolve(self) -> "StorePath":
        return self

    def _info(self) -> Any:
        with self.reaching():
            return self.listed or self.file_system.get_file_info(self.key)

    def exists(self) -> bool:
        return self._info().type.name != "NotFound"

    def is_dir(self) -> bool:
        return self._info().type.name == "Directory"

    def is_file(self) -> bool:
        return self._info().is_file

    def is_symlink(self) -> bool:
        return False

    def stat(self) -> Any:
        info = self._info()
        return SimpleNamespace(st_size=info.size, st_mtime_ns=info.mtime_ns)

    def iterdir(self) -> list["StorePath"]:
        from pyarrow.fs import FileSelector

        with self.reaching():
            found = self.file_system.get_file_info(FileSelector(self.key))
        return [StorePath(self.scheme, info.path, info) for info in found]

    @contextmanager
    def open(self, mode: str = "rb") -> Iterator[Any]:
        """Its bytes, fetched as they are asked for. It must stay the same object throughout."""
        current = StorePath(self.scheme, self.key)
        before = current.stat()
        with self.reaching():
            file = self.file_system.open_input_file(self.key)
        with file:
            yield _Download(self, file)
        if current.stat() != before:
            raise PetError(f"{self} changed while it was read")
