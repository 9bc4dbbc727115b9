"""A few kilobytes of Parquet or Arrow can unpack to gigabytes. These checks come first."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl
import pyarrow as pa

from pet.errors import LimitError, PetError

# In Arrow, a compressed buffer is its unpacked length and then a Zstandard or LZ4 frame.
_FRAMES = re.compile(rb"\x28\xb5\x2f\xfd"), re.compile(rb"\x04\x22\x4d\x18")
_BEYOND_ANY_MEMORY = 2**48  # such a length is other data that happens to look like a frame
_PLAIN_TYPES = (
    pa.types.is_primitive,
    pa.types.is_decimal,
    pa.types.is_string,
    pa.types.is_large_string,
    pa.types.is_string_view,
)


class SizeGuard:
    """The limit on what a Parquet or Arrow file may unpack to."""

    def __init__(self, most_bytes: int) -> None:
        self.most = most_bytes
        self.text_bytes = 0

    def _check(self, size: int) -> None:
        if size > self.most:
            raise LimitError(f"the table unpacks to over {self.most:,} bytes; send fewer rows")

    @staticmethod
    def check_types(fields: Iterable[Any]) -> None:
        for field in fields:
            kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
            if not any(is_plain(kind) for is_plain in _PLAIN_TYPES):
                raise PetError(f"column {field.name!r} must hold text, numbers or dates")

    def check_arrow(self, data: bytes) -> None:
        starts = (found.start() for frame in _FRAMES for found in frame.finditer(data, 8))
        lengths = (int.from_bytes(data[at - 8 : at], "little") for at in starts)
        self._check(sum(length for length in lengths if length < _BEYOND_ANY_MEMORY))

    def parquet_batch_rows(self, chunks: Sequence[Any], usual: int) -> int:
        """Where texts share prefixes, every row could be as long as its whole chunk."""
        self._check(sum(max(c.total_uncompressed_size, 8 * c.num_values) for c in chunks))
        shared = [c.total_uncompressed_size for c in chunks if "DELTA_BYTE_ARRAY" in c.encodings]
        rows = min(usual, self.most // max(sum(shared), 1))
        if rows < 64:
            raise LimitError("too much text in the encoding DELTA_BYTE_ARRAY; use the default one")
        return rows

    def count_text(self, frame: pl.DataFrame) -> None:
        """One long text in a dictionary costs nothing until each of its rows is given a copy."""
        lengths = pl.col(pl.String).str.len_bytes(), pl.col(pl.Categorical, pl.Enum).cat.len_bytes()
        self.text_bytes += sum(int(c.cast(pl.Int64).sum()) for c in frame.select(lengths))
        self._check(self.text_bytes)
