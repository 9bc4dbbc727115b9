"""Receiving bodies: their size and the time that they take."""

import asyncio
import gzip
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.service import SCORE, chances, problem
from tests.support.tables import ROW

BODY = json.dumps({"rows": [ROW]}).encode()


def test_the_limit_on_bytes_holds_however_a_body_is_sent(limited):
    async def in_pieces():
        yield BODY
        yield b" "

    service, zipped = limited(max_body_bytes=1000), {"content-encoding": "gzip"}
    assert chances(service.post(SCORE, content=BODY.ljust(1000)))
    assert "1,000 bytes" in problem(service.post(SCORE, content=BODY.ljust(1001)), 413)
    assert problem(
        service.post(SCORE, content=gzip.compress(BODY.ljust(1001)), headers=zipped), 413
    )
    assert problem(limited(max_body_bytes=len(BODY)).post(SCORE, content=in_pieces()), 413)
    assert service.frontend.bodies.held == 0


def test_a_body_that_stalls_gets_408(limited):
    async def stalling():
        yield BODY[:10]
        await asyncio.Event().wait()

    service = limited(body_seconds=0.01)
    assert "0.01 s" in problem(service.post(SCORE, content=stalling()), 408)
    assert service.frontend.bodies.held == 0


def packed_bombs():
    rows = pa.table({name: pa.repeat(value, 40_000) for name, value in ROW.items()})
    long = pa.DictionaryArray.from_arrays(np.zeros(40_000, np.int32), ["x" * 2**20])
    pq.write_table(rows.set_column(2, "region", long), texts := io.BytesIO())
    yield "application/vnd.apache.parquet", texts.getvalue()
    with pa.ipc.new_stream(
        texts := io.BytesIO(), (table := rows.set_column(2, "region", long)).schema
    ) as out:
        out.write_table(table)
    yield "application/vnd.apache.arrow.stream", texts.getvalue()
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    zeros = pa.table({"age": np.zeros(2**20)})
    with pa.ipc.new_stream(many := io.BytesIO(), zeros.schema, options=options) as writer:
        for _ in range(80):
            writer.write_table(zeros)
    yield "application/vnd.apache.arrow.stream", many.getvalue()


def test_bombs_are_refused(local):
    url = "/v1/models/loans/score"
    zipped = gzip.compress(b" " * 2**24) * 64
    assert problem(local.post(url, content=zipped, headers={"content-encoding": "gzip"}), 413)
    assert "rows" in problem(local.post(url, content=b'{"rows":[' + b"{}," * 3 * 10**6), 413)
    for media, body in packed_bombs():
        assert "unpacks" in problem(
            local.post(url, content=body, headers={"content-type": media}), 413
        )
