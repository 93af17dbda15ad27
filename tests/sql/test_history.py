"""Rare cases of the commands that change a stream's past or its definition."""

import sqlite3

import pytest

STREAM = "CREATE VIRTUAL TABLE s USING range_stream"
VIEW = "CREATE VIRTUAL TABLE v USING range_view"


def rows(db, sql):
    return db.execute(sql).fetchall()


def assert_sound(db):
    assert rows(db, "SELECT range_check('s'), range_check('v')") == [("ok", "ok")]


def test_a_backfill_sorts_by_both_columns_of_a_time(db):
    db.executescript(f"""{STREAM}(day TEXT, clock TEXT, x, time = (day, clock));
        CREATE VIEW old(day, clock, x) AS VALUES
            ('2024-01-02', '08:00', 3), ('2024-01-01', '10:00', 2), ('2024-01-01', '09:00', 1);
        SELECT range_backfill('s', 'old')""")
    assert rows(db, "SELECT x FROM s ORDER BY rowid") == [(1,), (2,), (3,)]


def test_a_rewind_does_not_list_a_row_that_was_just_deleted(db):
    db.executescript(f"""{STREAM}(t INTEGER, time = t); {VIEW}(s, count(*), before = 5);
        INSERT INTO s VALUES (1), (100), (200);
        BEGIN; DELETE FROM s WHERE t = 100; SELECT range_rewind('s', 10); COMMIT""")
    assert rows(db, "SELECT row ->> 't' FROM range_dropped('s')") == [(200,)]
    assert_sound(db)


def test_a_rewind_moves_back_the_clocks_of_earlier_flushes(db):
    db.executescript(f"""{STREAM}(t INTEGER, time = t); {VIEW}(s, count(*) AS n, every = 10);
        INSERT INTO s VALUES (1), (100); SELECT range_flush('s');
        INSERT INTO s VALUES (200); SELECT range_flush('s'); SELECT range_rewind('s', 15);
        INSERT INTO s VALUES (25)""")
    assert rows(db, "SELECT window_start, n FROM v ORDER BY 1") == [(0, 1), (20, 1)]
    assert_sound(db)


def test_a_rewind_keeps_only_the_earlier_clocks_that_erased_rows_left_to_keys(db):
    db.executescript(f"""{STREAM}(k, t INTEGER, key = k, time = t, grace = 5, key_lag = 1000);
        {VIEW}(s, count(*), before = 5);
        INSERT INTO s VALUES ('a', 1), ('a', 40), ('b', 500); DELETE FROM s WHERE t > 1;
        INSERT INTO s VALUES ('a', 38); SELECT range_rewind('s', 50);
        INSERT INTO s VALUES ('a', 34), ('a', 35), ('b', 45)""")
    assert rows(db, "SELECT t FROM s ORDER BY t") == [(1,), (35,), (38,), (45,)]
    assert_sound(db)


def test_the_word_column_is_optional_in_range_alter(db):
    db.executescript(f"""{STREAM}(t INTEGER, x, time = t); INSERT INTO s VALUES (1, 2);
        SELECT range_alter('s', 'add column y, drop column x')""")
    assert rows(db, "SELECT t, y FROM s") == [(1, None)]


@pytest.mark.parametrize("sql, message", [
    ("SELECT range_alter('s', 'drop id')", "the option unique names it"),
    ("SELECT range_alter('plain', 'add y')", "not a stream or a range view"),
    (f"{VIEW}(s, count(*), before = 1, sink = temp.plain)", "in the same database as the view")])
def test_a_refusal_says_why(db, sql, message):
    db.executescript(f"{STREAM}(t INTEGER, id, time = t, unique = id); CREATE TABLE plain(t)")
    with pytest.raises(sqlite3.Error, match=message):
        db.execute(sql)


def test_deleted_rows_have_moved_the_clocks_of_many_keys(db):
    """A flush closed each key's empty windows as far as its deleted row. With no budget for
    caches, a replay looks for those rows a few keys at a time."""
    db.executescript(f"""SELECT range_cache_size(0);
        {STREAM}(k, t INTEGER, key = k, time = t, key_lag = unbounded)""")
    keys = range(200)
    db.executemany("INSERT INTO s VALUES (?, ?)", [(k, t) for k in keys for t in (1, 15 + k % 30)])
    db.executescript("DELETE FROM s WHERE t > 1; SELECT range_flush('s')")
    db.executemany("INSERT INTO s VALUES (?, 55)", [(k,) for k in keys])
    assert db.execute("""SELECT key, max(time) FROM range_over('s', 'count(*)',
        'every = 10, fill = 100') WHERE status = 'final' GROUP BY key""").fetchall() == [
        (k, (15 + k % 30) // 10 * 10) for k in keys]
