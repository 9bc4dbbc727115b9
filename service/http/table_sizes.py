"""The size of a table body, as far as it can be told without reading its rows."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pet.sources.grid import SAMPLE_LINES
from pet.sources.reading import TableFile
from pet.sources.size_limits import SizeGuard

SLICE = 2**20


def least_shape(table: TableFile, body: bytes) -> tuple[int, int]:
    """The rows and columns that a body has at least. Damage is left for the reader to name."""
    if table.format in ("parquet", "arrow"):
        with suppress(pa.ArrowException, OSError, UnicodeError):
            return _parquet_shape(body) if table.format == "parquet" else _arrow_shape(table, body)
        return 0, 0
    if len(body) < 2 * SAMPLE_LINES or b"\0" in body[:SLICE]:  # UTF-16 has other line ends
        return 0, 0
    options = table.options
    skipped = (options.header_line or 0) + (options.skip_first or 0) + (options.skip_last or 0)
    return max(0, _filled_lines(body, table.format == "csv") - skipped - 2 * SAMPLE_LINES), 0


def _parquet_shape(body: bytes) -> tuple[int, int]:
    about = pq.read_metadata(pa.BufferReader(body))
    return about.num_rows, about.num_columns


def _arrow_shape(table: TableFile, body: bytes) -> tuple[int, int]:
    if table.most_bytes:
        SizeGuard(table.most_bytes).check_arrow(body)
    is_file = body.startswith(b"ARROW1")
    open_body = pa.ipc.open_file if is_file else pa.ipc.open_stream
    n_columns = len(open_body(body).schema)
    reader = open_body(body, options=pa.ipc.IpcReadOptions(included_fields=[0], use_threads=False))
    batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
    return sum(batch.num_rows for batch in batches), n_columns


def _filled_lines(body: bytes, quotes_span_lines: bool) -> int:
    lines = quotes_before = 0
    for start in range(0, len(body), SLICE):
        piece = np.frombuffer(body, np.uint8)[start : start + SLICE]
        ends = np.flatnonzero(piece == ord("\n"))
        ends = ends[1:][np.diff(ends) > len("\r\n")]
        if quotes_span_lines:
            quotes = np.flatnonzero(piece == ord('"'))
            ends = ends[(quotes_before + np.searchsorted(quotes, ends)) % 2 == 0]
            quotes_before += len(quotes)
        lines += len(ends)
    return lines
