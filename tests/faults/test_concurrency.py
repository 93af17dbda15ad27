"""Several connections, processes and threads on one database. harness/threads.c adds races."""

import os
import random
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import kinds
import workload
from buffer_files import commit_until_sealed, create_sealed, data_file, remove_buffer
from children import FORK, Child, in_child
from support import connect
from workload import commit, insert, opened, verify


def write(work, path, seed, commits, removes_buffer):
    rng = random.Random(seed)
    written = 0
    with opened(path, timeout=200) as db:
        for _ in range(commits):
            rows = rng.choice([1, 3, 10, 30])
            db.execute("BEGIN IMMEDIATE")
            work.insert(db, rows, salt=rng.randrange(100))
            kept = rng.random() < 0.85
            db.execute("COMMIT" if kept else "ROLLBACK")
            written += rows * kept
            if removes_buffer and rng.random() < 0.05:
                remove_buffer(path)
            # SQLite's locks are not fair: without a pause the writers would run one after another.
            time.sleep(rng.uniform(0, 0.02))
    return written


def read(work, path, finished):
    seen = []
    with opened(path, timeout=200) as db:
        while not seen or not finished.value:
            seen.append(work.verify(db))
            time.sleep(0.05)
    assert seen == sorted(seen)
    return len(seen)


@pytest.mark.parametrize("work, journal, options, removes_buffer", [
    (workload, "wal", (), False), (workload, "delete", (workload.EXPIRING,), False),
    (workload, "wal", (workload.EXPIRING,), True), (kinds, "wal", (), True),
], ids=["kept", "expiring", "buffer removed", "every kind"])
def test_four_writers_and_four_readers(path, work, journal, options, removes_buffer, rng, scale,
                                       counts):
    with opened(path) as db:
        db.execute(f"PRAGMA journal_mode = {journal}")
        work.create(db, *options)
    finished, commits = FORK.RawValue("b", 0), scale(25, 150)
    readers = [Child(read, work, path, finished) for _ in range(4)]
    writers = [Child(write, work, path, rng.random(), commits, removes_buffer) for _ in range(4)]
    try:
        written = sum(writer.result() for writer in writers)
    finally:
        finished.value = 1
    counts["snapshots checked beside 4 writers"] += sum(reader.result() for reader in readers)
    counts["transactions by 4 writers at once"] += 4 * commits
    assert work.verify_file(path) == written


@pytest.mark.slow
def test_connections_in_one_process_take_turns(path, folder, rng):
    """LMDB on its own cannot be opened twice in a process, under any spelling of the path."""
    create_sealed(path)
    (folder / "link.db").symlink_to(path)
    names = [path, path, folder / "link.db", f"{folder}/./test.db"]
    connections = [connect(name) for name in names]
    for turn in range(24):
        commit(rng.choice(connections), rng.randrange(1, 30))
        verify(rng.choice(connections))
        connections[turn % 4].close()
        connections[turn % 4] = connect(names[turn % 4])
    for db in connections:
        db.close()


def test_each_connection_takes_in_the_others_corrections(path, rng):
    with opened(path) as first, opened(path) as second, opened(path) as third:
        kinds.create(first)
        for turn in range(40):
            kinds.commit(rng.choice([first, second, third]), rng.choice([1, 2, 5, 30]), salt=turn)
            if turn % 4 == 3:
                kinds.verify(rng.choice([first, second, third]))


def test_an_old_snapshot_sees_no_later_correction(path):
    with opened(path) as writer, opened(path) as reader:
        writer.execute("PRAGMA journal_mode = wal")
        kinds.commit(kinds.create(writer), 20, times=4)
        reader.execute("BEGIN")
        assert kinds.count(reader) == 80
        kinds.commit(writer, 20, times=10)
        assert kinds.verify(reader) == 80
        reader.execute("COMMIT")
        assert kinds.verify_and_extend(reader) == 280


def test_a_transaction_changes_threads(path):
    rows = create_sealed(path)
    threads = [ThreadPoolExecutor(1) for _ in range(3)]
    with opened(path, check_same_thread=False) as db:
        steps = [lambda: db.execute("BEGIN"), lambda: insert(db, 200), lambda: verify(db),
                 lambda: insert(db, 200), lambda: db.execute("COMMIT")] * 2
        for number, step in enumerate(steps):
            threads[number % 3].submit(step).result()
        assert verify(db) == rows + 800
    for thread in threads:
        thread.shutdown()


def test_a_cursor_changes_threads(path):
    create_sealed(path)
    with opened(path, check_same_thread=False) as db:
        expected = workload.Expected(db).by_key["k1"]
        cursor = db.execute("SELECT rowid, * FROM events WHERE k = 'k1' ORDER BY _time")
        found = []
        for _ in range(4):
            with ThreadPoolExecutor(1) as thread:
                found += thread.submit(cursor.fetchmany, len(expected) // 4 + 1).result()
        assert found == expected


def test_a_fork_followed_by_a_new_connection(path):
    """The parent's connection is open and idle, and the child leaves it alone."""
    create_sealed(path, journal="delete")
    with opened(path) as db:
        for _ in range(3):
            rows = workload.verify_and_extend(db) + 45
            assert in_child(workload.verify_file, path) == rows
        assert verify(db) == rows + 45


def test_a_forked_child_that_idles_blocks_nobody(path):
    """It inherits every descriptor, and with them any lock that outlives a call."""
    create_sealed(path, journal="delete")
    with opened(path) as db:
        cursor = db.execute("SELECT * FROM events WHERE k = 'k1' ORDER BY _time")
        cursor.fetchone()
        idler = Child(time.sleep, 600)
        cursor.close()
    try:
        with opened(path) as db:
            commit_until_sealed(db, path)
            verify(db)
    finally:
        idler.kill()


@pytest.mark.parametrize("warm", [True, False], ids=["warm", "cold"])
def test_an_old_snapshot_while_rows_expire(path, warm):
    with opened(path) as writer, opened(path) as reader:
        writer.execute("PRAGMA journal_mode = wal")
        commit(workload.create(writer, workload.EXPIRING), 30, times=10)
        reader.execute("BEGIN")
        assert (verify if warm else workload.count)(reader) == 300
        commit(writer, 50, times=40)
        assert workload.one(writer, "SELECT min(rowid) FROM events") > 300
        assert verify(reader) == 300
        reader.execute("COMMIT")
        assert workload.verify_and_extend(reader) == 2300


def test_an_open_cursor_while_another_connection_merges_and_grows_the_buffer(path):
    create_sealed(path)
    with opened(path) as writer, opened(path) as reader:
        expected = workload.Expected(reader).by_key["k2"]
        size = data_file(path).stat().st_size
        cursor = reader.execute("SELECT rowid, * FROM events WHERE k = 'k2' ORDER BY _time")
        found = cursor.fetchmany(3)
        while data_file(path).stat().st_size < size + (1 << 20) and workload.count(writer) < 40000:
            commit(writer, 2000)
        assert data_file(path).stat().st_size > size
        assert found + cursor.fetchall() == expected
        verify(reader)


def test_a_stale_snapshot_cannot_write(path):
    rows = create_sealed(path)
    with opened(path) as first, opened(path) as second:
        first.execute("BEGIN")
        verify(first)
        commit(second, 40)
        with pytest.raises(sqlite3.OperationalError, match="locked"):
            first.execute("INSERT INTO events VALUES ('k1', ?, 1, 'stale')", (rows,))
        first.execute("ROLLBACK")
        assert workload.verify_and_extend(first) == rows + 40


def stall_in_a_query(path, reading):
    db = connect(path)
    db.create_function("stall", 1, lambda value: reading.release() or time.sleep(600))
    db.execute("SELECT * FROM range_over('events', 'sum(stall(v))', 'before = 9')"
               " WHERE key = 'k1'").fetchall()


def test_a_reader_killed_while_reading_pins_nothing(folder, counts):
    """The buffer must end up no larger than that of a twin whose readers were never there."""
    sizes = []
    for readers in (0, 3):
        path = folder / f"{readers}.db"
        create_sealed(path)
        for _ in range(readers):
            reading = FORK.Semaphore(0)
            child = Child(stall_in_a_query, path, reading)
            assert reading.acquire(timeout=60)
            child.kill()
            counts["readers killed"] += 1
        with opened(path) as db:
            commit(db, 20, times=100)
            verify(db)
        sizes.append(os.path.getsize(data_file(path)))
    assert sizes[1] <= sizes[0] * 1.25


def test_a_stalled_reader_blocks_no_writer(path):
    create_sealed(path)
    reading = FORK.Semaphore(0)
    child = Child(stall_in_a_query, path, reading)
    assert reading.acquire(timeout=60)
    try:
        in_child(workload.verify_file, path)
    finally:
        child.kill()
