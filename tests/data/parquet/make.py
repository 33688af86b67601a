"""Writes the files here, with pandas, pyarrow and DuckDB. Each has 10 hits in 400 visits."""

import datetime as dt
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

counts = pd.DataFrame({"run": range(4), "site": "a", "hits": [1, 2, 3, 4], "visits": 100})

small = counts.astype({"run": "uint8", "site": "category", "hits": "Int16", "visits": "float16"})
small["level"] = np.array([-1, -1, 2, 2], "int8")
small["half"] = np.array([0.5, 1.5, 4096, -2], "float16")
small.to_parquet("pandas_small.parquet")

table = pa.table(counts).replace_schema_metadata()
further = {
    "started": pa.array([dt.datetime(2024, 3, 1, 12)] * 4, pa.timestamp("us", "Europe/Berlin")),
    "day": pa.array([dt.date(2024, 3, 1)] * 3 + [None]),
    "wide": pa.array(map(Decimal, ["2.5", "-0.05", "7", "0"]), pa.decimal256(76, 38)),
    "raw": pa.array([b"\xff"] * 4),
    "path": pa.array([[1, 2]] * 4),
    "options": pa.array([{"order": 2}] * 4),
}
for name, values in further.items():
    table = table.append_column(name, values)
pq.write_table(table, "pyarrow_further.parquet", row_group_size=3, store_schema=False)

table = pa.table(counts).replace_schema_metadata()
further = {
    "mesh": pa.array(["fine", "coarse", "fine", "fine"]).dictionary_encode(),
    "started": pa.array([dt.datetime(2024, 3, 1, 12)] * 4, pa.timestamp("ns")),
    "day": pa.array([dt.date(2024, 3, 1)] * 4, pa.date64()),
    "hour": pa.array([dt.time(12, 30)] * 4),
    "took": pa.array([1500] * 4, pa.duration("ms")),
    "nothing": pa.nulls(4),
    "options": pa.array([{"order": 2}] * 4),
    "labels": pa.array([[("a", 1)]] * 4, pa.map_(pa.string(), pa.int32())),
    "nested": pa.array([[{"order": 2}]] * 4),
}
for name, values in further.items():
    table = table.append_column(name, values)
pq.write_table(table, "pyarrow_schema.parquet")

duckdb.sql("""
    copy (
        select run::tinyint run, site, sum(hits) hits, sum(visits::decimal(18, 2)) visits,
            0.1 dt, (9007199254740993 + run)::decimal(38, 0) id, interval 1 day took,
            '00112233-4455-6677-8899-aabbccddeeff'::uuid job, 'infinity'::timestamp due,
            1::variant anything
        from counts group by run, site order by run
    ) to 'duckdb_decimal.parquet'
""")
duckdb.sql("""
    copy (select *, [2, 10, 10, null][run + 1] n, 'a/b c' mesh from counts)
    to 'duckdb_partitioned' (format parquet, partition_by (mesh, n), overwrite)
""")
