"""Views on views: their depth, their size on disk, what they read again, and who may read them."""

import sqlite3
from contextlib import closing

import pytest
from support import connect

STREAM = "CREATE VIRTUAL TABLE s USING range_stream(k, t INTEGER, x, key = k, time = t)"


def view(db, name, source, words):
    db.execute(f"CREATE VIRTUAL TABLE {name} USING range_view({source}, {words})")


def one(db, query):
    (value,), = db.execute(query).fetchall()
    return value


@pytest.mark.slow
def test_32_levels_stand_on_one_stream(tmp_path):
    with closing(connect(tmp_path / "t.db")) as db:
        db.execute(STREAM)
        db.execute("BEGIN")
        for level in range(1, 33):
            view(db, f"v{level}", f"v{level - 1}" if level > 1 else "s",
                 f"sum(x) + 1 AS x, {'every = 10' if level % 2 else 'before = 0'}")
        db.execute("COMMIT")
        with pytest.raises(sqlite3.OperationalError, match="the limit is 32"):
            view(db, "v33", "v32", "sum(x), every = 10")
    with closing(connect(tmp_path / "t.db")) as db:
        db.execute("INSERT INTO s VALUES (1, 1, 100), (1, 2, 200)")
        assert one(db, "SELECT x FROM v32") == 332


def test_revising_an_open_result_takes_no_more_room(db):
    db.execute(STREAM)
    view(db, "minutes", "s", "sum(x) AS x, every = 1000")
    view(db, "hours", "minutes", "sum(x) AS x, every = 60000")
    stored = "SELECT count(*) || ' ' || sum(length(data)) FROM hours_results"
    db.execute("INSERT INTO s VALUES (1, 0, 1000)")
    before = one(db, stored)
    for time in range(1, 200):
        db.execute("INSERT INTO s VALUES (1, ?, 1)", (time,))
    assert (one(db, "SELECT x FROM hours"), one(db, stored)) == (1199, before)


def test_a_commit_does_not_read_the_rest_of_the_window_above(db):
    read = []
    db.create_function("noted", 1, lambda x: read.append(x) or x, deterministic=True)
    db.execute(STREAM)
    view(db, "tens", "s", "sum(x) AS x, every = 10")
    view(db, "all_tens", "tens", "sum(noted(x)) AS x, every = 100000")
    for time in range(0, 300, 5):
        read.clear()
        db.execute("INSERT INTO s VALUES (1, ?, 1)", (time,))
    assert (read, one(db, "SELECT x FROM all_tens")) == ([2], 60)


@pytest.mark.parametrize("statement", [
    "CREATE VIRTUAL TABLE above USING range_view(tens, max(secret), every = 20)",
    "SELECT * FROM range_over('tens', 'max(secret)', 'every = 20')",
    "SELECT * FROM range_at('tens', 'max(secret)', 'before = 20', 1, 0)"])
def test_a_column_of_the_source_that_is_denied_is_not_read(db, statement):
    db.execute(STREAM)
    view(db, "tens", "s", "sum(x) AS secret, count(*) AS n, every = 10")
    db.set_authorizer(lambda action, table, column, *_: sqlite3.SQLITE_DENY * (column == "secret"))
    with pytest.raises(sqlite3.DatabaseError, match="tens.secret is prohibited"):
        db.execute(statement).fetchall()
    db.execute(statement.replace("secret", "n")).fetchall()


def test_forgetting_a_key_withdraws_what_cannot_be_computed_without_it(db):
    db.execute(STREAM.replace("time = t", "time = t, grace = 0"))
    view(db, "tens", "s", "sum(x) AS x, every = 10, keep_results = 100")
    view(db, "total", "tens", "sum(x) AS x, key = (), every = 100")
    db.execute("INSERT INTO s VALUES (1, 5, 1), (2, 95, 2), (1, 105, 4), (2, 150, 8)")
    db.execute("DELETE FROM s WHERE t = 95")
    assert db.execute("SELECT _time, x FROM total").fetchall() == [(0, 3), (100, 12)]
    db.execute("SELECT range_forget('s', 2)").fetchall()
    assert db.execute("SELECT _time, x, range_check('s') FROM total").fetchall() == [(100, 4, "ok")]


def test_a_rewind_brings_back_what_a_wrong_clock_removed(db):
    db.execute(STREAM.replace("time = t", "time = t, grace = 0"))
    view(db, "tens", "s", "sum(x) AS x, every = 10, keep_results = 100")
    view(db, "hundreds", "tens", "sum(x) AS x, every = 100, keep_results = 1000")
    view(db, "top", "hundreds", "sum(x) AS x, every = 1000")
    db.execute("INSERT INTO s VALUES (1, 5, 1), (1, 25, 2), (1, 999999, 4)")
    db.execute("SELECT range_rewind('s', 30)").fetchall()
    db.execute("INSERT INTO s VALUES (1, 35, 8)")
    assert db.execute("SELECT x, _status, range_check('s') FROM top").fetchall() == [
        (11, "open", "ok")]


def test_a_damaged_view_on_a_view_is_found(db):
    db.execute(STREAM)
    view(db, "tens", "s", "sum(x) AS x, every = 10")
    view(db, "above", "tens", "sum(x) AS x, before = 10")
    db.execute("INSERT INTO s VALUES (1, 5, 1)")
    db.execute("CREATE TABLE old AS SELECT * FROM above_results")
    db.execute("INSERT INTO s VALUES (1, 6, 2)")
    db.execute("REPLACE INTO above_results SELECT * FROM old")
    assert "above is corrupt: the result for row 1 differs" in one(db, "SELECT range_check('s')")


def test_a_result_that_was_let_go_stays_in_the_level_above(db):
    """With a key_lag, both its key's clock and the shared one pass the end of the delay."""
    db.executescript("""
        CREATE VIRTUAL TABLE s USING range_stream(k, t INTEGER, key = k, time = t, grace = 20,
                                                  key_lag = 9);
        CREATE VIRTUAL TABLE a USING range_view(s, count(*) AS n, before = 30, delay = 40,
                                                keep_results = 46);
        CREATE VIRTUAL TABLE b USING range_view(a, sum(n) AS n, before = 6, keep_results = 44);
        CREATE VIRTUAL TABLE c USING range_view(b, sum(n) AS n, before = 0, after = 4);
        INSERT INTO s VALUES ('k', 1496), ('k', 1541);
        INSERT INTO s VALUES ('k', 1560)""")
    assert db.execute("SELECT t, n FROM c").fetchall() == [(1496, 1)]


def test_a_window_that_empties_goes_though_earlier_results_were_removed(db):
    db.executescript("""
        CREATE VIRTUAL TABLE s USING range_stream(t INTEGER, time = t, grace = 0);
        CREATE VIRTUAL TABLE a USING range_view(s, count(*) AS n, every = 10, keep_results = 20);
        CREATE VIRTUAL TABLE b USING range_view(a, count(*) AS c, every = 10, fill = 30, key = n);
        INSERT INTO s VALUES (0);
        INSERT INTO s VALUES (100);
        INSERT INTO s VALUES (101)""")
    assert db.execute("SELECT n, c FROM b WHERE window_start = 100").fetchall() == [(2, 1)]


def test_forgetting_a_joined_key_withdraws_what_it_had_made_final(db):
    stream = "range_stream(k, t INTEGER, key = k, time = t, grace = 0, key_lag = unbounded)"
    db.executescript(f"""
        CREATE VIRTUAL TABLE s USING {stream};
        CREATE VIRTUAL TABLE q USING {stream};
        CREATE VIRTUAL TABLE a USING range_view(s, count(*) AS n, before = 8, from = q);
        CREATE VIRTUAL TABLE b USING range_view(a, count(*) AS n, every = 4, emit = final);
        CREATE VIRTUAL TABLE c USING range_view(b, count(*) AS n, before = 30);
        INSERT INTO s VALUES ('k', 10), ('k', 200);
        INSERT INTO q VALUES ('k', 100)""")
    assert db.execute("SELECT window_start, n FROM c").fetchall() == [(8, 1)]
    db.execute("SELECT range_forget('q', 'k')").fetchall()
    assert db.execute("SELECT * FROM c").fetchall() == []
    assert db.execute("SELECT range_check('s')").fetchall() == [("ok",)]
