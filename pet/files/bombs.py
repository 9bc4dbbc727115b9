"""A few kilobytes of Parquet or Arrow can unpack to gigabytes. These checks come first."""

import re
from collections.abc import Iterable, Iterator
from typing import IO

import polars as pl
import pyarrow.parquet as pq

from pet.errors import LimitError, PetError
from pet.files.batch import Batch

# In Arrow, a compressed buffer is its unpacked length and then a Zstandard or LZ4 frame.
_FRAMES = re.compile(rb"\x28\xb5\x2f\xfd"), re.compile(rb"\x04\x22\x4d\x18")
_BEYOND_ANY_MEMORY = 2**48  # such a length is other data that happens to look like a frame


def _check(size: int, most: int) -> None:
    if size > most:
        raise LimitError(f"the table unpacks to over {most:,} bytes; send fewer rows")


def _parquet_size(file: IO[bytes]) -> int:
    about, size = pq.read_metadata(file), 0
    for group in map(about.row_group, range(about.num_row_groups)):
        for place in range(group.num_columns):
            chunk, width = group.column(place), max(8, about.schema.column(place).length or 0)
            size += max(chunk.total_uncompressed_size, width * chunk.num_values)
    return size


def _arrow_size(data: bytes) -> int:
    starts = (found.start() for frame in _FRAMES for found in frame.finditer(data, 8))
    lengths = (int.from_bytes(data[at - 8 : at], "little") for at in starts)
    return sum(length for length in lengths if length < _BEYOND_ANY_MEMORY)


def refuse_bomb(file: IO[bytes], is_parquet: bool, most: int) -> None:
    _check(_parquet_size(file) if is_parquet else _arrow_size(file.read()), most)
    file.seek(0)


def within(batches: Iterable[Batch], most: int) -> Iterator[Batch]:
    """One long text in a dictionary costs nothing until each of its rows is given a copy."""
    size = 0
    for batch in batches:
        for column in batch.frame:
            if column.dtype.is_nested() or column.dtype == pl.Binary:
                raise PetError(f"column {column.name!r} must hold text, numbers or dates")
            if column.dtype == pl.String:
                size += int(column.str.len_bytes().cast(pl.Int64).sum())
        _check(size, most)
        yield batch
