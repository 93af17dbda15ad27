"""A small commit parks each view's last block in the log. Pages are counted, never timed."""

from contextlib import closing

import pytest
from support import connect

ROWS = 50
SUMS = [(t, sum(range(max(1, t - 2), t + 1))) for t in range(1, 200)]


def insert(db, first, last, stream="s"):
    for t in range(first, last + 1):
        db.execute(f"INSERT INTO {stream} VALUES (?)", (t,))


def parked(db, stream="s"):
    """How many blocks are parked in the log."""
    return db.execute(f"SELECT count(*) - 1 FROM {stream}_log WHERE id >= 1 << 62").fetchone()[0]


def assert_sums(db, rows, view="v"):
    assert db.execute(f"SELECT t, total FROM {view}").fetchall() == SUMS[:rows]
    assert db.execute(f"SELECT total FROM {view} WHERE rowid = ?", (rows,)).fetchall() == [
        SUMS[rows - 1][1:]]
    assert db.execute("SELECT range_check(?)", (view,)).fetchone() == ("ok",)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "test.db"


@pytest.fixture
def db(path):
    with closing(connect(path)) as db:
        db.executescript("""
            PRAGMA journal_mode = wal; PRAGMA synchronous = off; PRAGMA wal_autocheckpoint = 0;
            CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, time = t);
            CREATE VIRTUAL TABLE v USING range_view(s, sum(t) AS total, before = 2);
            CREATE VIRTUAL TABLE w USING range_view(s, sum(t) AS total, before = 2)""")
        insert(db, 1, ROWS)
        assert parked(db) == 2
        yield db


def test_most_commits_of_one_row_write_one_page(db, path):
    wal, pages = path.with_name("test.db-wal"), []
    for t in range(ROWS + 1, 150):
        size = wal.stat().st_size
        insert(db, t, t)
        pages.append((wal.stat().st_size - size) // 4096)
    assert pages.count(1) > len(pages) / 2
    assert parked(db) == 2
    assert_sums(db, 149)


def test_a_dropped_view_takes_its_block_along(db):
    db.execute("DROP TABLE w")
    assert parked(db) == 1
    insert(db, ROWS + 1, ROWS + 1)
    assert_sums(db, ROWS + 1)


def test_a_dropped_stream_gives_the_blocks_back(db):
    db.execute("DROP TABLE s")
    assert_sums(db, ROWS)


def test_names_may_change_under_another_connection(db, path):
    with closing(connect(path)) as other:
        assert_sums(other, ROWS)
        db.executescript("""
            ALTER TABLE s RENAME TO renamed; ALTER TABLE v RENAME TO moved; VACUUM;
            CREATE VIRTUAL TABLE v USING range_view(renamed, sum(t) AS total, before = 2)""")
        insert(other, ROWS + 1, ROWS + 1, "renamed")
        insert(db, ROWS + 2, ROWS + 2, "renamed")
        for view in "v", "w", "moved":
            assert_sums(other, ROWS + 2, view)
    assert parked(db, "renamed") == 3


@pytest.mark.parametrize("undo", ["ROLLBACK", "ROLLBACK TO start; COMMIT"])
def test_an_open_cursor_finds_the_block_that_a_rollback_has_parked_again(db, undo):
    insert(db, ROWS + 1, 180)
    cursor = db.execute("SELECT t, total FROM v")
    first = cursor.fetchmany(3)
    db.execute("SAVEPOINT start")
    insert(db, 181, 500)
    assert db.execute("SELECT count(*) FROM v").fetchone() == (500,)
    for statement in undo.split(";"):
        db.execute(statement)
    assert first + cursor.fetchall() == SUMS[:180]
    assert parked(db) == 2


def test_deleting_every_row_leaves_no_block(db):
    for t in range(1, ROWS + 1):
        db.execute("DELETE FROM s WHERE t = ?", (t,))
    assert db.execute("SELECT count(*) FROM v_results").fetchone() == (0,)
    assert parked(db) == 0
