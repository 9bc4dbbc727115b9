"""Finding a table's bytes: the files of a folder, their packing, and their format."""

import bz2
import gzip
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import date
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa

from pet.errors import PetError, listed
from pet.sources.addresses import AnyPath
from pet.sources.read_options import Format

DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile)
DAMAGED = "the compressed data is damaged or cut short"
_BOOKKEEPING = ("*.crc", ".DS_Store", "_metadata", "_common_metadata")  # never rows
SQLITE = b"SQLite format 3\0"
_ZIP = b"PK\x03\x04"
_SIGNATURES: dict[bytes, Format] = {
    rb"PAR1": "parquet",
    rb"ARROW1|\xff{4}": "arrow",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "excel",
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01": "stata",
    rb"\0{12}\xc2\xea\x81\x60": "sas7bdat",
    rb"HEADER RECORD\*{7}LIB": "xport",
    rb"\$FL[23]": "spss",
}
_UNREAD = {
    rb"%PDF-": "a PDF document",
    SQLITE: "an SQLite database that is packed or piped",
    rb".{8}DUCK.\0": "a DuckDB database",
    rb"\0\x01\0\0Standard ": "an Access database",
    rb"ORC[\0-\x08\x0a\x11].{0,60}[\0-\x08]": "in the ORC format",
    rb"Obj\x01": "in the Avro format",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"RD[XAB][23]\n|[XB]\n\0\0\0": "R data (RDS or RData)",
    rb"\x89HDF": "in the HDF5 format",
    rb"\x93NUMPY": "a NumPy array",
    rb"MATLAB \d\.\d MAT": "MATLAB data",
    rb"FEA1": "in the first Feather format",
    rb"7z\xbc\xaf": "a 7z archive",
    rb"Rar!\x1a": "a rar archive",
    rb".{257}ustar(\0|  \0)": "a tar archive",
    rb"\x04\x22\x4d\x18": "compressed with LZ4",
    rb"\x1f\x9d": "packed with Unix compress",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|table)[\s>]": "an HTML page",
    rb"(\xef\xbb\xbf)?\s*<\?xml": "an XML document",
    rb"version https://git-lfs": "a Git LFS pointer, without its data",
}
_PACKINGS: dict[bytes, Any] = {
    rb"BZh[1-9]1AY&SY": bz2.BZ2File,
    rb"\xfd7zXZ\0": lzma.LZMAFile,
    rb"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}


def _lookup(signatures: dict[bytes, Any], file: IO[bytes]) -> Any:
    start = file.read(512)
    file.seek(0)
    return next((found for s, found in signatures.items() if re.match(s, start, re.S)), None)


def starts_with(file: IO[bytes], signature: bytes) -> bool:
    return bool(_lookup({signature: True}, file))


def spooled(file: Any, stack: ExitStack, opener: Any = tempfile.TemporaryFile) -> IO[bytes]:
    """A copy on disk, in which a reader can seek."""
    copy = stack.enter_context(opener())
    shutil.copyfileobj(file, copy, 2**24)  # from an object store, each piece is a request
    copy.seek(0)
    return copy


def _unzipped(file: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """The one file in an archive; a workbook stays as it is."""
    try:
        archive = stack.enter_context(zipfile.ZipFile(file))
    except zipfile.BadZipFile:
        raise PetError("the zip archive or Excel workbook is damaged or cut short") from None
    names = [each.filename for each in archive.infolist() if not each.is_dir()]
    if {"[Content_Types].xml", "mimetype"} & set(names):
        file.seek(0)
        return file
    names = [n for n in names if not any(p.startswith((".", "__")) for p in PurePosixPath(n).parts)]
    if len(names) != 1:
        held = listed(names) if names else "no file"
        raise PetError(f"the zip archive holds {held}; unpack it, and name a file or a folder")
    try:
        return spooled(stack.enter_context(archive.open(names[0])), stack)
    except RuntimeError as error:  # a password, or a rare method
        raise PetError(f"unpack the zip archive first: {error}") from None


def unpacked(file: IO[bytes], stack: ExitStack) -> tuple[IO[bytes], Format | None]:
    """The table's own bytes, and their format unless they are text."""
    if starts_with(file, _ZIP):
        file = _unzipped(file, stack)
    if starts_with(file, rb"\x1f\x8b"):
        zipped: Any = stack.enter_context(gzip.GzipFile(fileobj=file))
        file = spooled(zipped, stack) if _lookup(_SIGNATURES, zipped) else zipped
    elif unpack := _lookup(_PACKINGS, file):
        try:
            with unpack(file) as stream:
                file = spooled(stream, stack)
        except OSError as error:
            if error.errno:  # the disk's trouble, not the data's
                raise
            raise PetError(DAMAGED) from None
    if what := _lookup(_UNREAD, file):
        raise PetError(
            f"the file is {what}, which we do not read; give the table as CSV or Parquet"
        )
    return file, _lookup(_SIGNATURES, file)


def partition_of(name: str) -> dict[str, str | None]:
    """The columns that `key=value` folders give to the file of this relative name."""
    pairs = (part.split("=", 1) for part in Path(name).parent.parts if "=" in part[1:])
    return {unquote(k): None if v == "__HIVE_DEFAULT_PARTITION__" else unquote(v) for k, v in pairs}


def typed_value(text: str | None) -> Any:
    """A partition's value as the number or date that was written, where it plainly is one."""
    if text and re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", text):
        return float(text) if "." in text else int(text)
    if text and re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        with suppress(ValueError):
            return date.fromisoformat(text)
    return text


def is_delta(folder: AnyPath) -> bool:
    return (folder / "_delta_log").is_dir()


def relative_name(path: AnyPath, folder: Any) -> PurePath:
    return path.relative_to(folder)


def _parts(folder: AnyPath) -> Iterator[AnyPath]:
    """Everything in a folder, at any depth. A Delta table is one part."""
    paths: list[AnyPath] = list(folder.iterdir())
    for path in sorted(paths, key=str):
        if path.is_dir() and not path.is_symlink() and not is_delta(path):
            yield from _parts(path)
        else:
            yield path


def table_files(source: AnyPath, remarks: list[str]) -> list[AnyPath]:
    """The file or Delta table itself, or those in a folder.

    Whatever their names, except that Spark and Hadoop keep markers and unfinished files under
    names that start with _ or a dot.
    """
    if not source.is_dir() or is_delta(source):
        return [source]
    if table := next(filter(is_delta, source.resolve().parents), None):
        raise PetError(f"{source} may hold deleted rows; name its whole Delta table, {table}")
    files = []
    skipped: dict[str, list[str]] = {}
    for path in _parts(source):
        name = relative_name(path, source)
        why = None
        if path.is_dir() and path.is_symlink():
            why = "links to folders are not followed"
        elif any(part[0] in "._" for part in name.parts):
            if path.is_file() and path.stat().st_size and not any(map(name.match, _BOOKKEEPING)):
                why = "not empty, but a name that starts with _ or a dot marks a file as hidden"
        elif path.suffix == ".names":
            continue  # read with its data
        elif path.is_dir() or path.stat().st_size:
            files.append(path)
        else:
            why = "empty"
        if why:
            skipped.setdefault(why, []).append(str(name))
    remarks += [f"Skipped {listed(names)}: {why}." for why, names in skipped.items()]
    if not files:
        raise PetError(" ".join([f"the folder {source} holds no file to read.", *remarks]))
    return files
