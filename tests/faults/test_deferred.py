"""A writer without the extension, beside a process that catches up on a timer. Either is killed."""

import sqlite3
import time
from contextlib import closing
from random import Random

from children import Child
from support import connect

SCHEMA = """PRAGMA journal_mode = WAL;
    CREATE TABLE p(id INTEGER PRIMARY KEY, ref INTEGER UNIQUE, k INTEGER, t INTEGER, x INTEGER);
    CREATE VIRTUAL TABLE s USING range_stream(source = p, key = k, time = t, follow = deferred);
    CREATE VIRTUAL TABLE v USING range_view(s, sum(x) AS total, every = 10)"""
WRITES = ["REPLACE INTO p(ref, k, t, x) VALUES (?1, ?1 % 3, ?2, ?2)"] * 3 + [
    "UPDATE p SET x = x + 1, t = ?2 WHERE ref % 50 = ?1 % 50",
    "DELETE FROM p WHERE ref = ?1 OR ref = ?2"]


def write(path, seed):
    rng, db = Random(seed), sqlite3.connect(path, timeout=30)
    db.execute("PRAGMA synchronous = OFF")
    while True:
        for sql in rng.choices(WRITES, k=5):
            db.execute(sql, [rng.randrange(300), rng.randrange(100)])
        db.commit()
        time.sleep(0.001)


def catch_up(path, _):
    db = connect(path)
    db.executescript("PRAGMA synchronous = OFF; PRAGMA busy_timeout = 30000")
    while True:
        db.execute("SELECT range_catch_up('s')").fetchall()
        time.sleep(0.005)


def test_killing_either_loses_nothing(tmp_path):
    path, rng = tmp_path / "a.db", Random(1)
    with closing(connect(path)) as db:
        db.executescript(SCHEMA)
    children = {work: Child(work, path, 0) for work in (write, catch_up)}
    try:
        for seed, work in enumerate([write, catch_up] * 12, 1):
            time.sleep(rng.uniform(0.02, 0.1))
            children[work].kill()
            children[work] = Child(work, path, seed)
    finally:
        for child in children.values():
            child.stop()
    with closing(connect(path)) as db:
        assert db.execute("SELECT count(*) > 0, range_check('s') FROM s").fetchone() == (1, "ok")
        db.execute("SELECT range_catch_up('s')").fetchall()
        assert set(db.execute("SELECT k, window_start, total FROM v")) == set(
            db.execute("SELECT k, t / 10 * 10, sum(x) FROM p GROUP BY 1, 2"))
