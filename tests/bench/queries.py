"""The ways to answer once, from a table in memory. Each sums every output over all the rows, so
that no result can be skipped and none has to be stored."""

import os
from dataclasses import dataclass
from importlib.util import find_spec
from time import perf_counter

from support import connect

from .isolate import run_isolated
from .reference import is_same, totals
from .workload import FIVE


def window_query(work):
    calls = ", ".join(f"{call} OVER w AS o{i}" for i, call in enumerate(FIVE))
    return f"""SELECT sum(o0), sum(o1), sum(o2), sum(o3), sum(o4) FROM (
        SELECT {calls} FROM events WINDOW w AS (
            PARTITION BY k ORDER BY t RANGE BETWEEN {work.before} PRECEDING AND CURRENT ROW))"""


def sqlite_table(work):
    db = connect()
    db.execute("ATTACH ? AS input", (str(work.source),))
    db.execute("CREATE TABLE events(k TEXT, t INTEGER, v REAL)")
    db.execute("INSERT INTO events SELECT k, t, v FROM source")
    db.execute("DETACH input")
    return db


def duckdb_table(work):
    import duckdb

    db = duckdb.connect(config={"threads": 1})
    db.execute("SET enable_progress_bar = false")
    db.execute("CREATE TABLE events AS SELECT * FROM read_csv(?)", [str(work.source_csv)])
    return db


# Each of these loads the rows, and returns the function to time.

def prepare_range_over(work):
    db = sqlite_table(work)
    return lambda: db.execute(
        "SELECT sum(value), sum(value2), sum(value3), sum(value4), sum(value5) "
        "FROM range_over('events', ?, ?)",
        (", ".join(FIVE), f"key = k, time = t, before = {work.before}")).fetchone()


def prepare_sqlite_window(work):
    db = sqlite_table(work)
    db.execute("CREATE INDEX events_covering ON events(k, t, v)")
    return lambda: db.execute(window_query(work)).fetchone()


def prepare_duckdb(work):
    db = duckdb_table(work)
    return lambda: db.execute(window_query(work)).fetchone()


def prepare_polars(work):
    os.environ["POLARS_MAX_THREADS"] = "1"  # read on import
    import polars as pl

    events = pl.read_csv(work.source_csv).rechunk()
    v = pl.col("v")
    query = (
        events.lazy()
        .rolling("t", period=f"{work.before}i", closed="both", group_by="k")
        .agg(count=pl.len().cast(pl.Int64), sum=v.sum(), avg=v.mean(), min=v.min(), max=v.max())
        .select(pl.col("count", "sum", "avg", "min", "max").sum()))
    return lambda: query.collect().row(0)


RANGE_OVER = "range_over"
ENGINES = {
    RANGE_OVER: ("sqlite3", prepare_range_over),
    "SQLite window": ("sqlite3", prepare_sqlite_window),
    "DuckDB": ("duckdb", prepare_duckdb),
    "Polars": ("polars", prepare_polars),
}


@dataclass
class Query:
    seconds_per_row: float
    heap_bytes: int
    wrong_outputs: list


def installed_engines():
    return [name for name, (module, _) in ENGINES.items() if find_spec(module)]


def timed_query(prepare, work):
    run = prepare(work)
    start = perf_counter()
    answer = run()
    return perf_counter() - start, answer


def query(engine, work):
    want = totals(work)
    (seconds, answer), heap = run_isolated(timed_query, ENGINES[engine][1], work)
    wrong = [call for call, *pair in zip(FIVE, answer, want) if not is_same(*pair)]
    return Query(seconds / work.rows, heap, wrong)
