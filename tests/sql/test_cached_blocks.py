"""Searches by key keep the packed blocks of results that they read, until anything changes."""

from contextlib import closing

import pytest
from support import SMALL, connect

ROWS = 400 if SMALL else 20000
BY_KEY = "SELECT t, total FROM v WHERE k = 3"
LATE_ROW = "INSERT INTO s VALUES (3, 1, 1000)"


def create(db, x=1):
    db.executescript(f"""
        SELECT range_cache_size(64 << 20);
        CREATE VIRTUAL TABLE s USING range_stream(k INTEGER, t INTEGER, x, key = k, time = t);
        CREATE VIRTUAL TABLE v USING range_view(s, sum(x) AS total, before = unbounded);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {ROWS})
        INSERT INTO s SELECT i % 50, i, {x} FROM n""")


def results(x=1, late=0):
    return [(1, late)] * bool(late) + [(t, late + x * (t // 50 + 1)) for t in range(3, ROWS, 50)]


def search(db, sql=BY_KEY):
    """Often enough to fill the cache, and to read from it."""
    first, *others = [db.execute(sql).fetchall() for _ in range(3)]
    assert others == [first, first]
    return first


def blocks_fetched(db):
    statements = []
    db.set_trace_callback(statements.append)
    assert db.execute(BY_KEY).fetchall() == results()
    db.set_trace_callback(None)
    return sum("v_results" in sql for sql in statements)


@pytest.fixture(params=["wal", "delete"])
def db(request, tmp_path):
    with closing(connect(tmp_path / "test.db")) as db:
        db.executescript(f"PRAGMA synchronous = off; PRAGMA journal_mode = {request.param}")
        create(db)
        assert search(db) == results()
        yield db


def test_blocks_are_not_fetched_again_unless_the_budget_is_too_small(db):
    cached = blocks_fetched(db)
    db.execute("SELECT range_cache_size(0)")
    search(db)
    assert 2 * cached <= blocks_fetched(db)  # the newest blocks are not packed


def test_a_commit_shows(db):
    db.execute(LATE_ROW)
    assert search(db) == results(late=1000)


def test_a_commit_by_another_connection_shows(db, tmp_path):
    with closing(connect(tmp_path / "test.db")) as other:
        other.execute("DELETE FROM s WHERE t = 3")
        assert search(db) == [(t, total - 1) for t, total in results()[1:]]


def test_what_a_transaction_saw_goes_with_its_rollback(db):
    db.executescript(f"BEGIN; {LATE_ROW}")
    assert search(db) == results(late=1000)
    db.execute("ROLLBACK")
    assert search(db) == results()


def test_a_search_that_outlives_a_rolled_back_write_keeps_none_of_it(db):
    db.execute("SELECT range_cache_size(64 << 20)")  # which empties the cache
    before = db.execute(BY_KEY.replace("3", "4")).fetchall()
    reading = db.execute(BY_KEY)
    db.execute("BEGIN")
    db.execute("SELECT range_forget('s', 4)").fetchall()
    assert reading.fetchall() == results()
    db.execute("ROLLBACK")
    assert search(db, BY_KEY.replace("3", "4")) == before != []


def test_a_restored_backup_shows(db):
    with closing(connect()) as other:
        create(other, x=2)
        other.backup(db)
    assert search(db) == results(x=2)


def test_files_that_take_turns_under_one_name(tmp_path):
    for x in 1, 2:
        with closing(connect(tmp_path / f"{x}.db")) as db:
            create(db, x)
    with closing(connect()) as db:
        db.execute("SELECT range_cache_size(64 << 20)")
        for x in 1, 2, 1:
            db.execute("ATTACH ? AS other", (str(tmp_path / f"{x}.db"),))
            assert search(db) == results(x)
            db.execute("DETACH other")


def test_two_views_in_one_query(db):
    db.execute("CREATE VIRTUAL TABLE w USING range_view(s, -count(*) AS n, before = unbounded)")
    both = """SELECT t, total, (SELECT n FROM w WHERE k = 3 AND t = v.t),
        (SELECT total FROM v AS again WHERE k = 3 AND t = v.t) FROM v WHERE k = 3"""
    assert search(db, both) == [(t, total, -total, total) for t, total in results()]
