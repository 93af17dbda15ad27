"""Files that cannot grow. harness/sweep.c fails single writes; here the system does the failing."""

import resource
import signal
import sqlite3

import pytest

import workload
from buffer_files import create_sealed, data_file, remove_buffer
from children import in_child
from workload import commit, one, opened, verify, verify_and_extend, verify_file


def commit_until_it_fails(db):
    """Returns how many rows had been committed by then."""
    committed = workload.count(db)
    with pytest.raises(sqlite3.OperationalError, match="full|I/O"):
        for _ in range(1000):
            commit(db, 40)
            committed += 40
    db.rollback()
    return committed


def limit_file_size(size):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_a_database_that_is_full(db, journal):
    db.execute(f"PRAGMA journal_mode = {journal}")
    for spare in range(8):
        db.execute(f"PRAGMA max_page_count = {one(db, 'PRAGMA page_count') + spare}")
        committed = commit_until_it_fails(db)
        assert verify(db) == committed
    db.execute("PRAGMA max_page_count = 1000000")
    assert verify_and_extend(db) == committed


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_a_disk_that_fills_and_is_cleared(path, journal):
    def run():
        with opened(path) as db:
            limit_file_size(path.stat().st_size + 100000)
            committed = commit_until_it_fails(db)
            assert verify(db) == committed
            limit_file_size(resource.RLIM_INFINITY)
            return verify_and_extend(db)

    create_sealed(path, journal=journal)
    assert in_child(run) + 45 == verify_file(path)


@pytest.mark.parametrize("room", [0, 100, 4096, 8192, 12288, 20000])
def test_no_room_to_rebuild_the_buffer(path, room):
    def run():
        with opened(path) as db:
            limit_file_size(room)
            assert verify(db) == rows
            assert not data_file(path).exists() or data_file(path).stat().st_size <= room
            limit_file_size(resource.RLIM_INFINITY)
            return verify_and_extend(db)

    rows = create_sealed(path, journal="delete")
    remove_buffer(path)
    assert in_child(run) == rows
    assert verify_file(path) == rows + 45


def test_no_descriptor_left_for_the_buffer(path):
    def run():
        with opened(path) as db:
            workload.count(db)
            _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (3, most))
            db.execute("PRAGMA temp_store = memory")
            commit(db, rows // 2, times=2)
            return verify(db)

    rows = create_sealed(path)
    assert in_child(run) == 2 * rows == verify_file(path)
