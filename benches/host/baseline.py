"""The baselines of results.rs: lazy polars doing the least that it could with the same file.

`baseline.py TRIES SOURCE` sums by group, and `baseline.py TRIES SOURCE TARGET` exports. Each of
polars' engines gets all the tries, so that the best of them can be taken. A try prints its seconds,
its CPU seconds, and the hits and visits of its answer. Only the query is timed.
"""

import sys
import time
from typing import Literal

import polars as pl

Engine = Literal["in-memory", "streaming"]
ENGINES: list[Engine] = ["in-memory", "streaming"]


def scan(source: str) -> pl.LazyFrame:
    return pl.scan_csv(source) if source.endswith(".csv") else pl.scan_parquet(source)


def sum_by_group(source: str, engine: Engine) -> pl.LazyFrame:
    groups = scan(source).group_by("x", "site")
    return groups.agg(pl.col("hits", "visits").sum()).collect(engine=engine).lazy()


def export(source: str, target: str, engine: Engine) -> pl.LazyFrame:
    if target.endswith(".csv"):
        scan(source).sink_csv(target, engine=engine)
    else:
        scan(source).sink_parquet(target, engine=engine)
    return scan(target)


def main(tries: str, source: str, target: str | None = None) -> None:
    for engine in ENGINES * int(tries):
        began, used = time.perf_counter(), time.process_time()
        answer = export(source, target, engine) if target else sum_by_group(source, engine)
        wall, cpu = time.perf_counter() - began, time.process_time() - used
        print(wall, cpu, *answer.select("hits", "visits").sum().collect().row(0))


if __name__ == "__main__":
    main(*sys.argv[1:])
