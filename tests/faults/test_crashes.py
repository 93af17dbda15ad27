"""SIGKILL at random moments loses no commit and leaves no part of any other transaction."""

import random
import time

import pytest

import kinds
import workload
from buffer_files import data_file, remove_buffer
from children import FORK, Child
from support import connect

KILLS_PER_DATABASE = 10
WORKLOADS = {"kept": (workload, ()), "expiring": (workload, (workload.EXPIRING,)),
             "every kind": (kinds, ())}


def write_once(work, db, rng):
    db.execute("BEGIN IMMEDIATE")
    work.insert(db, rng.choice([1, 1, 5, 20, 80]), salt=rng.randrange(100))
    if work is kinds and rng.random() < 0.3:
        kinds.alter(db)
    if rng.random() < 0.3:
        db.execute("SAVEPOINT undone")
        work.insert(db, rng.randrange(1, 40), salt=rng.randrange(100))
        work.settle(db)
        db.execute("ROLLBACK TO undone")
    db.execute("ROLLBACK" if rng.random() < 0.1 else "COMMIT")


def write_for_ever(work, path, seed, started, acknowledged):
    rng = random.Random(seed)
    db = connect(path)
    # A cache this small spills, so uncommitted pages are in the file when the process dies.
    db.execute(f"PRAGMA cache_size = {rng.choice([2, 2000])}")
    db.execute("PRAGMA wal_autocheckpoint = 50")
    started.release()
    while True:
        if rng.random() < 0.05:
            data_file(path).unlink(missing_ok=True)
        write_once(work, db, rng)
        acknowledged.value = work.count(db)


def kill_a_writer(work, path, rng):
    """Returns how many rows the writer had been told were committed."""
    started, acknowledged = FORK.Semaphore(0), FORK.RawValue("q", 0)
    if rng.random() < 0.25:
        remove_buffer(path)
    child = Child(write_for_ever, work, path, rng.random(), started, acknowledged)
    assert started.acquire(timeout=60)
    time.sleep(rng.uniform(0, 0.05 if work is kinds else 0.02))
    child.kill()
    return acknowledged.value


@pytest.mark.parametrize("name", WORKLOADS)
@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_a_killed_writer_loses_nothing(folder, journal, name, rng, scale, counts):
    work, options = WORKLOADS[name]
    written = 0
    for number in range(scale(2, 25)):
        path = folder / f"{number}.db"
        with workload.opened(path) as db:
            db.execute(f"PRAGMA journal_mode = {journal}")
            work.create(db, *options)
        rows = 0
        for _ in range(KILLS_PER_DATABASE):
            promised = max(rows, kill_a_writer(work, path, rng))
            with workload.opened(path) as db:
                rows = work.verify(db)
            assert rows >= promised
            counts[f"writers killed, journal_mode = {journal}"] += 1
        written += work.verify_file(path)
    assert written > 0


@pytest.mark.parametrize("name", ["expiring", "every kind"])
def test_a_connection_outlives_the_writers_killed_beside_it(path, name, rng, scale, counts):
    """Its caches date from before each crash, and nobody reopens the files for it."""
    work, options = WORKLOADS[name]
    with workload.opened(path) as db:
        db.execute("PRAGMA journal_mode = wal")
        work.create(db, *options)
    turn, done = FORK.Semaphore(0), FORK.Semaphore(0)
    kills = scale(5, 30)

    def survive():
        with workload.opened(path) as db:
            for _ in range(kills):
                assert turn.acquire(timeout=60)
                try:
                    work.verify_and_extend(db)
                finally:
                    done.release()

    survivor = Child(survive)
    for _ in range(kills):
        kill_a_writer(work, path, rng)
        turn.release()
        if not done.acquire(timeout=60):
            break
        counts["writers killed beside a live connection"] += 1
    survivor.result()
