"""Where results go: files, objects and database tables, each written whole or not at all."""

import gzip
import secrets
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from typing import IO, Any, cast

from pet.atomic import whole_file
from pet.errors import PetError
from pet.sources.addresses import Address, AnyPath, Location, location_of
from pet.sources.connections import Database
from pet.sources.object_stores import StorePath
from pet.sources.table_writers import Write, format_of, open_writer

UPLOAD_BYTES = 2**25  # in flight at once
_SQLITE_SUFFIXES = (".db", ".sqlite", ".sqlite3")


def sink_of(address: Address | None, into: str | None, option: str = "--into") -> Location | None:
    """The file or object at an address, or its table `into`. None is standard output."""
    sink = None if address is None or address == "-" else location_of(address)
    if isinstance(sink, StorePath) and str(address).endswith("/"):
        raise PetError(f"name a file in {sink}/, as in scores.parquet")
    if into is not None:
        if sink is None or isinstance(sink, StorePath):
            raise PetError(f"{option} names a table; give its database's address or a SQLite file")
        sink = replace(sink, table=into) if isinstance(sink, Database) else Database(sink, into)
    if isinstance(sink, Database) and sink.table:
        return sink
    if isinstance(sink, Database) or (sink and sink.suffix.lower() in _SQLITE_SUFFIXES):
        raise PetError(f"name the table of {sink} to append to, with {option}")
    return sink


def form_of(sink: Location) -> str:
    """The format that a sink takes."""
    return "database" if isinstance(sink, Database) else format_of(sink)


def _upload(file: IO[bytes], path: StorePath) -> None:
    file.seek(0)
    with path.file_system.open_output_stream(path.key, compression=None) as stream:
        while block := file.read(UPLOAD_BYTES):
            stream.write(block)
            stream.flush()


@contextmanager
def _whole_object(path: StorePath) -> Iterator[IO[bytes]]:
    """Arrow cannot abandon an upload, so none begins until the file is complete."""
    if path.is_dir():
        raise PetError(f"{path} is a folder; name a file in it")
    with tempfile.TemporaryFile() as file:
        yield file
        with path.reaching("write"):
            if path.scheme != "az":
                _upload(file, path)
                return
            # Azure's stream empties an earlier object as it opens.
            name = f".{secrets.token_hex(8)}.part"
            draft = StorePath(path.scheme, path.key.removesuffix(path.name) + name)
            try:
                _upload(file, draft)
                path.file_system.copy_file(draft.key, path.key)
            finally:
                path.file_system.delete_file(draft.key)


@contextmanager
def output_file(path: AnyPath) -> Iterator[IO[bytes]]:
    """A file that appears whole or not at all, gzipped if its name says so."""
    with _whole_object(path) if isinstance(path, StorePath) else whole_file(path) as file:
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 3, file) as zipped:
                yield cast(IO[bytes], zipped)
        else:
            yield file


@contextmanager
def _uninterrupted() -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                stack.callback(signal.signal, number, signal.signal(number, signal.SIG_IGN))
        yield


class Sinks(ExitStack):
    """A job's outputs, delivered as it is left, the last opened first. Tables of one database share
    a transaction. Delivery to a server ignores interrupts, which would leave its fate unknown."""

    def __init__(self) -> None:
        super().__init__()
        self._transactions: dict[Any, Any] = {}
        self._is_remote = False

    def file(self, path: AnyPath) -> IO[bytes]:
        self._is_remote |= isinstance(path, StorePath)
        return self.enter_context(output_file(path))

    def table(self, sink: Location, remarks: list[str]) -> Write:
        """The function that adds a frame to a sink."""
        if not isinstance(sink, Database):
            return self.enter_context(open_writer(format_of(sink), self.file(sink), remarks))
        from pet.sources.database_sink import transaction  # SQLAlchemy is slow to import

        self._is_remote = True
        if sink.url not in self._transactions:
            self._transactions[sink.url] = self.enter_context(transaction(sink))
        return self._transactions[sink.url].appender(sink).write

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> bool | None:
        with _uninterrupted() if self._is_remote and kind is None else nullcontext():
            return super().__exit__(kind, error, traceback)
