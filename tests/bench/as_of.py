"""An as-of join: the rows at odd times are quotes, and each of the others takes its key's last."""

import sqlite3
from contextlib import closing
from functools import cache
from math import fsum

from .isolate import run_isolated
from .queries import RANGE_OVER, Query, duckdb_table, sqlite_table, timed_query
from .reference import is_same


def prepare_range_over(work):
    db = sqlite_table(work)
    db.executescript("""
        CREATE VIRTUAL TABLE quotes USING range_stream(k TEXT, t INTEGER, v REAL,
            key = k, time = t);
        INSERT INTO quotes SELECT * FROM events WHERE t % 2 = 1;
        CREATE TABLE trades AS SELECT k, t FROM events WHERE t % 2 = 0;
        DROP TABLE events""")
    return lambda: db.execute("""SELECT sum(value) FROM range_over('trades', 'last(v)',
        'key = k, time = t, from = quotes, rows_before = 1')""").fetchone()


def prepare_duckdb(work):
    db = duckdb_table(work)
    db.execute("""CREATE TABLE quotes AS SELECT * FROM events WHERE t % 2 = 1;
        CREATE TABLE trades AS SELECT k, t FROM events WHERE t % 2 = 0; DROP TABLE events""")
    return lambda: db.execute("""SELECT sum(v) FROM trades
        ASOF LEFT JOIN quotes ON trades.k = quotes.k AND trades.t >= quotes.t""").fetchone()


ENGINES = {RANGE_OVER: prepare_range_over, "DuckDB": prepare_duckdb}


@cache
def right_total(work):
    last, taken = {}, []
    with closing(sqlite3.connect(work.source)) as db:
        for key, time, value in db.execute("SELECT k, t, v FROM source ORDER BY t"):
            if time % 2:
                last[key] = value
            elif key in last:
                taken.append(last[key])
    return fsum(taken) if taken else None


def join(engine, work):
    want = right_total(work)
    (seconds, (total,)), heap = run_isolated(timed_query, ENGINES[engine], work)
    return Query(seconds / work.rows, heap, [] if is_same(total, want) else ["last(v)"])
