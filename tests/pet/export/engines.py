"""Running an exported file as its user would, with none of the exporter's code."""

import io

import duckdb
import numpy as np
import onnxruntime
import polars as pl
import psycopg2

POSTGRES_TYPES = {
    pl.String: "text",
    pl.Float64: "float8",
    pl.Float32: "real",
    pl.Int64: "bigint",
    pl.UInt32: "bigint",
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.Datetime: "timestamp",
}


def in_onnx(path, rows):
    session = onnxruntime.InferenceSession(str(path))
    feed = {}
    for wanted in session.get_inputs():
        column = rows[wanted.name]
        if wanted.type == "tensor(string)":
            feed[wanted.name] = column.cast(pl.String).fill_null("").to_numpy()
        elif wanted.type == "tensor(int64)":
            feed[wanted.name] = column.to_numpy().astype("datetime64[ms]").view(np.int64)
        else:
            feed[wanted.name] = column.cast(pl.Float64).to_numpy()
    return session.run(["probabilities"], feed)[0]


def _answers(records, rows):
    return np.array([record[rows.width + 1 :] for record in sorted(records)], np.float64)


def in_duckdb(path, rows):
    rows = rows.cast({pl.Datetime("ms"): pl.Datetime("us")})  # SQL's TIMESTAMP
    with duckdb.connect() as connection:
        connection.register("input", rows.with_row_index("place").to_arrow())
        return _answers(connection.execute(path.read_bytes().decode()).fetchall(), rows)


def in_postgres(path, rows, address, setting="select"):
    numbered = rows.with_row_index("place")
    columns = ", ".join(
        '"{}" {}'.format(name.replace('"', '""'), POSTGRES_TYPES[dtype.base_type()])
        for name, dtype in numbered.schema.items()
    )
    connection = psycopg2.connect(address)
    try:
        cursor = connection.cursor()
        cursor.execute(f"create temporary table input ({columns})")
        cells = io.StringIO(numbered.write_csv(include_header=False))
        cursor.copy_expert("copy input from stdin csv", cells)
        cursor.execute(f"analyze input; {setting}")
        cursor.execute(path.read_bytes().decode())
        return _answers(cursor.fetchall(), rows)
    finally:
        connection.close()
