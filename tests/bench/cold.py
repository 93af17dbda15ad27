"""Small jobs on a range that is not in the cache. Each takes one row that follows the history."""

import statistics
import tempfile
from contextlib import closing
from pathlib import Path
from time import perf_counter

from support import connect

from .ingest import check, open_with_history
from .isolate import run_isolated
from .reference import brute_force, require_same
from .schemas import Rangeover
from .workload import FIVE

INSERT = "INSERT INTO events VALUES (?, ?, ?)"


def on_a_new_connection(db, path, row):
    with closing(connect(path)) as new:
        new.execute("PRAGMA synchronous = normal")
        new.execute(INSERT, row)


def after_a_rollback(db, path, row):
    db.execute("BEGIN")
    db.execute(INSERT, row)
    db.execute("SELECT * FROM results WHERE rowid = last_insert_rowid()").fetchall()
    db.execute("ROLLBACK")
    db.execute(INSERT, row)


def timed_inserts(insert, work, path):
    with closing(open_with_history(Rangeover(), work, work.source, path)) as db:
        rows = db.execute("SELECT * FROM source WHERE rowid > ? LIMIT ?",
                          (work.history, work.timed_rows)).fetchall()
        return [timed(insert, db, path, row)[0] for row in rows]


def timed(job, *arguments):
    start = perf_counter()
    result = job(*arguments)
    return perf_counter() - start, result


def timed_points(work, path):
    """Each point is the key and time of a row, so that row's result is the right answer."""
    query = f"""SELECT value, value2, value3, value4, value5
        FROM range_at('events', '{", ".join(FIVE)}', 'before = {work.before}', ?, ?)"""
    seconds = []
    with closing(open_with_history(Rangeover(), work, work.source, path)) as db:
        for i in range(work.timed_rows):
            anchor = work.history - i * 618_033 % (work.history // 2)
            point = db.execute("SELECT k, t FROM source WHERE rowid = ?", (anchor,)).fetchone()
            elapsed, got = timed(lambda: db.execute(query, point).fetchone())
            require_same(f"range_at at row {anchor}", got, brute_force(db, work, anchor))
            seconds.append(elapsed)
    return seconds


def median_seconds(insert, work):
    """Of such an insert, or with None, of a call of range_at."""
    with tempfile.TemporaryDirectory(dir=work.folder) as folder:
        path = Path(folder, "bench.db")
        if not insert:
            return statistics.median(run_isolated(timed_points, work, path)[0])
        seconds, _ = run_isolated(timed_inserts, insert, work, path)
        check(Rangeover(), work, path)
        return statistics.median(seconds)
