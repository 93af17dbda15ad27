"""The files that the buffer keeps beside a database."""

from pathlib import Path

import workload


def data_file(path):
    return Path(f"{path}-rangeover")


def lock_file(path):
    return Path(f"{path}-rangeover-lock")


def remove_buffer(path):
    data_file(path).unlink(missing_ok=True)
    lock_file(path).unlink(missing_ok=True)


def commit_until_sealed(db, path, **where):
    """Commits until the buffer has been written, however many rows this build needs for that."""
    def stamp():
        status = data_file(path).stat() if data_file(path).exists() else None
        return status and (status.st_ino, status.st_size, status.st_mtime_ns)

    before = stamp()
    for doubling in range(8):
        workload.commit(db, 50 << doubling, times=4, **where)
        if stamp() != before:
            return
    raise AssertionError("the buffer was never written")


def create_sealed(path, *options, journal="wal"):
    with workload.opened(path) as db:
        db.execute(f"PRAGMA journal_mode = {journal}")
        workload.create(db, *options)
        commit_until_sealed(db, path)
        return workload.count(db)
