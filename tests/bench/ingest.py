"""Times the loading of a workload into a schema, and checks what was stored."""

import tempfile
from array import array
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

from support import connect

from .isolate import run_isolated
from .reference import require_same, sampled_results
from .schemas import output_names

COPY = "INSERT INTO events SELECT * FROM source WHERE rowid > ? AND rowid <= ?"


@dataclass
class Ingest:
    rows: int
    seconds: float
    commit_seconds: array
    heap_bytes: int
    database_bytes: int
    buffer_bytes: int

    @property
    def seconds_per_row(self):
        return self.seconds / self.rows


def open_with_history(schema, work, source, path):
    db = connect(path.as_uri(), uri=True)
    db.execute("PRAGMA journal_mode = wal")
    db.execute("PRAGMA synchronous = normal")
    schema.create(db, work)
    # Immutable, or locking the source would add the same cost to every schema's commits.
    db.execute("ATTACH ? AS input", (source.as_uri() + "?immutable=1",))
    db.execute(COPY, (0, work.history))
    schema.start_timed_rows(db, work)
    db.execute("PRAGMA main.wal_checkpoint")
    return db


def timed_load(schema, work, source, path):
    """The seconds in all, with the close and its checkpoint, and those of each commit."""
    db = open_with_history(schema, work, source, path)
    end = work.history + schema.timed_rows(work)
    step = work.per_commit or end
    commits = array("d")
    start = perf_counter()
    for done in range(work.history, end, step):
        bounds = done, min(done + step, end)
        began = perf_counter()
        db.execute(COPY, bounds)
        commits.append(perf_counter() - began)
    db.close()
    return perf_counter() - start, commits


def require_count(db, table, count):
    found = db.execute(f"SELECT count(*) FROM {table}").fetchone()
    require_same(f"rows in {table}", found, [count])


def require_results(db, table, work, first, last):
    require_count(db, table, last - first + 1)
    query = f"SELECT {', '.join(output_names(work))} FROM {table} WHERE rowid = ?"
    for anchor, want in sampled_results(work, first, last).items():
        require_same(f"anchor {anchor} in {table}", db.execute(query, (anchor,)).fetchone(), want)


def check(schema, work, path):
    last = work.history + schema.timed_rows(work)
    with closing(connect(path)) as db:
        require_count(db, "events", last)
        if schema.has_results:
            require_results(db, "results", work, schema.first_result(work), last)
        if schema.has_results and work.has_sink:
            # Rows in order reach the sink once each, so its rowids are the anchors.
            require_results(db, "sink", work, 1, last)


def allocated_bytes(paths):
    """Not the length, because a file may be sparse."""
    return sum(path.stat().st_blocks * 512 for path in paths)


def ingest(schema, work):
    with tempfile.TemporaryDirectory(dir=work.folder) as folder:
        path = Path(folder, "bench.db")
        (seconds, commits), heap = run_isolated(timed_load, schema, work, work.source, path)
        sizes = allocated_bytes([path]), allocated_bytes(path.parent.glob("bench.db-rangeover*"))
        check(schema, work, path)
    return Ingest(schema.timed_rows(work), seconds, commits, heap, *sizes)
