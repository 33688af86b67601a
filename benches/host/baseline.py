"""The baselines of results.rs: lazy polars doing the least that it could with the same file.

`baseline.py TRIES SOURCE` sums by group, and `baseline.py TRIES SOURCE TARGET` exports. Each try
prints its seconds, its CPU seconds, and the hits and visits that it saw. Only the query is timed.
"""

import sys
import time

import polars as pl


def scan(source: str) -> pl.LazyFrame:
    return pl.scan_csv(source) if source.endswith(".csv") else pl.scan_parquet(source)


def sum_by_group(source: str) -> pl.DataFrame:
    groups = scan(source).group_by("x", "site")
    return groups.agg(pl.col("hits").sum(), pl.col("visits").sum()).collect()


def export(source: str, target: str) -> pl.DataFrame:
    table = scan(source).collect()
    if target.endswith(".csv"):
        table.write_csv(target)
    else:
        table.write_parquet(target)
    return table


def main(tries: str, source: str, target: str | None = None) -> None:
    for _ in range(int(tries)):
        began, used = time.perf_counter(), time.process_time()
        table = export(source, target) if target else sum_by_group(source)
        wall, cpu = time.perf_counter() - began, time.process_time() - used
        print(wall, cpu, table["hits"].sum(), table["visits"].sum())


if __name__ == "__main__":
    main(*sys.argv[1:])
