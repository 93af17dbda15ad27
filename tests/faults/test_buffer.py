"""Whatever happens to the buffer's files, they are rebuilt or bypassed: never a wrong answer."""

import os
import random
import shutil

import pytest

import workload
from buffer_files import commit_until_sealed, create_sealed, data_file, lock_file, remove_buffer
from children import in_child
from workload import commit, opened, verify, verify_and_extend, verify_file

PAGE = os.sysconf("SC_PAGE_SIZE")


def overwrite(file, offset, data):
    with open(file, "r+b") as stream:
        stream.seek(offset)
        stream.write(data)


def fill(file, make, start=0):
    overwrite(file, start, make(file.stat().st_size - start))


def noise(size):
    return random.Random(size).randbytes(size)


def replace_with(file, make):
    file.unlink()
    make(file)


MISHAPS = {
    "both deleted": remove_buffer,
    "data deleted": lambda path: data_file(path).unlink(),
    "lock deleted": lambda path: lock_file(path).unlink(),
    "data emptied": lambda path: os.truncate(data_file(path), 0),
    "data cut in its header": lambda path: os.truncate(data_file(path), 100),
    "data cut after its header": lambda path: os.truncate(data_file(path), 2 * PAGE),
    "data cut by a byte": lambda path: os.truncate(data_file(path),
                                                   data_file(path).stat().st_size - 1),
    "data extended": lambda path: overwrite(data_file(path), data_file(path).stat().st_size, b"x"),
    "data zeroed": lambda path: fill(data_file(path), bytes),
    "data zeroed after its header": lambda path: fill(data_file(path), bytes, 2 * PAGE),
    "data garbled": lambda path: fill(data_file(path), noise),
    "data garbled after its header": lambda path: fill(data_file(path), noise, 2 * PAGE),
    "lock garbled": lambda path: lock_file(path).write_bytes(noise(100)),
    "data is a folder": lambda path: replace_with(data_file(path), os.mkdir),
    "lock is a folder": lambda path: replace_with(lock_file(path), os.mkdir),
    "data is a pipe": lambda path: replace_with(data_file(path), os.mkfifo),
    "lock is a pipe": lambda path: replace_with(lock_file(path), os.mkfifo),
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_mishap_between_connections(path, mishap):
    rows = create_sealed(path)
    MISHAPS[mishap](path)
    assert in_child(verify_file, path) == rows
    assert in_child(verify_file, path) == rows + 45


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_mishap_under_an_open_cursor_and_transaction(path, mishap):
    def run():
        with opened(path) as db:
            expected = workload.Expected(db).by_key["k3"]
            cursor = db.execute("SELECT rowid, * FROM events WHERE k = 'k3' ORDER BY _time")
            found = cursor.fetchmany(2)
            db.execute("BEGIN")
            workload.insert(db, 3)
            MISHAPS[mishap](path)
            assert found + cursor.fetchall() == expected
            workload.insert(db, 60)
            db.execute("COMMIT")
            return verify_and_extend(db)

    rows = create_sealed(path)
    assert in_child(run) == rows + 63


def test_a_deleted_buffer_comes_back(path):
    create_sealed(path)
    with opened(path) as db:
        verify(db)
        remove_buffer(path)
        commit_until_sealed(db, path)
        verify(db)
    assert data_file(path).stat().st_size > 2 * PAGE


def copy_buffer(source, target, with_lock):
    """Copies in place, the hardest kind of copy to notice."""
    shutil.copy2(data_file(source), data_file(target))
    if with_lock:
        shutil.copy2(lock_file(source), lock_file(target))


@pytest.mark.parametrize("with_lock", [True, False])
def test_a_stale_buffer(path, folder, with_lock):
    create_sealed(path)
    copy_buffer(path, folder / "old", True)
    with opened(path) as db:
        commit_until_sealed(db, path)
        rows = workload.count(db)
    copy_buffer(folder / "old", path, with_lock)
    assert in_child(verify_file, path) == rows


def diverge(path, other):
    """Two databases with the same past, then the same rowids holding different rows."""
    create_sealed(path)
    shutil.copy(path, other)
    for salt, name in enumerate((path, other), 1):
        with opened(name) as db:
            commit(db, workload.count(db) // 4, times=4, salt=salt)
            rows = verify(db)
    return rows


@pytest.mark.parametrize("with_lock", [True, False])
def test_the_buffer_of_a_diverged_copy(path, folder, with_lock):
    rows = diverge(path, folder / "other.db")
    copy_buffer(folder / "other.db", path, with_lock)
    assert in_child(verify_file, path) == rows


def test_a_diverged_database_under_an_untouched_buffer(path, folder):
    rows = diverge(path, folder / "other.db")
    shutil.copy(folder / "other.db", path)
    assert in_child(verify_file, path) == rows


def test_an_older_database_under_a_newer_buffer(path, folder):
    rows = create_sealed(path)
    shutil.copy(path, folder / "old.db")
    with opened(path) as db:
        commit(db, rows // 4, times=4, salt=1)
    shutil.copy(folder / "old.db", path)
    with opened(path) as db:
        commit(db, rows // 4, times=4, salt=2)
    assert verify_file(path) == 2 * rows


def test_a_new_database_under_the_buffer_of_a_deleted_one(path):
    rows = create_sealed(path)
    path.unlink()
    with opened(path) as db:
        commit(workload.create(db), rows // 4, times=4, salt=1)
    assert verify_file(path) == rows


def test_runs_sealed_by_a_transaction_that_rolled_back(path):
    rows = create_sealed(path)
    with opened(path) as db:
        for salt, ending in enumerate(["ROLLBACK", "ROLLBACK", "COMMIT"]):
            db.execute("BEGIN")
            workload.insert(db, 2 * rows, salt=salt)
            verify(db)
            db.execute(ending)
    assert verify_file(path) == 3 * rows


def test_rot_in_stored_rows_is_caught_by_their_checksums(path):
    """LMDB's own bytes are left alone, so only the checksums can tell."""
    rows = create_sealed(path)
    content = data_file(path).read_bytes()
    assert b"tag1" in content
    overwrite(data_file(path), 0, content.replace(b"tag1", b"tag2"))
    assert in_child(verify_file, path) == rows


@pytest.mark.slow
def test_keys_longer_than_lmdb_allows_stay_apart(empty, path):
    empty.executescript("""
        CREATE VIRTUAL TABLE s USING range_stream(
            k TEXT, t INTEGER, id TEXT, key = k, time = t, unique = id);""")
    prefix = "x" * 2000
    rows = [(f"{prefix}{t % 3}", t, f"{prefix}{t}") for t in range(9000)]
    empty.execute("BEGIN")
    empty.executemany("INSERT INTO s VALUES (?, ?, ?)", rows)
    empty.execute("COMMIT")
    assert data_file(path).exists()
    with opened(path) as db:
        workload.assert_rows(db, "SELECT * FROM s WHERE k = ? ORDER BY _time", rows[1::3],
                             f"{prefix}1")
        workload.assert_rows(db, "SELECT * FROM s WHERE id = ?", [rows[77]], f"{prefix}77")


def test_buffer_memory_writes_no_file(path, folder):
    with opened(path) as db:
        commit(workload.create(db, "buffer = memory"), 2500, times=4)
    assert verify_file(path) == 10000
    assert list(folder.iterdir()) == [path]


def test_buffer_memory_stays_out_of_a_neighbours_file(path):
    create_sealed(path)
    with opened(path) as db:
        db.execute("CREATE VIRTUAL TABLE private USING range_stream("
                   "k TEXT, t INTEGER, key = k, time = t, buffer = memory)")
        db.execute("BEGIN")
        db.executemany("INSERT INTO private VALUES ('confidential', ?)", zip(range(10000)))
        db.execute("COMMIT")
        commit_until_sealed(db, path)
        assert workload.one(db, "SELECT count(*) FROM private WHERE k = 'confidential'") == 10000
    assert b"confidential" not in data_file(path).read_bytes()


def test_the_buffer_goes_with_the_last_stream(path, folder):
    create_sealed(path, journal="delete")
    with opened(path) as db:
        db.execute("CREATE VIRTUAL TABLE second USING range_stream(t INTEGER, time = t)")
        db.execute("DROP TABLE second")
        assert data_file(path).exists()
        db.executescript("BEGIN; DROP TABLE events; ROLLBACK")
        verify(db)
        db.execute("CREATE VIRTUAL TABLE second USING range_stream(t INTEGER, time = t)")
        db.execute("DROP TABLE events")
        db.execute("DROP TABLE second")
        assert list(folder.iterdir()) == [path]


@pytest.mark.parametrize("script", ["DROP TABLE events", "BEGIN; DROP TABLE events; COMMIT"])
def test_the_buffer_goes_when_a_new_connection_drops_the_stream(path, folder, script):
    create_sealed(path, journal="delete")
    with opened(path) as db:
        db.executescript(script)
    assert list(folder.iterdir()) == [path]
