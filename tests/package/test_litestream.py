"""Litestream copies the database file alone, while it is written, and that is enough."""

import os
import random
import subprocess
import time
from contextlib import closing, contextmanager

from support import connect

from .commands import attempt, optional_program

SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE VIRTUAL TABLE readings USING range_stream(
  device INTEGER, at INTEGER, value INTEGER, key = device, time = at);
CREATE VIRTUAL TABLE recent USING range_view(readings,
  count(*) AS n, sum(value) AS total, max(value) AS peak, before = 300);
CREATE TABLE plain(device, at, value);
CREATE INDEX plain_by_time ON plain(device, at);
"""
RESULTS = "SELECT rowid, n, total, peak FROM recent ORDER BY rowid"
BRUTE_FORCE = """
SELECT a.rowid, count(*), sum(r.value), max(r.value)
FROM plain a JOIN plain r ON r.device = a.device AND r.at BETWEEN a.at - 300 AND a.at
GROUP BY a.rowid ORDER BY a.rowid
"""
BATCH = 500


def row_count(db):
    return db.execute("SELECT count(*) FROM plain").fetchone()[0]


def write_batch(db):
    """A tenth of the rows are late enough to need rows that only the buffer holds in order."""
    start = row_count(db)
    rng = random.Random(start)
    rows = [
        (rng.randrange(20), i - (rng.randrange(8000) if i % 10 == 0 else 0), rng.randrange(100))
        for i in range(start, start + BATCH)
    ]
    db.execute("BEGIN IMMEDIATE")
    db.executemany("INSERT INTO readings VALUES (?, ?, ?)", rows)
    db.executemany("INSERT INTO plain VALUES (?, ?, ?)", rows)
    db.execute("COMMIT")


def check(db):
    assert db.execute(RESULTS).fetchall() == db.execute(BRUTE_FORCE).fetchall()
    checks = "SELECT range_check('readings'), range_check('recent')"
    assert db.execute(checks).fetchone() == ("ok", "ok")


class Replica:
    def __init__(self, folder):
        self.program = optional_program(os.environ.get("RANGEOVER_LITESTREAM", "litestream"))
        self.folder = folder
        self.url = (folder / "replica").as_uri()
        self.restores = 0

    @contextmanager
    def following(self, database):
        with open(self.folder / "litestream.log", "w") as log:
            command = [self.program, "replicate", database, self.url]
            with subprocess.Popen(command, stdout=log, stderr=log) as process:
                try:
                    yield
                finally:
                    process.terminate()

    def restore(self, rows):
        """Waits until the replica has that many rows, and gives a new copy of it."""
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            self.restores += 1
            copy = self.folder / f"restored-{self.restores}.db"
            done = attempt(self.program, "restore", "-o", copy, self.url)
            if done.returncode == 0:
                with closing(connect(copy)) as db:
                    if row_count(db) >= rows:
                        return copy
            time.sleep(0.2)
        raise AssertionError(done.stderr + (self.folder / "litestream.log").read_text())


def test_a_restored_replica_has_the_results_and_goes_on(tmp_path):
    replica = Replica(tmp_path)
    with closing(connect(tmp_path / "live.db")) as live:
        live.executescript(SCHEMA)
        with replica.following(tmp_path / "live.db"):
            copies = []
            for _ in range(3):
                for _ in range(12):
                    write_batch(live)
                    time.sleep(0.1)
                copies.append(replica.restore(row_count(live)))
        assert (tmp_path / "live.db-rangeover").exists()
        write_batch(live)

        for copy in copies:
            assert not copy.with_name(copy.name + "-rangeover").exists()
            with closing(connect(copy)) as restored:
                check(restored)
                while row_count(restored) < row_count(live):
                    write_batch(restored)
                check(restored)
                assert restored.execute(RESULTS).fetchall() == live.execute(RESULTS).fetchall()
