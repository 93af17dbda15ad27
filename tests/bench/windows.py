"""Tumbling windows, kept current as rows arrive. Every window of every trial is checked."""

import os
import sqlite3
import tempfile
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from math import fsum
from pathlib import Path
from time import perf_counter

from support import connect

from .isolate import run_isolated
from .reference import WrongResult, require_same
from .workload import MOST_LATE

EVERY, DELAY, CUTOFF = 6000, 3000, 500
# The times are moved on so that none is negative, where the three would divide them differently.
ROWS = f"SELECT k, t + {MOST_LATE}, v FROM source"
CALLS = "count(*) AS n, sum(v) AS total, min(v) AS low, max(v) AS high"


def batches(work):
    with closing(sqlite3.connect(work.source)) as db:
        rows = db.execute(ROWS).fetchall()
    step = work.per_commit or work.rows
    return [rows[start:start + step] for start in range(0, work.rows, step)]


@cache
def right_windows(work):
    """A row counts unless the batches before its own have closed its window."""
    members, clock = defaultdict(list), 0
    for batch in batches(work):
        for key, time, value in batch:
            start = time // EVERY * EVERY
            if clock < start + EVERY + CUTOFF:
                members[key, start].append(value)
        clock = max(clock, *(time for _, time, _ in batch))
    return {window: (len(v), fsum(v), min(v), max(v)) for window, v in members.items()}


def timed_in_sqlite(work, schema, finish):
    with tempfile.TemporaryDirectory(dir=work.folder) as folder:
        path, step = Path(folder, "bench.db"), work.per_commit or work.rows
        with closing(connect(path.as_uri(), uri=True)) as db:
            db.executescript("PRAGMA journal_mode = wal; PRAGMA synchronous = normal;" + schema)
            db.execute("ATTACH ? AS input", (work.source.as_uri() + "?immutable=1",))
            start = perf_counter()
            for done in range(0, work.rows, step):
                db.execute(f"INSERT INTO events {ROWS} WHERE rowid > ? AND rowid <= ?",
                           (done, done + step))
            db.executescript(finish)
        seconds = perf_counter() - start
        with closing(connect(path)) as db:
            return seconds, db.execute(
                "SELECT k, window_start, n, total, low, high FROM bars").fetchall()


def in_rangeover(work):
    """Rows that come in one transaction need neither a delay nor a cutoff."""
    batch, life = "", ""
    if work.per_commit:
        batch, life = ", batch = transaction", f", delay = {DELAY}, cutoff = {CUTOFF}"
    return timed_in_sqlite(work, f"""
        CREATE VIRTUAL TABLE events USING range_stream(k TEXT, t INTEGER, v REAL,
            key = k, time = t {batch});
        CREATE VIRTUAL TABLE bars USING range_view(events, {CALLS}, every = {EVERY} {life})""",
                           "SELECT range_flush('events')")


def by_upsert(work):
    return timed_in_sqlite(work, f"""
        CREATE TABLE events(k TEXT, t INTEGER, v REAL);
        CREATE INDEX events_by_time ON events(k, t);
        CREATE TABLE bars(k, window_start, n, total, low, high,
            PRIMARY KEY (k, window_start)) WITHOUT ROWID;
        CREATE TRIGGER roll AFTER INSERT ON events BEGIN
            INSERT INTO bars VALUES (new.k, new.t / {EVERY} * {EVERY}, 1, new.v, new.v, new.v)
            ON CONFLICT DO UPDATE SET n = n + 1, total = total + new.v,
                low = min(low, new.v), high = max(high, new.v);
        END""", "")


def in_pathway(work):
    # Pathway sends telemetry only if it has a licence key or a server, which it reads on import.
    for name in [name for name in os.environ if name.startswith("PATHWAY_")]:
        del os.environ[name]
    import pathway as pw

    # It keeps odd timestamps for itself.
    rows = [(*row, 2 * i + 2, 1) for i, batch in enumerate(batches(work)) for row in batch]
    events = pw.debug.table_from_rows(pw.schema_from_types(k=str, t=int, v=float), rows,
                                      is_stream=True)
    v, reducers, latest = pw.this.v, pw.reducers, {}
    bars = events.windowby(
        events.t, window=pw.temporal.tumbling(EVERY, 0), instance=events.k,
        behavior=pw.temporal.common_behavior(DELAY, CUTOFF),
    ).reduce(k=pw.this._pw_instance, start=pw.this._pw_window_start, n=reducers.count(),
             total=reducers.sum(v), low=reducers.min(v), high=reducers.max(v))
    pw.io.subscribe(bars, lambda key, row, time, is_addition:
                    is_addition and latest.update({key: tuple(row.values())}))
    start = perf_counter()
    pw.run(monitoring_level=pw.MonitoringLevel.NONE, default_logging=False)
    return perf_counter() - start, list(latest.values())


@dataclass
class Windows:
    seconds_per_row: float


def keep_windows(keeper, work):
    want = right_windows(work)
    (seconds, rows), _ = run_isolated(keeper, work)
    if sorted(row[:2] for row in rows) != sorted(want):
        raise WrongResult(f"{keeper.__name__}: got {len(rows)} windows, want {len(want)}")
    for key, start, *outputs in rows:
        require_same(f"{keeper.__name__}: {key} at {start}", outputs, want[key, start])
    return Windows(seconds / work.rows)
