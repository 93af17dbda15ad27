"""Trees of partial aggregates are a cache: whatever befalls them, answers stay right."""

import os
import re
import shutil

import pytest

from buffer_files import data_file
from children import in_child
from test_buffer import MISHAPS, overwrite
from workload import opened

ROWS = 6000
# The greatest tag is in no row's block but its own, and in every partial that covers that row.
PEAK = "zz-peak"


def create(path, salt=0):
    with opened(path) as db:
        db.execute("CREATE VIRTUAL TABLE IF NOT EXISTS s USING range_stream("
                   "k TEXT, t INTEGER, v INTEGER, tag TEXT, key = k, time = t)")
        db.execute("BEGIN")
        db.executemany("INSERT INTO s VALUES (?, ?, ?, ?)", [
            ("ab"[t % 2], t, t + salt, PEAK if t == 4000 else "tag") for t in range(ROWS)])
        db.execute("COMMIT")


def ask(db, key="a"):
    return db.execute("SELECT value, value2, value3 FROM range_at('s', "
                      "'count(*), sum(v), max(tag)', 'before = unbounded', ?, ?)",
                      [key, ROWS]).fetchone()


def ask_file(path):
    with opened(path) as db:
        return ask(db)


def answer(salt=0):
    return ROWS // 2, sum(range(0, ROWS, 2)) + salt * ROWS // 2, PEAK


def peaks(path):
    """Each with its surroundings. A count would fall when a free page with one is used again."""
    return set(re.findall(b".{16}" + PEAK.encode(), data_file(path).read_bytes(), re.DOTALL))


@pytest.fixture
def with_trees(path):
    create(path)
    in_rows = peaks(path)
    assert ask_file(path) == answer()
    assert peaks(path) - in_rows
    return path


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_mishap(with_trees, mishap):
    MISHAPS[mishap](with_trees)
    assert in_child(ask_file, with_trees) == answer()


def test_rot_is_caught_by_checksums(with_trees):
    file = data_file(with_trees)
    status = file.stat()
    overwrite(file, 0, file.read_bytes().replace(PEAK.encode(), b"zz-leak"))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert in_child(ask_file, with_trees) == answer()


def test_a_diverged_copy_does_not_use_them(path, folder):
    with opened(path) as db:
        db.execute("CREATE VIRTUAL TABLE s USING range_stream("
                   "k TEXT, t INTEGER, v INTEGER, tag TEXT, key = k, time = t)")
    shutil.copy(path, folder / "other.db")
    create(path)
    create(folder / "other.db", salt=1)
    assert ask_file(path) == answer()
    shutil.copy(folder / "other.db", path)
    assert ask_file(path) == answer(salt=1)


def test_erasure_takes_them_too_even_from_a_connection_that_has_not_saved_its_own(with_trees):
    with opened(with_trees) as reader, opened(with_trees) as writer:
        query = "SELECT value FROM range_at('s', 'max(tag)', 'before = unbounded', 'a', 9999)"
        assert reader.execute(query).fetchall() == [(PEAK,)]
        writer.execute("PRAGMA secure_delete = on")
        writer.execute("SELECT range_forget('s', 'a')")
    assert PEAK.encode() not in data_file(with_trees).read_bytes()
